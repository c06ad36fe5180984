// The windows, the stream join and the async call of the app, and their model. Each lane is one
// partition of `timed` with events a second apart, and the windows have no grace. They lie
// below a repartition that mixes the lanes, so they rely on its watermarks.
'use strict';
const { setTimeout: sleep } = require('node:timers/promises');
const { isDeepStrictEqual } = require('node:util');
const { Serdes, Windows } = require('streambed');

const SECOND = 1000;
const WINDOW_EVENTS = 5;
const SESSION_EVENTS = 8;
/** The key of the events that end a run by closing every window. */
const CLOSING = 'closing';

const json = { key: Serdes.string, value: Serdes.json() };
const inSession = (number) => number % SESSION_EVENTS < 5;
const inJoin = (number) => number % 7 !== 3;

/** By kind: which of a lane's results an event belongs to, if any. */
const RESULT_OF = {
  window: (number) => Math.floor(number / WINDOW_EVENTS),
  session: (number) => (inSession(number) ? Math.floor(number / SESSION_EVENTS) : undefined),
  pair: (number) => (inJoin(number) ? Math.floor(number / 2) : undefined),
  call: (number) => number,
};

/** Each record of `results` lists the numbers of the events that it was made of. */
function addResults(builder, onRecord) {
  const events = builder.stream('timed', json).peek(onRecord);
  const only = (test) => events.filter((_lane, number) => test(number));
  const mixed = events.repartition({ name: 'lanes', partitions: 2 });
  const add = (_lane, number, numbers) => [...numbers, number];
  const merge = (_lane, left, right) => [...left, ...right];
  const byLane = (table) => table.toStream().selectKey(({ key }) => key);
  const streams = {
    window: byLane(
      mixed
        .groupByKey()
        .windowedBy(Windows.tumbling({ sizeMs: WINDOW_EVENTS * SECOND }), { emit: 'final' })
        .aggregate(() => [], add, { ...json, store: 'windows' }),
    ),
    session: byLane(
      mixed
        .filter((_lane, number) => inSession(number))
        .groupByKey()
        .windowedBy(Windows.session({ gapMs: 1.5 * SECOND }))
        .aggregate(() => [], add, merge, { ...json, store: 'sessions' })
        .suppress({ until: 'window-closes', store: { name: 'held', persistent: false } }),
    ),
    pair: only((number) => inJoin(number) && number % 2 === 0).outerJoin(
      only((number) => inJoin(number) && number % 2 === 1),
      (left, right) => [left, right].filter((number) => number !== null),
      { window: { beforeMs: 0, afterMs: 1.5 * SECOND }, store: 'pairs' },
    ),
    call: events.mapValuesAsync((number) => sleep((number % 4) * 20, [number]), { name: 'calls' }),
  };
  for (const [kind, stream] of Object.entries(streams)) {
    stream
      .filter((lane) => lane !== CLOSING)
      .map((lane, numbers) => [`${kind} ${lane}`, numbers])
      .to('results', json);
  }
}

class Results {
  /** By kind, lane and index: the numbers that a result must list. */
  #expected = new Map();
  #missing = new Set();

  constructor(exactlyOnce, fail) {
    Object.assign(this, { exactlyOnce, fail });
  }

  expect(lane, number) {
    for (const [kind, resultOf] of Object.entries(RESULT_OF)) {
      if (resultOf(number) === undefined) continue;
      const name = `${kind} ${lane} ${resultOf(number)}`;
      this.#expected.set(name, [...(this.#expected.get(name) ?? []), number]);
      this.#missing.add(name);
    }
  }

  see(key, numbers) {
    const name = `${key} ${RESULT_OF[key.split(' ')[0]](numbers[0])}`;
    const listed = (this.exactlyOnce ? [...numbers] : [...new Set(numbers)]).sort((a, b) => a - b);
    const expected = this.#expected.get(name);
    if (!isDeepStrictEqual(listed, expected)) this.fail(`${name} is ${numbers}, for ${expected}`);
    if (!this.#missing.delete(name) && this.exactlyOnce) this.fail(`${name} was committed twice`);
  }

  /** Gives a check that throws until each event that was sent before this call has its results. */
  check() {
    const awaited = [...this.#missing];
    return () => {
      const name = awaited.find((each) => this.#missing.has(each));
      if (name) throw new Error(`results lacks ${name}`);
    };
  }
}

module.exports = { CLOSING, Results, SECOND, addResults };
