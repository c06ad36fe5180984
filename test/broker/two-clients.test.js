// Which client an app runs on when both are installed, and both are loaded.
const { brokers, run, temporaryDirectory, uniqueName } = require('../support');
const { logOpener } = require('./kafka-log');

const NODE_RDKAFKA = 'node-rdkafka';
const CONFLUENT = '@confluentinc/kafka-javascript';
const versionOf = (name) => require(name).librdkafkaVersion;
const open = logOpener(brokers);

async function runChild(script, env = { NODE_OPTIONS: '' }) {
  const options = {
    applicationId: uniqueName(),
    brokers: brokers(),
    stateDir: temporaryDirectory(),
  };
  const child = [
    require.resolve('./two-clients-child.mjs'),
    JSON.stringify({ options, ...script }),
  ];
  const { status, stdout, stderr } = await run(process.execPath, child, { env });
  expect({ status, stderr }).toEqual({ status: 0, stderr: '' });
  return JSON.parse(stdout);
}

const ranOn = (name, count) => ({ versions: [versionOf(name)], count });

test('the clients can be told apart by their librdkafka', () => {
  expect(versionOf(CONFLUENT)).not.toBe(versionOf(NODE_RDKAFKA));
});

test("the tests' switch reaches this process and its children", async () => {
  const lines = [];
  await open({ kafka: { debug: 'generic' }, logger: { info: (line) => lines.push(line) } });
  expect(lines.join('\n')).toContain(`librdkafka v${versionOf(CONFLUENT)}`);
  expect(await runChild({ apps: [null] }, {})).toEqual([ranOn(CONFLUENT, 1)]);
});

test('with no option, node-rdkafka is preferred', async () => {
  expect(await runChild({ apps: [null] })).toEqual([ranOn(NODE_RDKAFKA, 1)]);
});

describe.each([
  [CONFLUENT, NODE_RDKAFKA],
  [NODE_RDKAFKA, CONFLUENT],
])('given %s, beside a consumer of %s', (given, other) => {
  test('later apps keep to it, and are refused the other', async () => {
    expect(await runChild({ beside: other, apps: [given, other, null] })).toEqual([
      ranOn(given, 1),
      { code: 'INVALID_OPTION', message: expect.stringContaining('options.kafkaClient is not') },
      ranOn(given, 2),
    ]);
  });

  test('the addon itself refuses the other, to a second copy of the library', async () => {
    expect(await runChild({ beside: other, apps: [given, other, given], reloads: true })).toEqual([
      ranOn(given, 1),
      {
        code: 'KAFKA_CLIENT_MISSING',
        message: expect.stringContaining('another copy of librdkafka'),
      },
      ranOn(given, 2),
    ]);
  });
});
