// The Kafka log's checks that need no broker.
const { once } = require('node:events');
const net = require('node:net');
const { CODES } = require('node-rdkafka');
const { settingRules } = require('../../../dist/log/kafka');
const { Client } = require('../../../dist/log/kafka/client');
const { readFailure } = require('../../../dist/log/kafka/codes');
const { native } = require('../../../dist/log/kafka/native');
const settings = require('../../../dist/log/kafka/settings');
const { resolveOptions } = require('../../../dist/runtime/config/options');
const { systemClock } = require('../../../dist/support/clock');
const { Deadline } = require('../../../dist/support/deadline');
const { logOpener, logOptions } = require('../../broker/kafka-log');
const { run } = require('../../support');

let server, address;
const open = logOpener(() => [address]);
const failureOf = (options) => open({ connectTimeoutMs: 200, ...options }).catch((error) => error);

beforeAll(async () => {
  server = net.createServer((socket) => socket.on('error', () => undefined).resume());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  address = `127.0.0.1:${server.address().port}`;
});

afterAll(() => once(server.close(), 'close'));

describe('settings', () => {
  test('every setting that Streambed fixes is refused by name, in each map', () => {
    const options = logOptions([address]);
    const fixed = [settings.memberSettings, settings.producerSettings].flatMap((compose) => {
      const given = (kafka) => compose({ ...options, kafka }, { transactionalId: 'id' });
      return Object.keys(given({})).filter((name) => given({ [name]: 7 })[name] !== 7);
    });
    const aliases = [
      'metadata.broker.list',
      'request.required.acks',
      'topic.acks',
      'delivery.timeout.ms',
      'auto.commit.enable',
      'plugin.library.paths',
    ];
    expect(fixed).toEqual(expect.arrayContaining(['acks', 'group.id', 'isolation.level']));
    for (const name of [...fixed.filter((each) => each !== 'auto.offset.reset'), ...aliases]) {
      for (const [map, rule] of Object.entries(settingRules)) {
        expect(() => rule({ [name]: 1 }, map)).toThrow(`${map}["${name}"] cannot be set: `);
      }
    }
  });

  test('the narrower map wins under any alias, and only the member is static', () => {
    const options = logOptions([address], {
      kafka: { 'linger.ms': 1, 'group.instance.id': 'one', 'auto.offset.reset': 'latest' },
      producer: { 'queue.buffering.max.ms': 2 },
    });
    const producer = settings.producerSettings(options, { maxBatchBytes: 2000 });
    expect(producer).toMatchObject({ 'linger.ms': 2, 'batch.size': 2000 });
    const clients = [
      settings.memberSettings(options),
      settings.outsiderSettings(options),
      producer,
    ];
    expect(clients.map((each) => each['group.instance.id'])).toEqual(['one', undefined, undefined]);
    expect(clients[1]['auto.offset.reset']).toBe('error');
  });

  test.each([
    [{ kafka: { 'no.such': 1 } }, /kafka\["no.such"\].*No such configuration property/],
    [{ consumer: { 'fetch.min.bytes': 'many' } }, /consumer\["fetch.min.bytes"\].*Invalid value/],
    [{ producer: { 'compression.type': 'zip' } }, /producer\["compression.type"\]/],
    [{ kafka: { 'sasl.jaas.config': 'password="hunter2"' } }, /Java's client.*"sasl.username"/],
    [{ kafka: { 'sasl.password': ['hunter2'] } }, /must be a string, number or boolean/],
    [{ kafka: { 'sasl.password': 'hunter2\0' } }, /NUL/],
    [{ kafka: { rebalance_cb: true } }, /handles all events/],
    [{ producer: { 'group.instance.id': 'one' } }, /belongs under consumer/],
    [{ consumer: { 'auto.offset.reset': 'earlist' } }, /Did you mean "earliest"/],
    [{ consumer: { 'max.poll.interval.ms': 5 } }, /consumer settings.*session.timeout.ms/],
    [{ kafka: { 'sasl.password': 'hunter2', 'security.protocol': 'hunter2' } }, /\[hidden\]/],
    [{ kafka: { 'security.protocol': 'ssl', 'ssl.ca.pem': 'no PEM' } }, /ssl\.ca\.pem/],
    [{ kafka: { 'security.protocol': 'SSL', 'ssl.key.location': 'absent.pem' } }, /ssl\.key/],
    [{ kafka: { 'security.protocol': 'sasl_plaintext', 'sasl.mechanism': 'NONE' } }, /mechanism/],
    [{ kafka: { 'security.protocol': 'sasl_plaintext', 'sasl.mechanism': 'PLAIN' } }, /username/],
  ])('%j is INVALID_OPTION', async (options, message) => {
    const error = await failureOf(options);
    expect(error).toMatchObject({
      code: 'INVALID_OPTION',
      message: expect.stringMatching(message),
    });
    expect(error.message).not.toContain('hunter2');
  });
});

test('a server that never answers is BROKERS_UNREACHABLE', async () => {
  expect(await failureOf()).toMatchObject({
    code: 'BROKERS_UNREACHABLE',
    message: expect.stringContaining(address),
  });
});

test('without a Kafka client the addon loads, and asking for Kafka tells how to get it', async () => {
  const script = `
    const Module = require('node:module');
    const load = Module._load;
    Module._load = (name, ...rest) => load(/node-rdkafka|@confluentinc/.test(name) ? './absent' : name, ...rest);
    const kafka = require('./dist/log/kafka/native').native();
    for (const call of Object.values(kafka)) try { call(1, 1, [], 1, ''); } catch {}
    require('./dist/log/kafka').openKafkaLog({ brokers: [] }).catch((e) => console.log(e.code, e.message));`;
  expect(await run(process.execPath, ['-e', script])).toMatchObject({
    status: 0,
    stdout: expect.stringMatching(
      /^KAFKA_CLIENT_MISSING .*"npm install node-rdkafka".*"npm install @confluentinc\/kafka-javascript"/,
    ),
  });
});

test('a client that nothing else holds outlives its disconnection', async () => {
  const script = `
    const { destroyClient } = require('./dist/log/kafka/client-package');
    let finish;
    const owner = new WeakRef({ disconnect: (callback) => (finish = callback) });
    const isHeld = () => new Promise(setImmediate).then(() => (gc(), !!owner.deref()));
    destroyClient(owner.deref());
    isHeld().then(async (during) => {
      finish();
      console.log(during, await isHeld());
    });`;
  const { stdout } = await run(process.execPath, ['--expose-gc', '-e', script]);
  expect(stdout).toBe('true false\n');
});

test('a client whose librdkafka takes no plugin is refused, and does not bar another', async () => {
  const script = `
    const { useClientPackage } = require('./dist/log/kafka/client-package');
    function Refusing() { throw new Error('No such configuration property: "plugin.library.paths"'); }
    try {
      useClientPackage({ Producer: Refusing, KafkaConsumer: Refusing, librdkafkaVersion: '2' });
    } catch (e) {
      console.log(e.code, e.message);
    }
    useClientPackage();`;
  expect(await run(process.execPath, ['-e', script])).toMatchObject({
    status: 0,
    stdout: expect.stringMatching(/^KAFKA_CLIENT_MISSING .*cannot attach.*plugin\.library\.paths/),
  });
});

test.each([
  null,
  'node-rdkafka',
  { Kafka: class {} },
  { Producer: class {} },
  { Producer: class {}, KafkaConsumer: class {} },
])('kafkaClient: %p is INVALID_OPTION', (kafkaClient) => {
  expect(() => resolveOptions({ applicationId: 'app', kafkaClient })).toThrow(
    /options\.kafkaClient must be what importing "node-rdkafka" or "@confluentinc/,
  );
});

test('a worker thread is refused, even as the first to ask for the client', async () => {
  const options = JSON.stringify({ ...logOptions([address]), connectTimeoutMs: 200 });
  const inWorker = `require('./dist/log/kafka').openKafkaLog(${options})
    .catch((e) => console.log(e.code, e.message));`;
  const script = `new worker_threads.Worker(${JSON.stringify(inWorker)}, { eval: true })`;
  expect(await run(process.execPath, ['-e', script])).toMatchObject({
    status: 0,
    stdout: expect.stringMatching(/^KAFKA_CLIENT_MISSING .*main thread only/),
  });
});

test('the addon refuses whatever is not a handle of the right kind', () => {
  const { ticket, ...calls } = native();
  const refusal = (code) => expect.objectContaining({ code });
  for (const [name, call] of Object.entries(calls)) {
    const takesNumber = name.startsWith('attach');
    for (const junk of [undefined, {}, 'text', takesNumber ? -1 : ticket()])
      expect(() => call(junk, takesNumber ? () => 1 : 1, [], 1, '')).toThrow(
        refusal('INVALID_ARGUMENT'),
      );
    if (takesNumber) expect(() => call(2 ** 30, () => 1)).toThrow(refusal('CLOSED'));
  }
});

test.each([
  ['0x1', /compressed with gzip.*zlib1g-dev.*npm rebuild node-rdkafka/],
  ['0x4', /compressed with zstd.*libzstd-dev.*npm rebuild node-rdkafka/],
])("librdkafka's report of the missing codec %s says how to get it", (codec, message) => {
  const reason = `Decompression (codec ${codec}) of message at 5 of 9 bytes failed: Local: Not implemented`;
  expect(readFailure({ topic: 'in', partition: 1 }, 5, { code: -170, reason })).toMatchObject({
    message: expect.stringMatching(message),
    offset: 5,
  });
});

test('a request is tried again while its partitions have no leader', async () => {
  const outcomes = [
    { code: CODES.ERRORS.ERR__NOENT, reason: 'No leaders found' },
    { code: 0, items: [{ code: 0, offset: 7 }] },
  ];
  const client = { wait: (outcome) => outcome, request: Client.prototype.request };
  const items = await client.request('list offsets', new Deadline(systemClock, 60_000), () =>
    outcomes.shift(),
  );
  expect(items).toEqual([{ code: 0, offset: 7 }]);
});
