// Operators that work between records: punctuation, expiry and async calls.
const { Stores } = require('streambed');
const { TICK_MS, json } = require('./input');
const { byKey, expectResults, idsOf, onTime, tableOf } = require('./judging');

const INTERVAL_MS = 5 * TICK_MS;
const TTL_MS = 6 * TICK_MS;

/** Collects ids, and hands them on by both clocks. It also reports each turn of stream time. */
const processor = {
  build({ timed, store }) {
    const { name, ...options } = store('batches');
    const batches = Stores.keyValue(name, { ...json, ...options });
    const supplier = (context) => {
      const rows = context.store(batches);
      const handOn = () => {
        for (const [key, ids] of [...rows.all()]) {
          for (const id of ids) context.forward(key, id);
          rows.delete(key);
        }
      };
      context.schedule({ intervalMs: 40, type: 'wall-clock' }, handOn);
      context.schedule({ intervalMs: INTERVAL_MS, type: 'stream-time' }, (time) => {
        handOn();
        context.forward(`time ${context.partition}`, time);
      });
      return { process: (key, { id }) => rows.put(key, [...(rows.get(key) ?? []), id]) };
    };
    return timed().process(supplier, { stores: [batches] });
  },
  judge({ outputs, input: { events }, exact }) {
    const expected = events.map(({ key, id }) => [key, id]);
    const turns = [];
    for (const { partition, timestamp } of events) {
      const turn = Math.floor(timestamp / INTERVAL_MS);
      if (turn <= turns[partition]) continue;
      turns[partition] = turn;
      expected.push([`time ${partition}`, timestamp]);
    }
    const end = Math.max(...events.map(({ timestamp }) => timestamp));
    const beforeTheEnd = outputs.filter(([, value]) => value <= end);
    expectResults(beforeTheEnd, expected, exact);
  },
};

const ttl = {
  build: ({ timed, store }) =>
    timed()
      .filter((_key, { isLate }) => !isLate)
      .toTable({ store: { ...store('rows'), ttlMs: TTL_MS } })
      .mapValues(({ id }) => id, { value: json.value, store: store('copies') })
      .toStream(),
  judge({ outputs, input, stores }) {
    const alive = Object.values(tableOf(onTime(input.events).map((event) => [event.key, event])))
      .filter(({ partition, timestamp }) => timestamp + TTL_MS > input.streamTime(partition))
      .map(({ key, id }) => [key, id]);
    expect(tableOf(stores['ttl-rows'].map(([key, { id }]) => [key, id]))).toEqual(tableOf(alive));
    expect(tableOf(stores['ttl-copies'])).toEqual(tableOf(alive));
    expect(tableOf(outputs)).toEqual({});
  },
};

function calls(latestOnly) {
  return {
    build: ({ timed, store, random, clock }) =>
      timed().mapValuesAsync(({ id }) => clock.sleep(id % 3 === 0 ? id % 25 : 0).then(() => id), {
        latestOnly,
        concurrency: 50,
        maxPending: random.pick([20, 1000]),
        store: store('calls', { canCache: false }),
      }),
    judge({ outputs, input: { events }, exact }) {
      const expected = events.map(({ key, id }) => [key, id]);
      expect(tableOf(outputs)).toEqual(tableOf(expected));
      if (!latestOnly) expectResults(outputs, expected, exact);
      if (!exact) return;
      for (const results of byKey(outputs.map(([key, id]) => ({ key, id }))).values()) {
        const ids = idsOf(results);
        expect(ids).toEqual([...new Set(ids)].sort((a, b) => a - b));
      }
    },
  };
}

const BACKGROUND_FAMILIES = { processor, ttl, async: calls(false), 'latest-only': calls(true) };

module.exports = { BACKGROUND_FAMILIES };
