// Several instances of one application on a cluster in memory, and ways to talk to their servers.
'use strict';
const { once } = require('node:events');
const http = require('node:http');
const { KafkaStreams, Serdes, StreamsBuilder } = require('streambed');
const { eventually, temporaryDirectory } = require('../../support');
const { MemoryCluster } = require('../../support/memory-log');

const text = { key: Serdes.string, value: Serdes.string };
const TOKEN = 'a-token-for-the-tests';

/** Starts apps and servers, and closes them after each test. */
class Fleet {
  cluster;
  #cleanups = [];

  constructor() {
    beforeEach(() => {
      this.cluster = new MemoryCluster();
    });
    afterEach(() => Promise.all(this.#cleanups.splice(0).map((cleanup) => cleanup())));
  }

  /** An app with `log`, `said` (all that it logged) and `hold`, which stops the steps that it accepts. */
  create({
    define = (builder) => builder.table('in', { ...text, store: 'rows' }),
    ...options
  } = {}) {
    const builder = new StreamsBuilder();
    define(builder);
    const said = [];
    const holds = new Set();
    const intercept = async (step, proceed) => {
      for (const hold of holds) if (hold.accepts(step)) await hold.meet();
      return proceed();
    };
    const app = new KafkaStreams(
      builder.build(),
      {
        applicationId: 'app',
        stateDir: temporaryDirectory(),
        commitIntervalMs: 10,
        topics: { in: { partitions: 4, config: { 'cleanup.policy': 'compact' } } },
        queries: { port: 0 },
        logger: { info: (line) => said.push(line), warn: (line) => said.push(line) },
        ...options,
      },
      async (config) => (app.log = this.cluster.connect({ ...config, intercept })),
    );
    app.said = said;
    app.hold = (accepts) => {
      const hold = { accepts, met: false };
      const released = new Promise((resolve) => (hold.release = resolve));
      hold.meet = () => ((hold.met = true), released);
      holds.add(hold);
      return hold;
    };
    this.#cleanups.push(() => {
      for (const hold of holds) hold.release();
      return app.close();
    });
    return app;
  }

  /** Starts one app for each set of options, and waits until they agree on their shares. */
  async start(...optionSets) {
    const apps = optionSets.map((options) => this.create(options));
    for (const app of apps) await app.start();
    await settled(apps);
    return apps;
  }

  /** A server on loopback, and its URL. */
  async serve(handler) {
    const server = http.createServer(handler).listen(0, '127.0.0.1');
    this.#cleanups.push(() => server.close().closeAllConnections());
    await once(server, 'listening');
    return { server, url: `http://127.0.0.1:${server.address().port}` };
  }

  /** An app whose handler is mounted under a prefix, behind `app.front(request, response, next)`. */
  async mounted({ queries, ...options } = {}) {
    const { url } = await this.serve((request, response) =>
      app.front(request, response, () => handler(request, response)),
    );
    const address = `${url}/internal/streambed`;
    const app = this.create({ ...options, queries: { address, token: TOKEN, ...queries } });
    const handler = app.queryHandler();
    app.front = (_request, _response, next) => next();
    await app.start();
    return app;
  }
}

function localPartitions(app, store = 'rows') {
  return app
    .metadataForStore(store)
    .flatMap(({ partition, active }) => (active?.isLocal ? [partition] : []));
}

/** Every partition runs somewhere, and the shares are even. */
function settled(apps, store = 'rows') {
  return eventually(() => {
    const shares = apps.map((app) => localPartitions(app, store).length);
    expect(apps.map((app) => app.state)).toEqual(apps.map(() => 'running'));
    expect(Math.max(...shares) - Math.min(...shares)).toBeLessThanOrEqual(1);
    const total = shares.reduce((sum, share) => sum + share);
    expect(total).toBe(apps[0].metadataForStore(store).length);
  });
}

function addressOf(app) {
  return app.metadataForStore('rows').find(({ active }) => active?.isLocal).active.address;
}

/** `count` sorted rows. */
function someRows(count) {
  return Array.from({ length: count }, (_, at) => [`k${String(at).padStart(5, '0')}`, `v${at}`]);
}

async function fill(apps, rows, options) {
  const input = apps[0].input('in', text);
  await Promise.all(rows.map(([key, value]) => input.send(key, value, options)));
  await Promise.all(apps.map((app) => app.drain()));
}

/** A row of `rows` that `app` owns. */
function rowOn(app, rows) {
  return rows.find(([key]) => app.metadataForKey('rows', key).active?.isLocal);
}

async function collect(entries) {
  const all = [];
  for await (const entry of entries) all.push(entry);
  return all;
}

function failure(code, ...parts) {
  const message = expect.stringMatching(new RegExp(parts.join('.*'), 's'));
  return expect.objectContaining({ code, message });
}

module.exports = {
  Fleet,
  TOKEN,
  addressOf,
  collect,
  failure,
  fill,
  localPartitions,
  rowOn,
  settled,
  someRows,
  text,
};
