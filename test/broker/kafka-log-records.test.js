// What crosses the bridge, in both directions, on a real broker.
const { randomBytes } = require('node:crypto');
const { setTimeout: sleep } = require('node:timers/promises');
const rdkafka = require('node-rdkafka');
const { batchOf, joined, until, valuesOf } = require('../unit/log/helpers');
const { brokers, seededRandom, uniqueName } = require('../support');
const { pack, readToEnd, unpack } = require('../support/records');
const { logOpener, newTopic, nextOf } = require('./kafka-log');

const open = logOpener(brokers);
const EVERY_BYTE = Buffer.from(Array.from({ length: 256 }, (_, byte) => byte));
const EMPTY = Buffer.alloc(0);
const start = (topic, partition = 0) => ({ topic, partition, offset: 0 });
const endOf = async (log, topic) => (await log.offsetRanges([start(topic)]))[0].end;

/** Reads up to `end`, and gives each record to `visit`. */
async function readUpTo(partition, end, visit) {
  for (let position = 0; position < end;) {
    const fetched = await nextOf(partition);
    unpack(fetched.batch).forEach(visit);
    position = fetched.nextOffset;
  }
}

describe('bytes', () => {
  test('a member keeps all 256 byte values, and tells empty from null', async () => {
    const log = await open();
    const topic = await newTopic(log);
    const forms = [EVERY_BYTE, EMPTY, null];
    const headers = forms.map((value, index) => ({ key: ['ü', '', 'ü'][index], value }));
    const records = forms.flatMap((key) => forms.map((value) => ({ key, value, headers })));
    const member = await joined(log, { electionTopic: topic });
    member.send(topic, pack(records));
    await member.commit([]);
    expect((await readToEnd(log, start(topic))).records).toMatchObject(records);
  });

  test('a read puts its batch in the memory of the one that it is given', async () => {
    const log = await open();
    const topic = await newTopic(log);
    const values = Array.from({ length: 8000 }, (_, index) => `${1000 + index}`.repeat(100));
    await log.append(topic, batchOf(values));
    const partition = (await log.openReader()).open(start(topic), () => undefined);
    const [read, memories] = [[], []];
    for (let batch; read.length < values.length;) {
      ({ batch } = await until(() => partition.read(batch)));
      memories.push(batch.buffer);
      read.push(...unpack(batch).map(({ value }) => String(value)));
    }
    expect(read).toEqual(values);
    expect(new Set(memories).size).toBeLessThan(memories.length / 2);
  });

  test("node-rdkafka's own consumer sees what was written", async () => {
    const log = await open();
    const topic = await newTopic(log);
    const headers = [{ key: 'h', value: EVERY_BYTE }];
    await log.append(topic, pack([{ key: EVERY_BYTE, value: EMPTY, timestamp: 77, headers }]));
    const consumer = new rdkafka.KafkaConsumer(
      { 'bootstrap.servers': brokers().join(), 'group.id': uniqueName() },
      {},
    );
    await new Promise((resolve) => consumer.connect({ topic }, resolve));
    try {
      consumer.assign([start(topic)]);
      const next = () => new Promise((resolve) => consumer.consume(1, (_, got) => resolve(got[0])));
      expect(await until(next)).toMatchObject({
        key: EVERY_BYTE,
        value: EMPTY,
        timestamp: 77,
        headers: [{ h: EVERY_BYTE }],
      });
    } finally {
      await new Promise((resolve) => consumer.disconnect(resolve));
    }
  });

  test('a timestamp of 0 is written as 1, and none stays none', async () => {
    const log = await open();
    const topic = await newTopic(log);
    await log.append(topic, pack([0, 1, -1].map((timestamp) => ({ value: 'v', timestamp }))));
    const { records } = await readToEnd(log, start(topic));
    expect(records.map(({ timestamp }) => timestamp)).toEqual([1, 1, -1]);
  });

  test.each(['gzip', 'snappy', 'lz4', 'zstd'])('a topic in %s is read', async (codec) => {
    const log = await open();
    const topic = await newTopic(log, 1, { 'compression.type': codec });
    const values = Array.from({ length: 100 }, (_, index) => `value ${index}`.repeat(20));
    await log.append(topic, batchOf(values));
    const outcome = await valuesOf(log, topic).catch((error) => error.message);
    expect(outcome).toEqual(
      rdkafka.features.includes(codec) ? values : expect.stringContaining(`with ${codec}`),
    );
  });

  test('a batch that is cut short is refused whole', async () => {
    const log = await open();
    const topic = await newTopic(log);
    const member = await joined(log, { electionTopic: topic });
    const cut = batchOf(['a', 'b']).subarray(0, -1);
    expect(() => member.send(topic, cut)).toThrow(
      expect.objectContaining({ code: 'CORRUPT_BATCH' }),
    );
    expect([await member.commit([]), await endOf(log, topic)]).toEqual([[], 0]);
  });
});

describe('sending', () => {
  test('a full queue is waited out, in order, and no flush waits out linger', async () => {
    const producer = { 'queue.buffering.max.messages': 100, 'linger.ms': 600_000 };
    const log = await open({ producer, requestTimeoutMs: 900_000 });
    const topic = await newTopic(log);
    const member = await joined(log, { electionTopic: topic });
    const values = Array.from({ length: 2050 }, (_, index) => String(index));
    member.send(topic, batchOf(values.slice(0, -1)));
    await member.flush();
    expect([member.pendingBytes, await endOf(log, topic)]).toEqual([0, 2049]);
    const last = batchOf(values.slice(-1));
    member.send(topic, last);
    expect(member.pendingBytes).toBe(last.length);
    expect(await member.commit([])).toEqual([{ topic, partition: 0, offset: 2050 }]);
    expect(await valuesOf(log, topic)).toEqual(values);
  });

  test('a batch that mixes partitions keeps the order within each', async () => {
    const log = await open();
    const topic = await newTopic(log, 5);
    const random = seededRandom(1);
    const records = Array.from({ length: 5000 }, (_, index) => ({
      value: String(index),
      partition: random.int(5),
    }));
    const member = await joined(log, { electionTopic: topic });
    member.send(topic, pack(records));
    await member.commit([]);
    await log.append(topic, pack(records));
    for (let partition = 0; partition < 5; partition++) {
      const own = records.filter((record) => record.partition === partition);
      const values = own.map(({ value }) => value);
      expect(await valuesOf(log, topic, { partition })).toEqual([...values, ...values]);
    }
  });

  test('small records are never batched past the limit of their topic', async () => {
    const log = await open();
    const topic = await newTopic(log, 1, { 'max.message.bytes': '2000' });
    const batch = pack(Array.from({ length: 100 }, () => ({ value: randomBytes(300) })));
    const member = await joined(log, { electionTopic: topic, maxBatchBytes: 2000 });
    member.send(topic, batch);
    await member.commit([]);
    await log.append(topic, batch);
    expect(await endOf(log, topic)).toBe(200);
  });

  describe.each([undefined, 'transactional'])('by a member with the id %s', (id) => {
    test.each([
      ['too large for the topic', { value: randomBytes(20_000) }, /too large.*max\.message\.bytes/],
      ['too large for the producer', { value: Buffer.alloc(2 << 20) }, /too large/],
      ['for a partition that does not exist', { value: 'v', partition: 9 }, /Unknown partition/],
    ])('names the record that is %s', async (_name, bad, message) => {
      const log = await open();
      const topic = await newTopic(log, 1, { 'max.message.bytes': '2000' });
      const transactionalId = id && uniqueName(id);
      const member = await joined(log, {
        electionTopic: topic,
        transactionalId,
        maxBatchBytes: 2000,
      });
      for (let offset = 0; offset < 10; offset++) {
        member.send(topic, pack([{ ...(offset === 5 ? bad : { value: 'v' }), origin: 2, offset }]));
      }
      await expect(member.commit([{ ...start(topic), metadata: '' }])).rejects.toMatchObject({
        code: 'DELIVERY_FAILED',
        origin: 2,
        originOffset: 5,
        message: expect.stringMatching(message),
      });
      await member.abort();
      expect(await log.committed([start(topic)])).toEqual([undefined]);
    });
  });

  test('a record larger than the whole queue fails instead of waiting', async () => {
    const log = await open({ producer: { 'queue.buffering.max.kbytes': 1 } });
    const appended = log.append(await newTopic(log), batchOf(['x'.repeat(2000)]));
    await expect(appended).rejects.toThrow('queue.buffering.max.kbytes');
  });
});

describe('reading', () => {
  test('steps over markers and aborted records, and stops before an open transaction', async () => {
    const log = await open();
    const topic = await newTopic(log);
    const member = await joined(log, { electionTopic: topic, transactionalId: uniqueName() });
    const write = async (value, end) => {
      member.send(topic, batchOf([value]));
      await until(async () => (await endOf(log, topic)) >= end);
    };
    await write('aborted', 1);
    await member.abort();
    await write('kept', 3);
    await member.commit([]);
    await write('open', 5);
    await log.append(topic, batchOf(['behind']));
    expect(await endOf(log, topic)).toBe(6);
    expect(await readToEnd(log, start(topic))).toMatchObject({
      records: [{ offset: 2 }],
      nextOffset: 4,
    });

    const partition = (await log.openReader()).open(start(topic), () => undefined);
    await member.abort();
    const values = [];
    await readUpTo(partition, 7, ({ value }) => values.push(String(value)));
    expect(values).toEqual(['kept', 'behind']);
  });

  test('an emptied partition is at its end at once', async () => {
    const log = await open();
    const topic = await newTopic(log);
    await log.append(topic, batchOf(['a', 'b']));
    const end = { topic, partition: 0, offset: 2 };
    await log.deleteRecordsBefore([end]);
    expect(await readToEnd(log, end)).toEqual({ records: [], nextOffset: 2 });
  });

  test('an offset out of range is reported whatever auto.offset.reset says', async () => {
    const log = await open({ consumer: { 'auto.offset.reset': 'latest' } });
    const topic = await newTopic(log);
    await log.append(topic, batchOf(['a']));
    const reader = await log.openReader();
    const beyond = reader.open({ topic, partition: 0, offset: 9 }, () => undefined);
    const failure = { code: 'OFFSET_OUT_OF_RANGE', topic, partition: 0, offset: 9 };
    await expect(nextOf(beyond)).rejects.toMatchObject(failure);
    beyond.close();
    for (let round = 0; round < 20; round++) {
      const abandoned = reader.open({ topic, partition: 0, offset: 9 }, () => undefined);
      await sleep(round % 5);
      abandoned.close();
      const again = reader.open(start(topic), () => undefined);
      expect((await nextOf(again)).nextOffset).toBe(1);
      again.close();
    }
  });

  test('a partition that does not exist is an error, and one cannot be open twice', async () => {
    const log = await open();
    const topic = await newTopic(log);
    const reader = await log.openReader();
    const missing = reader.open(start(topic, 3), () => undefined);
    await expect(nextOf(missing)).rejects.toMatchObject({ code: 'MISSING_TOPIC' });
    expect(() => reader.open(start(topic, 3), () => undefined)).toThrow('already open');
    await reader.close();
    expect(() => missing.read()).toThrow(expect.objectContaining({ code: 'CLOSED' }));
  });

  test.each([undefined, 'transactional'])('an unread backlog is not fetched (%s)', async (id) => {
    const log = await open();
    const topic = await newTopic(log, 2);
    const member = await joined(log, {
      electionTopic: topic,
      transactionalId: id && uniqueName(id),
    });
    const batch = pack(Array.from({ length: 800 }, () => ({ value: Buffer.alloc(500) })));
    let end;
    for (let round = 0; round < 40; round++) {
      member.send(topic, batch);
      [{ offset: end }] = await member.commit([]);
    }
    const reader = await log.openReader();
    reader.open(start(topic, 1), () => undefined);
    let backlog;
    await new Promise((resolve) => (backlog = reader.open(start(topic), resolve)));
    await sleep(1000);
    // Whatever can still be read after this was held in memory.
    await log.deleteRecordsBefore([{ topic, partition: 0, offset: end }]);
    let count = 0;
    await expect(readUpTo(backlog, end, () => count++)).rejects.toMatchObject({
      code: 'OFFSET_OUT_OF_RANGE',
    });
    expect(count).toBeGreaterThan(0);
    expect(count * 500).toBeLessThan(6 << 20);
  });
});
