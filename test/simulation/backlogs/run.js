// Runs a pipeline on several instances over the in-memory cluster, with live input or on a backlog.
const fs = require('node:fs');
const { temporaryDirectory } = require('../../support');
const { MemoryCluster } = require('../../support/memory-log');
const { pack } = require('../../support/records');
const { SimulatedClock } = require('../../support/simulated-clock');
const { Instance } = require('../instance');
const { Ownership } = require('../ownership');
const { comparable } = require('./pipeline');

const CRASHES = 3;
/** This is longer than `partitionIdleMs`, so a partition that is merely unread would look quiet. */
const STALL_MS = 150;

function longOf(number) {
  const bytes = Buffer.alloc(8);
  bytes.writeBigInt64BE(BigInt(number));
  return bytes;
}

/** It has what an Instance needs of its simulation. */
class Run {
  errors = [];
  warnings = [];
  #instances = [];
  #everyInstance = [];
  #timers = [];
  #holdBack = () => undefined;

  constructor(pipeline, random, hasThreads) {
    this.pipeline = pipeline;
    this.hasThreads = hasThreads;
    this.timing = random;
    this.clock = new SimulatedClock(random.int(2 ** 32));
    const topology = pipeline.build(this.clock);
    this.topologyOf = () => topology;
    this.options = {
      applicationId: 'sim',
      commitIntervalMs: random.pick([2, 10, 30]),
      partitionIdleMs: 50,
      standbyReplicas: random.int(2),
      errorHandlers: { late: 'fail' },
    };
    this.cluster = new MemoryCluster({
      clock: this.clock,
      random,
      maxFetchRecords: random.pick([3, 50]),
      sessionTimeoutMs: Infinity,
      transactionTimeoutMs: Infinity,
    });
    const fail = (problem) => this.errors.push(new Error(problem));
    this.ownership = new Ownership(this.cluster.group('sim'), fail);
    for (const name of pipeline.topics)
      this.cluster.createTopic({ name, partitions: pipeline.partitions });
    this.feeder = this.cluster.connect({ applicationId: 'feeder' });
  }

  later(action) {
    this.#timers.push(this.clock.sleep(this.timing.int(2 * STALL_MS)).then(action));
  }

  /** Each record is sent in its turn to apps that are running, with pauses that make partitions idle. */
  live() {
    return this.#results(async () => {
      await this.#start();
      const { records, stages } = this.pipeline;
      for (const record of records) {
        await this.#append(record.topic, [record]);
        if (stages.some(({ source, needsHeadStart }) => needsHeadStart && source === record.topic))
          await this.clock.until(() => this.errors.length > 0 || this.#isCommitted(record));
        await this.clock.sleep(this.timing.int(60) === 0 ? STALL_MS : this.timing.int(3));
      }
    });
  }

  /** All input is there before the start. Some partitions are read far slower, and instances die. */
  backlog() {
    const { pipeline, timing } = this;
    const stalls = new Map();
    this.#holdBack = ({ topic, partition }) => {
      const name = `${topic}/${partition}`;
      if (!stalls.has(name)) stalls.set(name, timing.int(4) === 0 ? 3 : 0);
      const left = stalls.get(name);
      if (left === 0 || topic.endsWith('-changelog') || timing.int(2) === 0) return undefined;
      stalls.set(name, left - 1);
      return this.clock.sleep(STALL_MS);
    };
    return this.#results(async () => {
      for (const name of pipeline.sources) {
        const records = pipeline.records.filter(({ topic }) => topic === name);
        await this.#append(name, records);
      }
      await this.#start();
      for (let left = CRASHES; left > 0; left--) await this.#crashOne();
    });
  }

  async #start() {
    const count = 1 + this.timing.int(3);
    for (let place = 0; place < count; place++) this.#add(temporaryDirectory(), place);
    await Promise.race(this.#instances.map(({ started }) => started));
  }

  #add(stateDir, place) {
    const instance = new Instance(this, stateDir);
    const { log } = instance;
    const { intercept } = log;
    log.intercept = async (step, proceed) => {
      if (step.name === 'fetch') await this.#holdBack(step.args[0]);
      return intercept(step, proceed);
    };
    this.#everyInstance.push((this.#instances[place] = instance));
  }

  /** It dies at a step of one of its next commits, or after a while if it has none to make. */
  async #crashOne() {
    const { timing } = this;
    const place = timing.int(this.#instances.length);
    const instance = this.#instances[place];
    const crash = () => {
      const image = instance.crash();
      this.#add(timing.int(3) === 0 ? temporaryDirectory() : image, place);
    };
    instance.trap = {
      at: timing.pick(['deliver', 'commitOffsets', 'commitTransaction']),
      skip: timing.int(6),
      spring: async (proceed) => {
        if (timing.int(2) === 0) await proceed();
        crash();
        return proceed();
      },
    };
    const untilMs = this.clock.wallMs() + 3 * STALL_MS;
    await this.clock.until(() => instance.doomed || this.clock.wallMs() > untilMs);
    if (!instance.doomed) crash();
  }

  #results(play) {
    return this.clock.run(() => this.#playOut(play));
  }

  async #playOut(play) {
    try {
      await play();
      await Promise.all([...this.#timers, ...this.#instances.map(({ started }) => started)]);
      await this.#instances[0].app.drain().catch((error) => this.errors.push(error));
    } finally {
      await Promise.all(this.#everyInstance.map((instance) => instance.close()));
      for (const { stateDir } of this.#everyInstance)
        fs.rmSync(stateDir, { recursive: true, force: true });
    }
    if (this.errors.length > 0) throw this.errors[0];
    return comparable(
      this.cluster.records('out').map(({ key, value, timestamp }) => ({
        key: String(key),
        value: Number(value.readBigInt64BE()),
        timestamp,
      })),
    );
  }

  #isCommitted({ topic, partition }) {
    const { offset } = this.cluster.group('sim').offsets.get(`${topic}/${partition}`) ?? {};
    return offset === this.cluster.partition({ topic, partition }).end;
  }

  #append(topic, records) {
    const encoded = records.map((record) => ({ ...record, value: longOf(record.value) }));
    return this.feeder.append(topic, pack(encoded));
  }
}

module.exports = { Run };
