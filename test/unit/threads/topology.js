// The module that the tests of threads run. `id` starts the names of its topics.
const { threadId } = require('node:worker_threads');
const { Serdes, StreamsBuilder, Windows } = require('streambed');

const text = { key: Serdes.string, value: Serdes.string };

const DEATHS = {
  exit: () => process.exit(7),
  uncaught: () => setImmediate(() => Promise.reject(new RangeError('Out of the blue'))),
  throw: () => {
    throw Object.assign(new TypeError('Bad record', { cause: 'a reason' }), { hint: 3, no() {} });
  },
  hang: () => {
    for (;;);
  },
};

function inMap() {
  const rows = new Map();
  const between = (gte, lt) =>
    [...rows.keys()].filter((key) => key >= gte.toString('hex') && key < lt.toString('hex')).sort();
  return {
    get: (key) => rows.get(key.toString('hex')),
    *range({ gte, lt, reverse }) {
      for (const key of reverse ? between(gte, lt).reverse() : between(gte, lt))
        yield [Buffer.from(key, 'hex'), rows.get(key)];
    },
    write(changes) {
      for (const { type, key, value, gte, lt } of changes) {
        if (type === 'put') rows.set(key.toString('hex'), value);
        else for (const gone of key ? [key.toString('hex')] : between(gte, lt)) rows.delete(gone);
      }
    },
  };
}

/**
 * Looks each value of `in` up in the global table `teams`. It copies the record to `seen` with its
 * thread's id, counts by team into `totals`, and writes each second's final counts to `out`. The
 * record with which `fuse[0]` is counted down to 0 ends its thread in the way of `death`. The stores
 * that `inMaps` names are in byte stores.
 */
exports.topology = async ({ id, fuse, death, differs, inMaps }) => {
  const storeOf = (name) => (inMaps?.includes(name) ? { name, byteStore: inMap } : name);
  const builder = new StreamsBuilder();
  const teams = builder.globalTable(`${id}-teams`, { ...text, store: storeOf('teams') });
  const players = builder.stream(`${id}-in`, text).peek(() => {
    if (fuse && Atomics.sub(fuse, 0, 1) === 1) DEATHS[death]();
  });
  players.mapValues(() => String(threadId), { value: Serdes.string }).to(`${id}-seen`);
  const groups = players
    .leftJoin(teams, (_player, team) => team ?? 'none', {
      foreignKey: (player) => player,
      value: Serdes.string,
    })
    .groupBy((_key, team) => team, { key: Serdes.string, name: 'by-team' });
  groups.count({ store: storeOf('totals') });
  groups
    .windowedBy(Windows.tumbling({ sizeMs: 1000, graceMs: 1000 }), { emit: 'final' })
    .count({ store: 'seconds' })
    .toStream()
    .map(({ key, window }, count) => [`${key}@${window.start}`, String(count)], text)
    .to(`${id}-out`);
  if (differs) players.groupByKey().count({ store: `t${threadId}` });
  return builder.build();
};

exports.errorHandlers = ({ skips }) => (skips ? { processing: () => 'skip' } : undefined);
