// Committed times stay with their operators when a release renames them or gives them other sources.
const { Serdes } = require('streambed');
const { eventually } = require('../../../support');
const {
  KEYS,
  MINUTE,
  T0,
  elsewhere,
  inMemory,
  minutes,
  onBothLogs,
  pasted,
  readAll,
  refusalOf,
  send,
  topologyOf,
} = require('./support');

const always = () => true;
const same = (stream) => stream;
const filtered = (stream) => stream.filter(always);
const repartitioned = (stream) => stream.repartition({ name: 'spread' });
const quick = { partitionIdleMs: 10 };

function toOut(rig, table) {
  table
    .toStream()
    .map(({ key, window }, count) => [key, `${(window.start - T0) / MINUTE}: ${count}`])
    .to(rig.topic('out'), { key: Serdes.string, value: Serdes.string });
}

async function expectResults(rig, results) {
  const found = (await readAll(rig, 'out')).map(({ key, value }) => `${key} ${value}`);
  expect(found.sort()).toEqual(KEYS.flatMap((key) => results.map((result) => `${key} ${result}`)));
}

const sendAt = (rig, minute) => send(rig, { timestamp: T0 + minute * MINUTE });

const FINALS = {
  'final windows': (stream, store) =>
    stream.groupByKey().windowedBy(minutes(1), { emit: 'final' }).count({ store }),
  suppress: (stream, store) =>
    stream
      .groupByKey()
      .windowedBy(minutes(1))
      .count({ store })
      .suppress({ until: 'window-closes', name: store && 'held' }),
};

for (const [operator, final] of Object.entries(FINALS)) {
  const topology = (rig, above, store) =>
    topologyOf(rig, (stream) => toOut(rig, final(above(stream), store)));

  /** A record for the closed minute 0 must be dropped, and that minute must not be sent again. */
  async function expectTimeKept(rig, first, ...later) {
    await sendAt(rig, 0);
    await sendAt(rig, 1);
    await rig.run(first, quick);
    for (const [next, options] of later.slice(0, -1)) await rig.run(next, { ...quick, ...options });
    for (const minute of [0, 1, 2]) await sendAt(rig, minute);
    const [last, isRenamed] = later.at(-1);
    const declared = isRenamed && pasted(await refusalOf(rig, last));
    await rig.run(last, { ...quick, ...declared, ...elsewhere(rig) });
    await expectResults(rig, ['0: 1', '1: 2']);
  }

  onBothLogs(`${operator}: generated names shift`, (rig) =>
    expectTimeKept(rig, topology(rig, same), [topology(rig, filtered), true]),
  );

  onBothLogs(`${operator}: a repartition is added`, (rig) =>
    expectTimeKept(rig, topology(rig, same, 'w'), [topology(rig, repartitioned, 'w')]),
  );

  inMemory(`${operator}: a repartition is removed`, (rig) =>
    expectTimeKept(rig, topology(rig, repartitioned, 'w'), [topology(rig, same, 'w')]),
  );

  inMemory(`${operator}: the sources change twice with no input between`, (rig) =>
    expectTimeKept(
      rig,
      topology(rig, same, 'w'),
      [topology(rig, repartitioned, 'w')],
      [topology(rig, (stream) => stream.repartition({ name: 'again' }), 'w')],
    ),
  );
}

inMemory(
  "an unnamed processor's punctuations neither repeat nor stop when its name shifts",
  async (rig) => {
    const times = [];
    const punctuating = (above) =>
      topologyOf(rig, (stream) =>
        above(stream)
          .repartition({ name: 'spread', partitions: 1 })
          .process((context) => {
            context.schedule({ intervalMs: 10 * MINUTE, type: 'stream-time' }, (time) =>
              times.push((time - T0) / MINUTE),
            );
            return { process: () => undefined };
          }),
      );
    for (const [above, minute] of [
      [same, 0],
      [filtered, 1],
      [same, 10],
    ]) {
      await sendAt(rig, minute);
      await rig.run(punctuating(above), quick);
    }
    expect(times).toEqual([0, 10]);
  },
);

inMemory(
  'a window that is added below a buffer waits for the records that it holds',
  async (rig) => {
    const buffered = (below) =>
      topologyOf(rig, (stream) =>
        below(
          stream
            .groupByKey()
            .count({ store: 'counts' })
            .suppress({ until: 'time-limit', timeLimitMs: 10 * MINUTE, name: 'held' })
            .toStream(),
        ),
      );
    const place = () => 0;
    await send(rig, { timestamp: T0, place });
    await send(rig, { keys: KEYS.map((key) => `later ${key}`), timestamp: T0 + 5 * MINUTE, place });
    await rig.run(buffered(same), quick);

    // The window's task gets a record of minute 5 while the buffer's task is still restoring.
    let isRestoring = true;
    let snapshots = 0;
    const wakes = [];
    const hooks = {
      lastCommitted: (proceed) => (snapshots++, proceed()),
      open(proceed, { topic, partition }, wake) {
        const source = proceed();
        if (topic !== rig.changelog('counts') || partition > 0) return source;
        wakes.push(wake);
        return {
          read: () => (isRestoring ? undefined : source.read()),
          close: () => source.close(),
        };
      },
    };
    const windowed = buffered((stream) =>
      stream
        .repartition({ name: 'one', partitions: 1 })
        .groupByKey()
        .windowedBy(minutes(1))
        .count({ store: 'w' }),
    );
    const app = rig.app(windowed, { ...quick, hooks, ...elsewhere(rig) });
    const started = app.start();
    await eventually(() => wakes.length > 0);
    await rig.append('one-repartition', [
      { key: 'z', value: Buffer.alloc(8), timestamp: T0 + 5 * MINUTE },
    ]);
    await eventually(async () => (await rig.committed('one-repartition')) === 1);
    const seen = snapshots;
    await eventually(() => snapshots > seen + 3);
    isRestoring = false;
    for (const wake of wakes) wake();
    await started;
    await send(rig, { keys: KEYS.map((key) => `last ${key}`), timestamp: T0 + 11 * MINUTE, place });
    await app.drain();
    const keys = (await rig.read('w-changelog')).map(({ key }) => String(key.subarray(0, -12)));
    expect(keys.sort()).toEqual([...KEYS, 'z']);
  },
);
