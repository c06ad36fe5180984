// One application on one log, with all that a test starts for it and must end again.
const { spawn } = require('node:child_process');
const { once } = require('node:events');
const path = require('node:path');
const readline = require('node:readline');
const { KafkaStreams } = require('streambed');
const { openLog } = require('../../dist/app/resources');
const { resolveOptions } = require('../../dist/runtime/config/options');
const { brokers, eventually, temporaryDirectory, uniqueName } = require('.');
const { MemoryCluster } = require('./memory-log');
const { pack, readToEnd } = require('./records');
const { loggerOf, tampered } = require('./tampering');

const ignore = () => undefined;
/** Some tests start a dozen processes, which takes minutes on a machine with no core to spare. */
const HANG_MS = 600_000;
const GUARANTEES = ['at-least-once', 'exactly-once'];

/** test/unit/runtime/child-app.js in a process of its own. */
class Child {
  /** Each line that it printed, parsed. */
  events = [];
  #ended = false;

  constructor(script) {
    this.process = spawn(
      process.execPath,
      [require.resolve('../unit/runtime/child-app'), JSON.stringify(script)],
      { stdio: ['ignore', 'pipe', 'inherit'] },
    );
    readline
      .createInterface(this.process.stdout)
      .on('line', (line) => this.events.push(JSON.parse(line)));
    /** Resolves with its exit status, or with the name of the signal that ended it. */
    this.exited = once(this.process, 'close').then(([status, signal]) => {
      this.#ended = true;
      return status ?? signal;
    });
  }

  told(type) {
    return this.events.filter((event) => event.type === type);
  }

  /** Waits for an event of that type, or until the function returns true. */
  async until(wanted) {
    const check = typeof wanted === 'string' ? () => this.told(wanted).length > 0 : wanted;
    await eventually(() => this.#ended || check(), { intervalMs: 5 });
    if (!check()) throw new Error(`The child ended early: ${JSON.stringify(this.events.at(-1))}`);
  }

  kill(signal = 'SIGKILL') {
    this.process.kill(signal);
    return this.exited;
  }
}

class Rig {
  id = uniqueName('app');
  stateDir = temporaryDirectory();
  #endings = [];
  #log;

  /** With neither `brokers` nor `cluster`, it uses the embedded log. */
  constructor({ cluster, ...defaults }) {
    this.cluster = cluster;
    this.defaults = defaults;
  }

  topic(name) {
    return `${this.id}-${name}`;
  }

  changelog(store) {
    return this.topic(`${store}-changelog`);
  }

  /** What the app keeps on disk, apart from the embedded log. */
  path(...parts) {
    return path.join(this.stateDir, this.id, ...parts);
  }

  options(options) {
    const { id: applicationId, stateDir } = this;
    return { applicationId, stateDir, commitIntervalMs: 50, ...this.defaults, ...options };
  }

  /** The app gathers its `warnings`, `restores` and `errors`. See tampering.js for `hooks`. */
  app(topology, { hooks = {}, clock, ...options } = {}) {
    const seen = { warnings: [], restores: [], errors: [] };
    const logger = loggerOf((message) => seen.warnings.push(message));
    const open = async (config) => tampered(await this.#connect(config), hooks);
    const app = new KafkaStreams(topology, this.options({ logger, ...options }), open, clock);
    app.on('restore', (progress) => seen.restores.push(progress));
    app.on('error', (error) => seen.errors.push(error));
    this.#endings.push(() => app.close().catch(ignore));
    return Object.assign(app, seen);
  }

  async start(topology, options) {
    const app = this.app(topology, options);
    await app.start();
    return app;
  }

  /** Starts, drains and closes an app, which also has the `rows` that `stores` then held. */
  async run(topology, { stores = [], ...options } = {}) {
    const app = await this.start(topology, options);
    await app.drain();
    app.rows = Object.fromEntries(stores.map((name) => [name, rowsOf(app, name)]));
    await app.close();
    return app;
  }

  /** Resolves with the error that stops the app, be it before or after it has started. */
  async failureOf(topology, options) {
    const app = this.app(topology, options);
    await app.start().catch((error) => app.errors.push(error));
    await eventually(() => app.errors.length > 0);
    expect(app.state).toBe('failed');
    expect(app.errors).toHaveLength(1);
    return app.errors[0];
  }

  async spawn({ options, ...script }) {
    // One process at a time can have the embedded log.
    if (!this.defaults.brokers) await this.#closeLog();
    const child = new Child({ ...script, options: this.options(options) });
    this.#endings.push(() => child.kill());
    return child;
  }

  /** The test's own connection. */
  log() {
    const logger = loggerOf(ignore);
    return (this.#log ??= this.#connect(resolveOptions(this.options({ logger }))));
  }

  /** Takes `{ shortName: { partitions, config } }`. */
  async createTopics(topics) {
    const specs = Object.entries(topics).map(([name, { partitions = 1, config = {} }]) => ({
      name: this.topic(name),
      partitions,
      config,
    }));
    await (await this.log()).createTopics(specs);
  }

  async append(name, records) {
    await (await this.log()).append(this.topic(name), pack(records));
  }

  async read(name, partition = 0) {
    const [log, at] = [await this.log(), { topic: this.topic(name), partition }];
    const [{ start }] = await log.offsetRanges([at]);
    return (await readToEnd(log, { ...at, offset: start })).records;
  }

  async range(name, partition = 0) {
    return (await (await this.log()).offsetRanges([{ topic: this.topic(name), partition }]))[0];
  }

  /** 0 if the group has committed nothing. */
  async committed(name, partition = 0) {
    const [found] = await (await this.log()).committed([{ topic: this.topic(name), partition }]);
    return found?.offset ?? 0;
  }

  async deleteRecordsBefore(name, offset) {
    const log = await this.log();
    await log.deleteRecordsBefore([{ topic: this.topic(name), partition: 0, offset }]);
  }

  atEnd(ending) {
    this.#endings.push(ending);
  }

  async end() {
    await Promise.all(this.#endings.map((ending) => ending()));
    await this.#closeLog();
  }

  async #connect(config) {
    return this.cluster?.connect(config) ?? openLog(config);
  }

  async #closeLog() {
    const log = await this.#log?.catch(ignore);
    this.#log = undefined;
    await log?.close();
  }
}

function rowsOf(app, store) {
  return Object.fromEntries(app.store(store).all());
}

/** Makes a `test` whose body gets a rig. */
function testWith(define, settings) {
  return (name, body) =>
    define(
      name,
      async () => {
        const rig = new Rig(settings());
        try {
          await body(rig);
        } finally {
          await rig.end();
        }
      },
      HANG_MS,
    );
}

const kafkaSettings = () => ({ brokers: brokers(), connectTimeoutMs: 60_000 });

module.exports = {
  GUARANTEES,
  HANG_MS,
  Rig,
  rowsOf,
  testOnEmbeddedLog: testWith(test, () => ({})),
  testInMemory: testWith(test, () => ({ cluster: new MemoryCluster() })),
  /** These mostly wait for the broker, so several run at once. */
  testOnKafka: testWith(test.concurrent, kafkaSettings),
};
