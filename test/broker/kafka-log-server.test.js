// Against a broker of its own, which is secured, stopped and restarted.
const { once } = require('node:events');
const fs = require('node:fs');
const http = require('node:http');
const path = require('node:path');
const { setTimeout: sleep } = require('node:timers/promises');
const { batchOf, joined, until, valuesOf } = require('../unit/log/helpers');
const { run, startBroker, temporaryDirectory, uniqueName } = require('../support');
const { unpack } = require('../support/records');
const { logOpener, newTopic, nextOf } = require('./kafka-log');

const PASSWORD = 'right-horse-battery';
let broker, certificate;
const open = logOpener(() => [broker.address]);

beforeAll(async () => {
  const directory = temporaryDirectory();
  const keystore = path.join(directory, 'broker.p12');
  const store = ['-keystore', keystore, '-storepass', 'keystore', '-alias', 'broker'];
  const key = ['-keyalg', 'EC', '-dname', 'CN=broker', '-ext', 'SAN=ip:127.0.0.1'];
  await run('keytool', ['-genkeypair', ...store, ...key]);
  certificate = (await run('keytool', ['-exportcert', '-rfc', ...store])).stdout;
  broker = await startBroker({
    listeners: { SECURE: 'SASL_SSL' },
    settings: {
      'ssl.keystore.location': keystore.replaceAll('\\', '/'),
      'ssl.keystore.password': 'keystore',
      'sasl.enabled.mechanisms': 'SCRAM-SHA-256,OAUTHBEARER',
      // It takes unsigned tokens.
      'listener.name.secure.oauthbearer.sasl.jaas.config':
        'org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";',
      'listener.name.secure.scram-sha-256.sasl.jaas.config':
        'org.apache.kafka.common.security.scram.ScramLoginModule required;',
    },
    formatArguments: ['--add-scram', `SCRAM-SHA-256=[name=alice,password=${PASSWORD}]`],
  });
});

afterAll(() => broker?.destroy());

describe('over TLS with SCRAM', () => {
  const secured = ({ trusts = true, ...settings }, options) =>
    open({
      brokers: [broker.addresses.SECURE],
      kafka: {
        'security.protocol': 'sasl_ssl',
        ...(trusts && { 'ssl.ca.pem': certificate }),
        'sasl.mechanism': 'SCRAM-SHA-256',
        'sasl.username': 'alice',
        'sasl.password': PASSWORD,
        ...settings,
      },
      ...options,
    });

  test('a member writes and commits, and even a debug log holds no password', async () => {
    const lines = [];
    const logger = { info: (line) => lines.push(line), warn: (line) => lines.push(line) };
    const log = await secured({ debug: 'conf,security' }, { logger });
    const topic = await newTopic(log);
    const member = await joined(log, { electionTopic: topic, transactionalId: uniqueName() });
    member.send(topic, batchOf(['a']));
    await member.commit([{ topic, partition: 0, offset: 1, metadata: '' }]);
    await until(async () => (await valuesOf(log, topic)).includes('a'));
    expect(lines.join('\n')).toContain('SCRAM');
    expect(lines.join('\n')).not.toContain(PASSWORD);
  });

  test.each([
    ['a wrong password', { 'sasl.password': 'wrong-horse' }, 'Authentication failed'],
    ['an unknown authority', { trusts: false }, 'TLS failed'],
  ])('%s is told without waiting for the timeout', async (_name, settings, message) => {
    const error = await secured(settings, { connectTimeoutMs: 3_600_000 }).catch((e) => e);
    expect(error.code).toBe('BROKERS_UNREACHABLE');
    expect(error.message).toContain(message);
    expect(error.message).toContain(broker.addresses.SECURE);
    expect(error.message).not.toContain('horse');
  });

  test('a client without TLS is pointed to security.protocol', async () => {
    const opening = open({ brokers: [broker.addresses.SECURE], connectTimeoutMs: 1000 });
    await expect(opening).rejects.toThrow('security.protocol');
  });
});

test('with a token from an OIDC endpoint, a member writes and commits', async () => {
  const issuer = http.createServer((_request, response) => {
    const claims = { sub: 'alice', exp: Math.floor(Date.now() / 1000) + 3600 };
    const parts = [{ alg: 'none' }, claims].map((part) =>
      Buffer.from(JSON.stringify(part)).toString('base64url'),
    );
    response.writeHead(200, { 'content-type': 'application/json', connection: 'close' });
    response.end(JSON.stringify({ access_token: `${parts.join('.')}.` }));
  });
  await once(issuer.listen(0, '127.0.0.1').unref(), 'listening');
  const log = await open({
    brokers: [broker.addresses.SECURE],
    kafka: {
      'security.protocol': 'sasl_ssl',
      'ssl.ca.pem': certificate,
      'sasl.mechanism': 'OAUTHBEARER',
      'sasl.oauthbearer.method': 'oidc',
      'sasl.oauthbearer.client.id': 'alice',
      'sasl.oauthbearer.client.secret': PASSWORD,
      'sasl.oauthbearer.token.endpoint.url': `http://127.0.0.1:${issuer.address().port}/token`,
    },
  });
  const topic = await newTopic(log);
  const member = await joined(log, { electionTopic: topic });
  member.send(topic, batchOf(['a']));
  await member.commit([{ topic, partition: 0, offset: 1, metadata: '' }]);
  expect(await valuesOf(log, topic)).toEqual(['a']);
  await log.close();
  await once(issuer.close(), 'close');
});

test('with the broker down, calls end or wait as told, and the thread pool stays free', async () => {
  const warnings = [];
  const consumer = { 'session.timeout.ms': 120_000 };
  const patient = await open({
    requestTimeoutMs: 110_000,
    consumer,
    logger: { warn: (line) => warnings.push(line) },
  });
  const hasty = await open({ requestTimeoutMs: 2000 });
  const closing = await open({ requestTimeoutMs: 110_000, transactionTimeoutMs: 110_000 });
  const topic = await newTopic(patient, 2);
  const offset = { topic, partition: 0, offset: 0, metadata: 'outage' };
  const member = await joined(patient, { electionTopic: topic });
  const hastyMember = await joined(hasty, { electionTopic: topic });
  const closingMember = await joined(closing, {
    electionTopic: topic,
    transactionalId: uniqueName(),
  });
  const partition = (await patient.openReader()).open(offset, () => undefined);
  (await closing.openReader()).open(offset, () => undefined);
  await broker.stop();

  const codeOf = (promise) => promise.catch(({ code }) => code);
  const lookups = (log) => [
    log.describeTopics([topic]),
    log.offsetRanges([offset]),
    log.committed([offset]),
    log.append(topic, batchOf(['appended'], 1)),
  ];
  for (const each of [member, hastyMember, closingMember]) each.send(topic, batchOf(['sent']));
  let anyResumed = false;
  const resumed = Promise.all([member.commit([offset]), ...lookups(patient), ...lookups(patient)]);
  resumed.then(() => (anyResumed = true)).catch(() => undefined);
  const closed = Promise.all([closingMember.commit([offset]), ...lookups(closing)].map(codeOf));
  const expired = Promise.all([hastyMember.commit([offset]), ...lookups(hasty)].map(codeOf));

  // With the pool's four threads taken, these reads would have to wait for the broker.
  for (let round = 0; round < 5; round++) {
    await Promise.all([sleep(50), fs.promises.readFile(__filename)]);
  }
  expect(await expired).toEqual(['COMMIT_REFUSED', ...Array(4).fill('BROKERS_UNREACHABLE')]);
  await expect(open({ connectTimeoutMs: 300 })).rejects.toThrow(/127\.0\.0\.1.*refused/);
  await Promise.all([closing.close(), hasty.close()]);
  expect(await closed).toEqual(Array(5).fill('CLOSED'));
  expect(anyResumed).toBe(false);
  expect(warnings.length).toBeGreaterThan(0);
  expect(warnings.length).toBeLessThan(10);

  await broker.restart();
  await resumed;
  expect(await patient.committed([offset])).toEqual([offset]);
  let records = [];
  while (records.length === 0) records = unpack((await nextOf(partition)).batch);
  expect(records.map(({ value }) => String(value))).toEqual(['sent']);
});
