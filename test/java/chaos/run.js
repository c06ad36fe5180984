// One chaos run: bursts of faults, with a wait after each until the output has caught up.
'use strict';
const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');
const { setTimeout: sleep } = require('node:timers/promises');
const { openKafkaLog } = require('../../../dist/log/kafka');
const { logOptions } = require('../../broker/kafka-log');
const { eventually, seededRandom } = require('../../support');
const { PAYMENT_TOPICS, Payments } = require('../../support/deploys/payments');
const { Release } = require('../../support/deploys/releases');
const { Cluster } = require('./cluster');
const { corrupt } = require('./damage');
const { Evidence } = require('./evidence');
const { Fleet } = require('./fleet');
const { Model } = require('./model');
const { planBursts } = require('./schedule');
const { OUTPUTS, PARTITIONS, SIDES, TABLES } = require('./topology');
const { START_MS, Traffic } = require('./traffic');

const SESSION_TIMEOUT_MS = 2000;
/** With a shorter one, slow commits on a busy machine shrink the transactions to a few records. */
const TRANSACTION_TIMEOUT_MS = 10_000;
/** Waiting this long without any progress fails the run. */
const STALL_MS = 120_000;
/** How long and how often a fault waits for a leader to be in the middle of a move. */
const TRAP_MS = 3000;
const TRAP_ATTEMPTS = 3;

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

/** A few of these outlast the transaction's timeout too. */
const outlastingSession = (random) =>
  300 + random.int(3000) + (random.int(10) === 0 ? TRANSACTION_TIMEOUT_MS : SESSION_TIMEOUT_MS);

class Run {
  /** Infinity while one is down. */
  brokerUpSince = 0;
  #directory = fs.mkdtempSync(path.join(os.tmpdir(), 'streambed-chaos-'));
  #logFile = path.join(this.#directory, 'events.log');
  #startedAt = performance.now();
  #faults = new Map();
  #leaderFaults = new Map();
  #accepted = new Map();
  #figures = {
    faults: 0,
    onInstance: 0,
    onProcessing: 0,
    harmed: 0,
    bursts: 0,
    slowestMs: 0,
  };
  #failure;
  #fleet;
  #evidence;
  #cluster = new Cluster();
  #brokerWork = Promise.resolve();
  #deploying = Promise.resolve();
  #leaderWork = Promise.resolve();
  #leaving;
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
    const fail = (reason) => this.fail(reason);
    const payments = new Payments({
      partitions: PARTITIONS,
      startMs: START_MS,
      exactlyOnce,
      random,
      fail,
    });
    this.#model = new Model(exactlyOnce, payments, fail);
    this.#fleet = new Fleet(this, Release.first(random), seededRandom(random.int(2 ** 32)));
    this.#evidence = new Evidence(path.join(this.#directory, 'evidence.log'), {
      fail,
      onCommit: (name) =>
        (this.#fleet.slots.find((slot) => slot.name === name).hasCommitted = true),
    });
    const judging = setInterval(() => this.#evidence.read(), 50);
    const killAll = () => this.#fleet.kill();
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
    await Promise.all([this.#brokerWork, this.#deploying, this.#leaderWork]);
    await this.#fleet.close();
    process.off('exit', killAll);
    clearInterval(judging);
    this.#evidence.close();
    await this.#traffic?.close();
    const passed = this.#failure === undefined;
    await this.#cluster.destroy({ keepIn: passed ? undefined : this.#directory });
    if (passed) fs.rmSync(this.#directory, { recursive: true });
    return { passed, summary: this.#summary() };
  }

  async #setUp(random) {
    const { guarantee, brokenCommit, brokenHandover } = this.settings;
    await this.#cluster.start(this.settings.isCluster);
    const brokers = this.#cluster.addresses;
    const log = await openKafkaLog(logOptions(brokers));
    const configs = { ...PAYMENT_TOPICS };
    for (const name of [...SIDES, ...OUTPUTS, 'timed']) configs[name] = {};
    for (const name of TABLES) configs[name] = { 'cleanup.policy': 'compact' };
    const topics = Object.entries(configs).map(([name, config]) => ({
      name,
      partitions: PARTITIONS,
      config,
    }));
    await log.createTopics(topics).finally(() => log.close());
    this.#traffic = new Traffic(brokers.join(), this.#model, random, this);
    await this.#fleet.start(this.#directory, brokers, {
      options: { ...APP_OPTIONS, guarantee },
      evidenceFile: this.#evidence.file,
      brokenCommit,
      brokenHandover,
    });
    await this.#traffic.start();
    await this.until('the start', () => this.#fleet.pods.every((slot) => slot.isProcessing));
  }

  async #endure(burst) {
    const [figures, fleet] = [this.#figures, this.#fleet];
    for (const { kind, slot: index, gapMs, seed } of burst) {
      await sleep(gapMs);
      const pods = fleet.pods.filter(
        (pod) => kind !== 'leave' || pod !== fleet.deployment.newcomer,
      );
      const slot = pods[index % pods.length];
      this.log(`FAULT ${++figures.faults}`, `${kind} ${slot?.name ?? ''}`);
      count(this.#faults, kind);
      if (slot) figures.onInstance++;
      if (slot?.isProcessing) figures.onProcessing++;
      await this.#inflict(kind, slot, seededRandom(seed));
      if (figures.faults % 20 === 0) this.say(`${figures.faults} faults`);
    }
    // A cluster must catch up without one of its brokers, and any app during a deploy.
    if (!this.settings.isCluster) await this.#brokerWork;
    await this.#leaderWork;
    const endedAt = performance.now();
    await this.until(`progress after fault ${figures.faults}`, this.#model.outputCheck());
    figures.bursts++;
    figures.slowestMs = Math.max(figures.slowestMs, performance.now() - endedAt);
  }

  async #inflict(kind, slot, random) {
    const fleet = this.#fleet;
    const inBackground = (work) => work.catch((error) => this.fail(error.message));
    if (kind !== 'deploy') fleet.faults++;
    switch (kind) {
      case 'broker kill':
      case 'broker restart':
        await this.#brokerWork;
        this.#brokerWork = inBackground(
          this.#restartBroker(random, { cleanly: kind === 'broker restart' }),
        );
        return;
      case 'deploy':
        await this.#deploying;
        this.#deploying = inBackground(this.#deploy(random));
        return;
      case 'leader kill':
      case 'leader stall':
        await this.#leaderWork;
        this.#leaderWork = inBackground(
          this.#strikeInMove(random, { kills: kind === 'leader kill' }),
        );
        return;
      case 'pause':
        return slot.pause(outlastingSession(random));
      case 'cut':
        return this.#cut(
          slot,
          random,
          random.int(3) === 0 ? random.int(this.#cluster.brokers.length) : undefined,
        );
      case 'leave':
        this.#leaving = fleet.stopPod(slot);
        return;
      case 'join':
        await this.#leaving;
        return void fleet.startPod(fleet.deployment.release);
    }
    await fleet.restart(slot, () => {
      if (kind === 'delete') fs.rmSync(slot.directory, { recursive: true, force: true });
      for (const harm of kind === 'corrupt' ? corrupt(slot.directory, random) : []) {
        this.log(slot.name, harm);
        this.#figures.harmed++;
      }
    });
  }

  /** Only a transaction fences the writes that a link delivers late. */
  #cut(slot, random, broker) {
    const kind = random.pick(['reset', 'loss', ...(this.#model.exactlyOnce ? ['delay'] : [])]);
    const durationMs =
      random.int(4) === 0 ? random.int(SESSION_TIMEOUT_MS) : outlastingSession(random);
    this.log(
      slot.name,
      `is cut off from ${broker === undefined ? 'all' : 'one'} for ${durationMs} ms: ${kind}`,
    );
    slot.link.cut(kind, durationMs, broker);
  }

  /** Unless a deploy is moving tasks already, another instance loses its files to cause a move. */
  async #strikeInMove(random, { kills }) {
    const fleet = this.#fleet;
    for (let attempt = 1; ; attempt++) {
      const leader = await this.#awaitLeader();
      const trapping = leader.trap({ skip: random.int(3), isAfter: random() < 0.5 }, TRAP_MS);
      const other = random.pick(fleet.pods.filter((pod) => pod !== leader));
      if (other && !fleet.deployment.newcomer && attempt === 1)
        await fleet.restart(other, () =>
          fs.rmSync(other.directory, { recursive: true, force: true }),
        );
      const moment = await trapping;
      if (moment || attempt === TRAP_ATTEMPTS) return this.#strike(leader, moment, random, kills);
    }
  }

  /** Half the deploys lose their leader in the handover, if they have one. */
  async #deploy(random) {
    let isOver = false;
    const deploying = this.#fleet.deployment.deploy(seededRandom(random.int(2 ** 32)));
    const strikeInHandover = async () => {
      while (!isOver) {
        const leader = await this.#awaitLeader();
        const trap = { skip: 0, isAfter: random() < 0.5, needsHandover: true };
        const moment = await leader.trap(trap, TRAP_MS);
        if (moment) return this.#strike(leader, moment, random, random() < 0.5);
      }
    };
    await Promise.all([
      deploying.finally(() => (isOver = true)),
      random() < 0.5 && strikeInHandover(),
    ]);
  }

  async #awaitLeader() {
    const leads = (pod) => pod.name === this.#evidence.leader && pod.isUp && !pod.isPaused;
    let leader;
    await this.until('a leader', () => (leader = this.#fleet.pods.find(leads)) !== undefined);
    return leader;
  }

  async #strike(leader, moment = 'at rest', random, kills) {
    this.log(leader.name, `${kills ? 'dies' : 'stalls'} as the leader ${moment}`);
    count(this.#leaderFaults, moment);
    this.#fleet.faults++;
    if (kills) await this.#fleet.restart(leader);
    else if (this.#model.exactlyOnce) leader.pause(outlastingSession(random));
    else this.#cut(leader, random);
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
    const [model, fleet] = [this.#model, this.#fleet];
    const checkStores = async () =>
      model.checkStores(await Promise.all(fleet.pods.map((slot) => slot.contents())));
    const closeAll = () => {
      for (const slot of fleet.pods) void fleet.stopPod(slot);
      return this.until('every instance to leave', () => !fleet.slots.some((slot) => slot.isUp));
    };
    await Promise.all([this.#brokerWork, this.#deploying]);
    const { release } = fleet.deployment;
    this.#traffic.endInput();
    await this.until('the last outputs', model.outputCheck(release.kinds));
    await this.until('the right final stores', checkStores);
    await closeAll();
    for (const { directory } of fleet.slots) fs.rmSync(directory, { recursive: true, force: true });
    fleet.startPod(release);
    await this.until('the right stores from the changelogs alone', checkStores);
    await closeAll();
    this.#evidence.checkGaps();
    this.#traffic.markEnds();
    await this.until('the ends of the outputs', () => this.#traffic.hasReadToEnds);
  }

  /**
   * Waits until `check` neither throws nor returns false, for as long as what it lacks changes: on
   * a busy machine a backlog takes long. Throws as soon as the run has failed.
   */
  async until(what, check) {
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
    const { guarantee, seed, isCluster, brokenCommit, brokenHandover } = this.settings;
    const { faults, onInstance, onProcessing, harmed, bursts, slowestMs } = this.#figures;
    const order =
      (brokenCommit ? ', broken commit order' : '') +
      (brokenHandover ? `, broken handover (${brokenHandover})` : '');
    const deploys = new Map();
    for (const outcome of this.#fleet.deployment.outcomes) count(deploys, outcome);
    const size = isCluster ? ', on a cluster' : '';
    return [
      `${guarantee}, seed ${seed}${size}${order}: ${faults} faults in ${this.#seconds().toFixed(0)} s`,
      `  faults: ${list(this.#faults)}; ${harmed} files harmed`,
      `  ${onProcessing} of the ${onInstance} faults on an instance hit one that was processing`,
      `  faults of the leader: ${list(this.#leaderFaults) || 'none'}`,
      `  deploys: ${list(deploys) || 'none'}`,
      `  the output caught up after ${bursts} bursts, within ${(slowestMs / 1000).toFixed(1)} s`,
      `  ${this.#model.inputs} inputs, ${this.#model.repeats} repeated effects, ${this.#evidence.commits} commits checked`,
      `  accepted exits: ${list(this.#accepted) || 'none'}`,
      this.#failure === undefined
        ? '  PASSED'
        : `  FAILED: ${this.#failure}\n  The logs, the state and the broker's data are in ${this.#directory}`,
    ].join('\n');
  }
}

/**
 * Takes `{ faults, seed, guarantee, isCluster, brokenCommit, brokenHandover }`, and gives
 * `{ passed, summary }`.
 */
function runChaos(settings, say = () => undefined) {
  return new Run(settings, say).perform();
}

module.exports = { runChaos };
