// Faults that meet a commit or a rebalance midway.
const { Serdes, StreamsBuilder } = require('streambed');
const { StreambedError } = require('../../../dist/support/errors');
const { deferred } = require('../../../dist/support/waiting');
const { eventually } = require('../../support');
const { Partition } = require('../../support/memory-log/partition');
const { cluster, sendAll, text } = require('./instances');

const topics = { in: { partitions: 1 }, out: { partitions: 1 } };
const refusal = () => new StreambedError('COMMIT_REFUSED', 'The answer was lost');

function counting(store = {}) {
  const builder = new StreamsBuilder();
  builder
    .stream('in', text)
    .groupByKey()
    .count({ store: { name: 'rows', ...store } })
    .toStream()
    .to('out');
  return builder.build();
}

function copying(serdes = text) {
  const builder = new StreamsBuilder();
  builder.stream('in', serdes).to('out');
  return builder.build();
}

describe.each(['at-least-once', 'exactly-once'])('under %s', (guarantee) => {
  test.each([
    [true, true],
    [true, false],
    [false, true],
    [false, false],
  ])(
    'a store with logging off (persistent: %s) outlives an unanswered commit (took effect: %s)',
    async (persistent, tookEffect) => {
      const app = await cluster().start(counting({ logging: false, persistent }), {
        topics,
        guarantee,
      });
      await sendAll(app, 'in', [['a', 'x']]);
      await app.drain();
      let faults = 1;
      app.log.intercept = async ({ name }, proceed) => {
        if (name !== 'commit' || faults-- <= 0) return proceed();
        if (tookEffect) await proceed();
        throw refusal();
      };
      await sendAll(app, 'in', [['a', 'x']]);
      await app.drain();
      expect(app.store('rows').get('a')).toBe(2);
      expect(app.warnings).toEqual([expect.stringContaining('Rolling back to the last commit')]);
    },
  );
});

test('a commit that learns of a loss sends no changelog over the rows of the next owner', async () => {
  const { memory, start } = cluster();
  const topology = counting();
  const options = { topics, guarantee: 'at-least-once' };
  const first = await start(topology, options);
  const [flushing, reconnected, told] = [deferred(), deferred(), deferred()];
  first.log.intercept = async ({ name }, proceed) => {
    if (name === 'lost') setImmediate(told.resolve);
    if (name === 'flush') {
      flushing.resolve();
      await reconnected.promise;
    }
    return proceed();
  };
  await sendAll(first, 'in', [['a', 'x']]);
  await flushing.promise;
  first.log.expireSession();
  await told.promise;
  const second = await start(topology, options);
  await sendAll(second, 'in', [['a', 'x']]);
  await second.drain();
  reconnected.resolve();
  await eventually(() => second.log.group.members.size === 2);
  expect(memory.records('app-rows-changelog').at(-1).value.readBigInt64BE()).toBe(2n);
});

test('a failure of the member is not hidden by a refused commit just before it', async () => {
  const app = await cluster().start(counting(), { topics });
  const errors = [];
  app.on('error', (error) => errors.push(error.code));
  const [{ listener }] = app.log.group.members.keys();
  listener.failed(refusal());
  listener.failed(new StreambedError('KAFKA_ERROR', 'Fenced'));
  await eventually(() => errors.length > 0 || app.warnings.length > 0);
  expect(errors).toEqual(['KAFKA_ERROR']);
});

test('a new partition is taken on even if a broker describes its topic as it was', async () => {
  const { memory, start } = cluster();
  const app = await start(copying(), { topics });
  let staleAnswers = 1;
  app.log.intercept = async ({ name }, proceed) => {
    const answer = await proceed();
    if (name === 'describeTopics' && answer.has('in') && staleAnswers-- > 0)
      answer.get('in').partitions = 1;
    return answer;
  };
  const { partitions, config } = memory.topics.get('in');
  partitions.push(...[1, 2, 3].map((partition) => new Partition('in', partition, config)));
  await start(copying(), { topics });
  await eventually(() => app.metrics().tasks.length === 2);
  expect(staleAnswers).toBeLessThan(0);
});

test('a run of undecodable records lets the event loop turn, and each is handled once', async () => {
  let turn = 0;
  const turns = [];
  const deserialization = () => {
    turns.push(turn);
    setImmediate(() => turn++);
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2);
    return 'dead-letter';
  };
  const { memory, create, start } = cluster();
  const options = { topics: { ...topics, dead: { partitions: 1 } }, guarantee: 'exactly-once' };
  const feeder = await start(copying(), { ...options, applicationId: 'feeder' });
  await sendAll(feeder, 'in', Array(40).fill(['a', 'x']));
  const app = create(copying({ key: Serdes.string, value: Serdes.long }), {
    ...options,
    errorHandlers: { deserialization, deadLetterTopic: 'dead' },
  });
  await app.start();
  await app.drain();
  expect(new Set(turns).size).toBeGreaterThan(1);
  expect(memory.records('dead')).toHaveLength(40);
});

test('an instance that has lost its session is not ready, and finds no row missing', async () => {
  const app = await cluster().start(counting(), { topics });
  await sendAll(app, 'in', [['a', 'x']]);
  await app.drain();
  const rejoin = deferred();
  const lost = deferred();
  app.log.intercept = async ({ name }, proceed) => {
    if (name === 'rebalance') await rejoin.promise;
    const result = await proceed();
    if (name === 'lost') lost.resolve();
    return result;
  };
  app.log.expireSession();
  await lost.promise;
  expect([app.isAlive(), app.isReady()]).toEqual([true, false]);
  expect(() => app.store('rows').get('a')).toThrow(
    expect.objectContaining({ code: 'STORE_NOT_READY' }),
  );
  rejoin.resolve();
  await eventually(() => app.isReady());
  expect(app.store('rows').get('a')).toBe(1);
});
