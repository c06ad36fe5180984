const fs = require('node:fs');
const path = require('node:path');
const { StreamsBuilder } = require('streambed');
const { TaskManager } = require('../../../dist/runtime/group/task-manager');
const { eventually } = require('../../support');
const { cluster, sendAll, text } = require('./instances');

const topics = { in: { partitions: 4, config: { 'cleanup.policy': 'compact' } } };
const records = (value) => Array.from({ length: 200 }, (_, index) => [`k${index}`, value]);

function counting(store = {}) {
  const builder = new StreamsBuilder();
  builder
    .stream('in', text)
    .groupByKey()
    .count({ store: { name: 'rows', ...store } });
  return builder.build();
}

function tabling() {
  const builder = new StreamsBuilder();
  builder.table('in', { ...text, store: { name: 'rows', persistent: false } });
  return builder.build();
}

const ownsSome = (app) => app.isReady() && [...app.store('rows').all()].length > 0;

describe.each(['at-least-once', 'exactly-once'])('under %s', (guarantee) => {
  test.each([
    ['a persistent store', counting(), 2],
    ['an in-memory store', counting({ persistent: false }), 2],
    ['a table on its source topic', tabling(), 'second'],
  ])(
    'a standby of %s is promoted with nothing left to replay',
    async (_name, topology, expected) => {
      const { start } = cluster();
      const opened = [];
      const options = { topics, guarantee, standbyReplicas: 1 };
      const first = await start(topology, options);
      await sendAll(first, 'in', records('first'));
      await first.drain();
      const rocksdbConfigSetter = { setConfig: (name) => void opened.push(name) };
      const adding = jest.spyOn(TaskManager.prototype, 'add');
      const second = await start(topology, { ...options, rocksdbConfigSetter });
      const tasks = await eventually(
        () =>
          adding.mock.contexts.find(
            ({ environment }) => environment.config.stateDir === second.stateDir,
          ) ?? false,
      );
      adding.mockRestore();
      await eventually(() => tasks.running.length === 2 && opened.length >= 4);
      await sendAll(first, 'in', records('second'));
      await first.drain();
      await eventually(async () => {
        const topic = expected === 2 ? 'app-rows-changelog' : 'in';
        const ends = await second.log.offsetRanges(
          [0, 1, 2, 3].map((partition) => ({ topic, partition })),
        );
        const copies = tasks.standbys;
        return (
          copies.length === 2 &&
          copies.every(
            (task) =>
              task.readableStore('rows')?.checkpoint.changelog.offset === ends[task.partition].end,
          )
        );
      });

      expect(second.metrics()).toMatchObject({ tasks: [{}, {}], stores: [{}, {}, {}, {}] });

      second.restores.length = opened.length = 0;
      first.on('error', () => undefined).log.crash();
      await eventually(() => second.isReady() && [...second.store('rows').all()].length === 200);
      expect(new Set([...second.store('rows').all()].map(([, value]) => value))).toEqual(
        new Set([expected]),
      );
      const starts = second.restores.filter(({ phase }) => phase === 'start');
      expect(starts.map(({ startOffset, endOffset }) => endOffset - startOffset)).toEqual([0, 0]);
      expect(opened).toEqual([]);
    },
  );
});

test('the files of tasks long gone are deleted, unless they are the only copy', async () => {
  const builder = new StreamsBuilder();
  const grouped = builder.stream('in', text).groupByKey();
  grouped.count({ store: 'rows' });
  grouped.count({ store: { name: 'unlogged', logging: false } });
  const topology = builder.build();
  const { start } = cluster();
  const first = await start(topology, { topics, stateCleanupDelayMs: 50 });
  await sendAll(first, 'in', records('v'));
  await first.drain();
  await start(topology, { topics });
  const holding = (store) =>
    ['0_0', '0_1', '0_2', '0_3'].filter((task) =>
      fs.existsSync(path.join(first.stateDir, 'app', task, store)),
    );
  await eventually(() => holding('rows').length === 2);
  expect(holding('unlogged')).toHaveLength(4);
  expect(ownsSome(first)).toBe(true);
});
