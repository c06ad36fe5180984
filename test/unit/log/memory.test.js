const { StreambedError } = require('../../../dist/support/errors');
const { seededRandom } = require('../../support');
const { MemoryCluster } = require('../../support/memory-log');
const { pack, readToEnd } = require('../../support/records');
const { groupContract, logContract } = require('./contract');
const { batchOf, joined, kindsOf, recordingListener, until, valuesOf } = require('./helpers');

describe('the contract', () => {
  const cluster = new MemoryCluster();
  logContract(async (applicationId) => cluster.connect({ applicationId }));

  describe('a group', () =>
    groupContract(async (applicationId) => cluster.connect({ applicationId })));
});

describe('as a stand-in for Kafka', () => {
  const input = { topic: 'in', partition: 0 };
  const offset = { ...input, offset: 1, metadata: '' };
  const plain = { electionTopic: 'in' };
  const transactional = { electionTopic: 'in', transactionalId: 'one' };
  let cluster;

  const connect = (intercept) => cluster.connect({ applicationId: 'app', intercept });
  const output = () => cluster.records('out').map(({ value }) => value && String(value));
  const crashAfter = (name) => async (step, proceed) => {
    const result = await proceed();
    if (step.name === name) step.log.crash();
    return result;
  };

  function reset(options) {
    cluster = new MemoryCluster({ transactionTimeoutMs: Infinity, ...options });
    cluster.createTopic({ name: 'in', partitions: 4 });
    cluster.createTopic({ name: 'out', partitions: 2, config: { 'cleanup.policy': 'compact' } });
  }

  beforeEach(() => reset());

  test.each([
    [plain, ['zombie']],
    [transactional, []],
  ])('a zombie cannot commit, and later learns of its loss: %j', async (options, written) => {
    let wakeUp;
    const asleep = new Promise((resolve) => (wakeUp = resolve));
    const log = connect(({ name }, proceed) =>
      name === 'lost' ? asleep.then(proceed) : proceed(),
    );
    const listener = recordingListener();
    const member = await joined(log, options, listener);
    log.expireSession();
    member.send('out', batchOf(['zombie']));
    await expect(member.commit([offset])).rejects.toMatchObject({ code: 'COMMIT_REFUSED' });
    await member.abort();
    expect(output()).toEqual(written);
    wakeUp();
    await until(() => listener.events.length === 3);
    expect(kindsOf(listener)).toEqual(['joined', 'lost', 'joined']);
    await member.commit([offset]);
  });

  test('a seed decides the order between partitions, never within one', async () => {
    const run = async (seed) => {
      reset({ random: seededRandom(seed) });
      const order = [];
      const log = connect(({ name, args }, proceed) => {
        if (name === 'deliver') order.push(String(args[0].value));
        return proceed();
      });
      await log.append('out', Buffer.concat([batchOf([...'abcd'], 0), batchOf([...'wxyz'], 1)]));
      expect(output()).toEqual([...'abcdwxyz']);
      return order.join('');
    };
    expect(await run(1)).toBe(await run(1));
    expect(await run(1)).not.toBe(await run(2));
  });

  test('a crash leaves what was delivered, and another member leads', async () => {
    const log = connect(crashAfter('deliver'));
    const member = await joined(log, plain);
    member.send('out', batchOf(['a', 'b']));
    await expect(member.commit([offset])).rejects.toMatchObject({ code: 'KAFKA_ERROR' });
    await log.close();
    const listener = recordingListener();
    await connect().join(plain, listener);
    await until(() => listener.membership?.leads);
    expect(output()).toEqual(['a']);
    expect(await connect().committed([input])).toEqual([undefined]);
  });

  test.each([
    ['its timeout', (log) => log.expireTransaction()],
    ['a new producer with its id', () => connect().join(transactional, recordingListener())],
  ])('an open transaction holds back readers and offsets until %s', async (_name, end) => {
    const log = connect(crashAfter('commitOffsets'));
    const member = await joined(log, transactional);
    member.send('out', batchOf(['open']));
    await expect(member.commit([offset])).rejects.toThrow('crashed');
    const other = connect();
    let committed;
    void other.committed([input]).then((offsets) => (committed = offsets));
    await other.append('out', batchOf(['later']));
    const from = { topic: 'out', partition: 0, offset: 0 };
    expect(await readToEnd(other, from)).toEqual({ records: [], nextOffset: 0 });
    expect(committed).toBeUndefined();
    await end(log);
    expect(await until(() => committed)).toEqual([undefined]);
    expect(await readToEnd(other, from)).toMatchObject({ records: [{ offset: 1 }], nextOffset: 3 });
  });

  test('a transaction that timed out is refused, and a fenced member fails', async () => {
    reset({ transactionTimeoutMs: 1 });
    const listener = recordingListener();
    const member = await joined(connect(), transactional, listener);
    member.send('out', batchOf(['slow']));
    await until(() => cluster.partition({ topic: 'out', partition: 0 }).end === 2);
    await expect(member.commit([offset])).rejects.toMatchObject({ code: 'COMMIT_REFUSED' });
    await member.abort();
    await connect().join(transactional, recordingListener());
    await expect(member.commit([offset])).rejects.toThrow('Fenced');
    await until(() => listener.events.some(([kind]) => kind === 'failed'));
    expect(output()).toEqual([]);
  });

  test('a commit can fail after it took effect', async () => {
    const log = connect(async ({ name }, proceed) => {
      const result = await proceed();
      if (name === 'commitTransaction') throw new StreambedError('COMMIT_REFUSED', 'No answer');
      return result;
    });
    const member = await joined(log, transactional);
    member.send('out', batchOf(['a']));
    await expect(member.commit([offset])).rejects.toThrow('No answer');
    await member.abort();
    expect([output(), await log.committed([input])]).toEqual([['a'], [offset]]);
  });

  test('topics are compacted, deleted and made anew', async () => {
    const log = connect();
    const updates = [{ key: 'a', value: '1' }, { key: 'a', value: '2' }, { key: 'b' }];
    await log.append('out', pack(updates));
    cluster.compact('out');
    expect(await valuesOf(log, 'out')).toEqual(['2', null]);
    cluster.compact('out', { dropTombstones: true });
    expect(await valuesOf(log, 'out')).toEqual(['2']);
    const { id } = cluster.topics.get('out');
    cluster.deleteTopic('out');
    cluster.createTopic({ name: 'out' });
    expect((await log.describeTopics(['out'])).get('out').id).not.toBe(id);
    expect(output()).toEqual([]);
  });
});
