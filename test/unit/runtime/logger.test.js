const pino = require('pino');
const { KafkaStreams, StreamsBuilder } = require('streambed');
const { temporaryDirectory } = require('../../support');
const { text } = require('./instances');

test('pino is a logger, and gets each message as text at its level', async () => {
  const lines = [];
  const builder = new StreamsBuilder();
  builder.table('in', { ...text, store: 'rows', reuseSourceTopic: true });
  const app = new KafkaStreams(builder.build(), {
    applicationId: 'app',
    stateDir: `${temporaryDirectory()}/100%s`,
    topics: { in: { config: { 'cleanup.policy': 'delete' } } },
    logger: pino({}, { write: (line) => lines.push(JSON.parse(line)) }),
  });
  await app.start();
  await app.close();
  expect(lines).toMatchObject([
    { level: pino.levels.values.info, msg: expect.stringMatching(/embedded log in .*100%s/) },
    { level: pino.levels.values.warn, msg: expect.stringContaining('not compacted') },
  ]);
});
