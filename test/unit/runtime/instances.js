// Apps that share one in-memory cluster, closed after each test.
const { KafkaStreams, Serdes } = require('streambed');
const { temporaryDirectory } = require('../../support');
const { MemoryCluster } = require('../../support/memory-log');

const text = { key: Serdes.string, value: Serdes.string };
const apps = [];
afterEach(() => Promise.allSettled(apps.splice(0).map((app) => app.close())));

/** `create(topology, options)` gives an app that also has `log`, `warnings` and `restores`. */
function cluster() {
  const memory = new MemoryCluster();
  const create = (topology, { intercept, ...options } = {}) => {
    const warnings = [];
    const settings = {
      applicationId: 'app',
      stateDir: temporaryDirectory(),
      commitIntervalMs: 10,
      logger: { info: () => undefined, warn: (message) => warnings.push(message) },
      ...options,
    };
    const app = new KafkaStreams(
      topology,
      settings,
      async (config) => (app.log = memory.connect({ ...config, intercept })),
    );
    Object.assign(app, { warnings, restores: [], stateDir: settings.stateDir });
    app.on('restore', (progress) => app.restores.push(progress));
    apps.push(app);
    return app;
  };
  const start = async (topology, options) => {
    const app = create(topology, options);
    await app.start();
    return app;
  };
  return { memory, create, start };
}

async function sendAll(app, topic, records, serdes = text) {
  await Promise.all(records.map(([key, value]) => app.input(topic, serdes).send(key, value)));
}

async function readAll(app, topic, serdes = text) {
  const records = [];
  for await (const record of app.output(topic, serdes, { follow: false })) records.push(record);
  return records;
}

module.exports = { cluster, readAll, sendAll, text };
