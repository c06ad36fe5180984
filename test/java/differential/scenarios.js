// Random topologies with random input, as plain data that both our DSL and Java's can build.
'use strict';
const { StreamsBuilder } = require('streambed');
const { seededRandom } = require('../../support');
const { KEYS, callbacks } = require('./callbacks');
const { exempting } = require('./differences');
const { AREAS, OPERATORS } = require('./operators');

const RECORD_COUNT = 40;
const COMMIT_INTERVALS = [2, 3, 5, 8, 13, RECORD_COUNT];
const MAX_ATTEMPTS = 5000;
const FOCUS_WEIGHT = 8;
const KEEPS_KEYS = /^(stream|table|filter|filterNot|peek|split|merge|toStream|\w*[mM]apValues)$/;
const HAS_OWN_STORE = /^(table|toTable|count|reduce|aggregate)$/;
const BUILDER = { kind: 'builder', type: 'string', sources: [], lineage: [], traits: {} };

const find = (on, op) => OPERATORS.find((operator) => operator.on === on && operator.op === op);
const overlap = (a, b) => a.sources.some((source) => b.sources.includes(source));

/**
 * An operator's `draw` gets the step and:
 *
 *   random, unitMs  record times are about 5 units apart, so durations should be multiples of 5 units
 *   input           its input's `{ kind, type, traits }`, the `sources` and operators (`lineage`) above
 *                   it, whether it `isVersioned`, `isCached` or may be `rekeyed`, and `via`, which is
 *                   set below a repartition
 *   drawOther       sets `step.other` to a result that `fits` and returns it, or false. Given the
 *                   names of builder operators too, it may add one of those sources for the purpose
 *   isBatched       whether the scenario commits every few records, and not after each
 *   exempt          `exempt(id, condition)` returns the condition, and if that holds, counts a use of
 *                   the entry `id` of differences.js. Whatever avoids a difference goes through it
 *
 * It may set `step.gives`, `step.type`, `step.resultCount`, `step.traits` (facts that flow
 * downstream until a step sets them again), and `step.usesWallClock`, so that the input advances it.
 */
function drawSteps(common, focus) {
  const { random, isBatched, exempt } = common;
  const steps = [];
  const results = [];
  let nextSalt = 0;

  function drawOther(step, input, fits, sourceOperators) {
    if (sourceOperators && (random() < 0.5 || !results.some(fits))) {
      add(undefined, find('builder', random.pick(sourceOperators)));
      step.other = results.length - 1;
      return fits(results.at(-1)) && results.at(-1);
    }
    const isOrdered = (other) =>
      !exempt(
        'twoPaths',
        !isBatched && other.via && input.via && other.via !== input.via && overlap(input, other),
      );
    const other = random.pick(results.filter((result) => fits(result) && isOrdered(result)));
    step.other = results.indexOf(other);
    return other ?? false;
  }

  function add(from, { area, on, op, gives, type, repartitions, draw }) {
    const input = results[from] ?? BUILDER;
    const step = { area, on, op, from, gives, salt: nextSalt++, type: type ?? input.type };
    if (random() < 0.3) step.name = `name${step.salt}`;
    const context = { ...common, input, drawOther: drawOther.bind(null, step, input) };
    if (draw?.(step, context) === false) return false;
    steps.push(step);
    const other = results[step.other] ?? BUILDER;
    const isNewRoute = repartitions || (input.via && other.via && input.via !== other.via);
    const result = {
      kind: step.gives,
      type: step.type,
      via: isNewRoute ? step : (input.via ?? other.via),
      sources: [...(step.topics ?? []), ...input.sources, ...other.sources],
      lineage: [...input.lineage, ...other.lineage, op],
      rekeyed: input.rekeyed || other.rekeyed || !KEEPS_KEYS.test(op),
      isVersioned: step.store
        ? 'historyRetentionMs' in step.store
        : input.isVersioned && step.gives === 'table' && /^(filter|filterNot|mapValues)$/.test(op),
      isCached: HAS_OWN_STORE.test(op) && step.store?.caching !== false,
      // See `movedGrouping` in differences.js.
      mayMove: input.mayMove || other.mayMove || (op.startsWith('groupBy') && 'name' in step),
      traits: { ...input.traits, ...step.traits },
    };
    for (let count = step.resultCount ?? (step.gives ? 1 : 0); count > 0; count--) {
      results.push({ ...result });
    }
    return true;
  }

  /** Returns false if the operator that was drawn does not fit. */
  function addAny(from) {
    const { kind } = results[from] ?? BUILDER;
    const choices = OPERATORS.filter(({ on }) => on === kind).flatMap((operator) =>
      Array((operator.weight ?? 1) * (operator === focus ? FOCUS_WEIGHT : 1)).fill(operator),
    );
    return choices.length === 0 || add(from, random.pick(choices));
  }

  while (results.length === 0) addAny(undefined);
  for (let left = 2 + random.int(12); left > 0; left--) {
    const choice = random();
    addAny(
      choice < 0.1 ? undefined : choice < 0.65 ? results.length - 1 : random.int(results.length),
    );
  }
  // Makes what every step does visible. The loop also visits the results that it adds.
  for (const [index, { kind }] of results.entries()) {
    const ending = find(kind, 'to') ?? find(kind, 'toStream');
    if (ending) add(index, ending);
    else while (!addAny(index));
  }
  return steps;
}

/** Times are out of order and often equal. A few are very late, or a millisecond off a round one. */
function drawRecord(random, index, unitMs, topics) {
  const ticks = random() < 0.1 ? random.int(index + 1) : index + random.int(8);
  return {
    topic: random.pick(topics),
    key: random.pick(KEYS),
    value: random.pick([null, '', 'p', 'q', 'r', 's', 't']),
    timestamp: Math.max(0, ticks * 5 * unitMs + random.pick([0, 0, 0, 0, 1, -1])),
    headers: Array.from({ length: random.int(3) }, () => [
      random.pick(['h', 'i']),
      random() < 0.2 ? null : random.bytes(random.int(3)).toString('hex'),
    ]),
  };
}

/** The topics that each batch may use: for each step that has `sides`, none of one side's. */
function drawBatchTopics(random, steps, topics, commitEvery) {
  return Array.from({ length: Math.ceil(RECORD_COUNT / commitEvery) }, () => {
    const resting = steps.flatMap(({ sides }) => (sides ? random.pick(sides) : []));
    const open = topics.filter((topic) => !resting.includes(topic));
    return open.length > 0 ? open : [random.pick(topics)];
  });
}

/** Successive seeds take turns at the operators whose ids match `pattern`, and surely use theirs. */
function drawScenario(seed, pattern = '', isBatched = false) {
  const candidates = OPERATORS.filter(({ id }) => new RegExp(pattern).test(id));
  if (candidates.length === 0) throw new Error(`No operator's id matches ${pattern}`);
  const focus = candidates[seed % candidates.length];
  const random = seededRandom(seed);
  const commitEvery = isBatched ? random.pick(COMMIT_INTERVALS) : undefined;
  // The larger unit spreads the input over several of a store's segments, which last a minute.
  const unitMs = random.pick([1, 1, 2000]);
  for (let attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
    const exemptions = new Set();
    const common = { random, unitMs, isBatched, exempt: exempting(exemptions) };
    const steps = drawSteps(common, focus);
    if (!steps.some(({ on, op }) => on === focus.on && op === focus.op)) continue;
    for (const { amend } of AREAS) amend?.(steps, common);
    const topics = steps.flatMap((step) => step.topics ?? []);
    const batches = commitEvery && drawBatchTopics(random, steps, topics, commitEvery);
    const records = Array.from({ length: RECORD_COUNT }, (_, index) => ({
      ...drawRecord(random, index, unitMs, batches?.[Math.floor(index / commitEvery)] ?? topics),
      ...(steps.some((step) => step.usesWallClock) && { advanceMs: random.int(4) * 5 * unitMs }),
    }));
    const nonEmptyTopics = steps.flatMap((step) => step.nonEmptyTopics ?? []);
    for (const record of records)
      if (record.value === '' && nonEmptyTopics.includes(record.topic)) record.value = 'u';
    return { seed, commitEvery, steps, records, exemptions: [...exemptions] };
  }
  throw new Error(`No scenario of seed ${seed} uses ${focus.id}`);
}

/** `calls` fills with what each step gives its `recorder`. */
function buildTopology({ steps }, calls = {}) {
  const builder = new StreamsBuilder();
  const results = [];
  for (const step of steps) {
    const result = find(step.on, step.op).build(results[step.from] ?? builder, {
      step,
      builder,
      f: callbacks(step.salt),
      other: results[step.other],
      options: { name: step.name, ...(step.store && { store: step.store }) },
      recorder: (key, value) => void (calls[step.salt] ??= []).push(`${key}=${value}`),
    });
    results.push(...[result ?? []].flat());
  }
  return builder.build();
}

module.exports = { buildTopology, drawScenario };
