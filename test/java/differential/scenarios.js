// Random topologies with random input, as plain data that both our DSL and Java's can build.
'use strict';
const { StreamsBuilder } = require('streambed');
const { seededRandom } = require('../../support');
const { KEYS, callbacks } = require('./callbacks');
const OPERATORS = require('./operators');

/** Whether a step's results come out of a new repartition topic. Too many yeses do no harm. */
function mayRepartition({ on, op }) {
  return on.startsWith('grouped') || op === 'repartition' || op === 'toTable';
}

function drawSteps(random) {
  const steps = [];
  // What the steps gave. `via` is the step whose repartition topic feeds it, if any does.
  const results = [];

  function add(from, op) {
    const input = results[from] ?? { kind: 'builder', type: 'string' };
    const operator = OPERATORS[input.kind][op];
    const step = {
      on: input.kind,
      op,
      from,
      salt: steps.length,
      type: operator.type ?? input.type,
    };
    if (random() < 0.3) step.name = `name${step.salt}`;
    // Records that meet from two repartition topics have no defined order.
    const drawOther = (fits) => {
      const others = results.filter(
        (other) => fits(other) && (!other.via || !input.via || other.via === input.via),
      );
      step.other = results.indexOf(random.pick(others));
      return step.other >= 0;
    };
    if (operator.draw?.(step, { random, drawOther }) === false) return;
    steps.push(step);
    const via = mayRepartition(step) ? step : (input.via ?? results[step.other]?.via);
    for (let count = step.resultCount ?? (operator.gives ? 1 : 0); count > 0; count--) {
      results.push({ kind: operator.gives, type: step.type, via });
    }
  }

  function addAny(from) {
    const operators = Object.entries(OPERATORS[results[from]?.kind ?? 'builder']);
    add(from, random.pick(operators.flatMap(([op, { weight = 1 }]) => Array(weight).fill(op))));
  }

  addAny(undefined);
  for (let left = 2 + random.int(12); left > 0; left--) {
    const choice = random();
    addAny(
      choice < 0.1 ? undefined : choice < 0.65 ? results.length - 1 : random.int(results.length),
    );
  }
  // Makes what every step does visible. The loop also visits the results that it adds.
  for (const [index, { kind }] of results.entries()) {
    if (kind === 'stream') add(index, 'to');
    else if (kind === 'table') add(index, 'toStream');
    else addAny(index);
  }
  return steps;
}

function drawScenario(seed) {
  const random = seededRandom(seed);
  const steps = drawSteps(random);
  const topics = steps.flatMap((step) => step.topics ?? []);
  const records = Array.from({ length: 25 }, (_, index) => ({
    topic: random.pick(topics),
    key: random.pick(KEYS),
    value: random.pick([null, '', 'p', 'q', 'r', 's', 't']),
    timestamp: index * 5 + random.int(8) * 5,
    headers: Array.from({ length: random.int(3) }, () => [
      random.pick(['h', 'i']),
      random() < 0.2 ? null : random.bytes(random.int(3)).toString('hex'),
    ]),
  }));
  return { seed, steps, records };
}

/** `calls` fills with what each peek and foreach sees. */
function buildTopology({ steps }, calls = {}) {
  const builder = new StreamsBuilder();
  const results = [];
  for (const step of steps) {
    const result = OPERATORS[step.on][step.op].build(results[step.from] ?? builder, {
      step,
      f: callbacks(step.salt),
      other: results[step.other],
      options: { name: step.name, ...(step.store && { store: step.store }) },
      recorder: (key, value) => (calls[step.salt] ??= []).push(`${key}=${value}`),
    });
    results.push(...[result ?? []].flat());
  }
  return builder.build();
}

module.exports = { buildTopology, drawScenario };
