// One chaos run: bursts of faults, with a wait after each until the output has caught up.
'use strict';
const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');
const { setTimeout: sleep } = require('node:timers/promises');
const { openKafkaLog } = require('../../../dist/log/kafka');
const { logOptions } = require('../../broker/kafka-log');
const { eventually, seededRandom } = require('../../support');
const { Cluster } = require('./cluster');
const { corrupt } = require('./damage');
const { Model } = require('./model');
const { SLOTS, planBursts } = require('./schedule');
const { Slot } = require('./slot');
const { OUTPUTS, PARTITIONS, SIDES, TABLES } = require('./topology');
const { Traffic } = require('./traffic');

const SESSION_TIMEOUT_MS = 2000;
const TRANSACTION_TIMEOUT_MS = 3000;
/** Waiting this long without any progress fails the run. */
const STALL_MS = 120_000;

const APP_OPTIONS = {
  applicationId: 'chaos',
  standbyReplicas: 1,
  commitIntervalMs: 100,
  // A restarting broker can keep one lane from the producer for longer than the others.
  partitionIdleMs: 120_000,
  flushIntervalMs: 1500,
  stateCleanupDelayMs: 10_000,
  transactionTimeoutMs: TRANSACTION_TIMEOUT_MS,
  // An instance may start while the broker is down.
  connectTimeoutMs: STALL_MS,
  consumer: { 'session.timeout.ms': SESSION_TIMEOUT_MS, 'heartbeat.interval.ms': 200 },
  // Small segments, so that restores meet compacted changelogs. A limit in time would not do:
  // brokers compare it with the records' timestamps, and some of ours run fast.
  internalTopics: { config: { 'segment.bytes': 2 ** 20 } },
};

const count = (counts, name) => counts.set(name, (counts.get(name) ?? 0) + 1);
const list = (counts) => [...counts].map(([name, times]) => `${name} ${times}`).join(', ');

class Run {
  /** Infinity while one is down. */
  brokerUpSince = 0;
  #directory = fs.mkdtempSync(path.join(os.tmpdir(), 'streambed-chaos-'));
  #logFile = path.join(this.#directory, 'events.log');
  #startedAt = performance.now();
  #faults = new Map();
  #accepted = new Map();
  #figures = { faults: 0, onInstance: 0, onProcessing: 0, harmed: 0, bursts: 0, slowestMs: 0 };
  #failure;
  #slots = [];
  #cluster = new Cluster();
  #brokerWork = Promise.resolve();
  #traffic;
  #model;

  constructor(settings, say) {
    Object.assign(this, { settings, say });
  }

  log(who, text) {
    fs.appendFileSync(this.#logFile, `${this.#seconds().toFixed(2)} ${who}: ${text}\n`);
  }

  accept(cause) {
    count(this.#accepted, cause);
  }

  fail(reason) {
    if (this.#failure === undefined) this.log('FAILED', reason);
    this.#failure ??= reason;
  }

  async perform() {
    const { faults, guarantee, seed, isCluster } = this.settings;
    const exactlyOnce = guarantee === 'exactly-once';
    const random = seededRandom(seed);
    // Only a transaction fences a zombie.
    const bursts = planBursts(faults, random, { pauses: exactlyOnce, isCluster });
    this.#model = new Model(exactlyOnce, (reason) => this.fail(reason));
    const killAll = () => Promise.all(this.#slots.map((slot) => slot.kill()));
    // A paused process would not notice that this one has gone.
    process.on('exit', killAll);
    try {
      await this.#setUp(random);
      for (const burst of bursts) await this.#endure(burst);
      await this.#verify();
    } catch (error) {
      this.fail(error.message);
    }
    await killAll();
    process.off('exit', killAll);
    await this.#brokerWork;
    await this.#traffic?.close();
    const passed = this.#failure === undefined;
    await this.#cluster.destroy({ keepIn: passed ? undefined : this.#directory });
    if (passed) fs.rmSync(this.#directory, { recursive: true });
    return { passed, summary: this.#summary() };
  }

  async #setUp(random) {
    const { guarantee, brokenCommit } = this.settings;
    await this.#cluster.start(this.settings.isCluster);
    const brokers = this.#cluster.addresses;
    const log = await openKafkaLog(logOptions(brokers));
    const topics = [...SIDES, ...OUTPUTS, ...TABLES, 'timed'].map((name) => ({
      name,
      partitions: PARTITIONS,
      config: TABLES.includes(name) ? { 'cleanup.policy': 'compact' } : {},
    }));
    await log.createTopics(topics).finally(() => log.close());
    this.#slots = Array.from({ length: SLOTS }, (_, index) => {
      const name = `instance-${index}`;
      const stateDir = path.join(this.#directory, name);
      const options = { ...APP_OPTIONS, brokers, guarantee, stateDir };
      return new Slot(name, { options, brokenCommit }, this);
    });
    for (const slot of this.#slots) slot.start();
    this.#traffic = new Traffic(brokers.join(), this.#model, random, this);
    await this.#traffic.start();
    await this.#until('the start', () => this.#slots.every((slot) => slot.isProcessing));
  }

  async #endure(burst) {
    const figures = this.#figures;
    for (const { kind, slot: index, gapMs, seed } of burst) {
      await sleep(gapMs);
      const slot = this.#slots[index];
      this.log(`FAULT ${++figures.faults}`, `${kind} ${slot?.name ?? ''}`);
      count(this.#faults, kind);
      if (slot && kind !== 'join') figures.onInstance++;
      if (slot?.isProcessing && kind !== 'join') figures.onProcessing++;
      await this.#inflict(kind, slot, seededRandom(seed));
      if (figures.faults % 20 === 0) this.say(`${figures.faults} faults`);
    }
    await this.#brokerWork;
    const endedAt = performance.now();
    await this.#until(`progress after fault ${figures.faults}`, this.#model.outputCheck());
    figures.bursts++;
    figures.slowestMs = Math.max(figures.slowestMs, performance.now() - endedAt);
  }

  async #inflict(kind, slot, random) {
    switch (kind) {
      case 'broker kill':
      case 'broker restart':
        this.#brokerWork = this.#brokerWork
          .then(() => this.#restartBroker(random, { cleanly: kind === 'broker restart' }))
          .catch((error) => this.fail(error.message));
        return;
      case 'pause':
        // Some wake within their transaction's timeout, and some after it.
        return slot.pause(SESSION_TIMEOUT_MS + 300 + random.int(TRANSACTION_TIMEOUT_MS));
      case 'leave':
        return slot.leave();
      case 'join':
        await this.#until(`${slot.name} to leave`, () => !slot.isUp);
        return slot.start();
    }
    await slot.kill();
    if (kind === 'delete') fs.rmSync(slot.directory, { recursive: true, force: true });
    for (const harm of kind === 'corrupt' ? corrupt(slot.directory, random) : []) {
      this.log(slot.name, harm);
      this.#figures.harmed++;
    }
    slot.start();
  }

  async #restartBroker(random, { cleanly }) {
    const broker = random.pick(this.#cluster.brokers);
    this.brokerUpSince = Infinity;
    this.log('broker', `${broker.address} ${cleanly ? 'stops' : 'is killed'}`);
    if (!cleanly) await broker.kill();
    await broker.restart();
    this.brokerUpSince = performance.now();
    this.log('broker', 'ready');
    this.#traffic.renewReader();
  }

  async #verify() {
    const [model, slots] = [this.#model, this.#slots];
    const checkStores = async () => {
      const live = slots.filter((slot) => slot.isUp && !slot.askedToLeave);
      model.checkStores(await Promise.all(live.map((slot) => slot.contents())));
    };
    const closeAll = () => {
      for (const slot of slots) if (!slot.askedToLeave) slot.leave();
      return this.#until('every instance to leave', () => !slots.some((slot) => slot.isUp));
    };
    this.#traffic.endInput();
    await this.#until('the last outputs', model.outputCheck());
    await this.#until('the right final stores', checkStores);
    await closeAll();
    fs.rmSync(slots[0].directory, { recursive: true, force: true });
    slots[0].start();
    await this.#until('the right stores from the changelogs alone', checkStores);
    await closeAll();
    this.#traffic.markEnds();
    await this.#until('the ends of the outputs', () => this.#traffic.hasReadToEnds);
  }

  /**
   * Waits until `check` neither throws nor returns false, for as long as what it lacks changes: on
   * a busy machine a backlog takes long. Throws as soon as the run has failed.
   */
  async #until(what, check) {
    const patience = { timeoutMs: STALL_MS / 2, intervalMs: 50 };
    for (let before; this.#failure === undefined;) {
      const error = await eventually(() => this.#failure ?? check(), patience).then(
        () => undefined,
        (failure) => failure,
      );
      if (!error) break;
      if (error.message === before) this.fail(`waited in vain for ${what}: ${error.message}`);
      before = error.message;
    }
    if (this.#failure !== undefined) throw new Error(this.#failure);
  }

  #seconds() {
    return (performance.now() - this.#startedAt) / 1000;
  }

  #summary() {
    const { guarantee, seed, isCluster, brokenCommit } = this.settings;
    const { faults, onInstance, onProcessing, harmed, bursts, slowestMs } = this.#figures;
    const order = brokenCommit ? ', broken commit order' : '';
    const size = isCluster ? ', on a cluster' : '';
    return [
      `${guarantee}, seed ${seed}${size}${order}: ${faults} faults in ${this.#seconds().toFixed(0)} s`,
      `  faults: ${list(this.#faults)}; ${harmed} files harmed`,
      `  ${onProcessing} of the ${onInstance} faults on an instance hit one that was processing`,
      `  the output caught up after ${bursts} bursts, within ${(slowestMs / 1000).toFixed(1)} s`,
      `  ${this.#model.inputs} inputs, ${this.#model.repeats} repeated effects`,
      `  accepted exits: ${list(this.#accepted) || 'none'}`,
      this.#failure === undefined
        ? '  PASSED'
        : `  FAILED: ${this.#failure}\n  The logs, the state and the broker's data are in ${this.#directory}`,
    ].join('\n');
  }
}

/** Takes `{ faults, seed, guarantee, isCluster, brokenCommit }`, and gives `{ passed, summary }`. */
function runChaos(settings, say = () => undefined) {
  return new Run(settings, say).perform();
}

module.exports = { runChaos };
