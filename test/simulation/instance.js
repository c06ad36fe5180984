// One process of the simulated application: a real app on real files, which can die at any point.
const fs = require('node:fs');
const path = require('node:path');
const { KafkaStreams } = require('streambed');
const { controlTopicName } = require('../../dist/runtime/topics/control-topic');
const { StreambedError } = require('../../dist/support/errors');
const { temporaryDirectory } = require('../support');
const { SimulatedWorker, moduleOf, pickThreads } = require('./workers');

const CONTROL = controlTopicName('sim');

const refusal = (reason) => new StreambedError('COMMIT_REFUSED', reason);

/**
 * What a SIGKILL would leave at this moment: the files, without what RocksDB holds in memory.
 * Background threads go on writing, so it copies until nothing changed during the copy.
 */
function imageOf(stateDir) {
  const listing = () =>
    fs
      .readdirSync(stateDir, { recursive: true })
      .map((name) => `${name} ${fs.statSync(path.join(stateDir, name)).size}`)
      .join();
  for (;;) {
    const image = temporaryDirectory();
    try {
      const before = listing();
      fs.cpSync(stateDir, image, { recursive: true });
      if (listing() === before) return image;
    } catch (error) {
      if (error.code !== 'ENOENT') throw error;
    }
  }
}

class Instance {
  /** Set once the simulation means it to end, after which its errors say nothing. */
  doomed = false;
  /**
   * `{ at, when, skip, spring }`: `at` is a step of the cluster, or the number of a point in a
   * commit. `when` may narrow it by the step's arguments.
   */
  trap;
  /** The INCOMPATIBLE_STATE that ended it, which is for its deployment to judge. */
  refusal;
  workers = [];
  /** While it is cut off: `{ healed, noticesLoss }`. */
  #cut;

  /** It has a pod if the simulation deploys releases. */
  constructor(simulation, stateDir, pod) {
    Object.assign(this, { simulation, stateDir, pod });
    const { clock, cluster, options, ownership } = simulation;
    if (pod) pod.instance = this;
    this.owner = ownership.add(() => pod && (pod.hasCommitted = true));
    this.log = cluster.connect({ ...options, intercept: (...args) => this.#intercept(...args) });
    // A crash copies the files, which must not race with a write that the commit has just begun.
    this.log.atCommitPoint = (point) => clock.whenDiskIsIdle(() => this.#takeTrap(point)?.spring());
    const logger = {
      info: () => undefined,
      warn: (message) => this.log.crashed || simulation.warnings.push(message),
    };
    const stateChanges = pod?.release.stateChanges;
    this.app = this.#makeApp({ ...options, stateDir, logger, stateChanges });
    const fail = (error) => {
      if (pod && error.code === 'INCOMPATIBLE_STATE') this.refusal = error;
      else if (!this.doomed) simulation.errors.push(error);
    };
    this.app.on('error', fail);
    this.started = this.app.start().catch(fail);
  }

  /** Returns the directory as the dead process left it. The app is closed on the original. */
  crash() {
    const { simulation, log } = this;
    const image = imageOf(this.stateDir);
    log.crash();
    this.doomed = true;
    void this.close();
    simulation.later(() => log.expireSession());
    simulation.later(() => log.expireTransaction());
    return image;
  }

  /**
   * For a while no request arrives and no answer comes, which most often costs it its session and
   * its transaction. A client that `noticesLoss` goes by its own clock, as one that stalls cannot.
   */
  cutOff(random, { noticesLoss }) {
    const { log, simulation } = this;
    const expires = random() < 0.7;
    const outlast = async () => {
      await simulation.clock.sleep(random.int(60));
      if (expires) log.expireSession();
      await simulation.clock.sleep(random.int(100));
      if (random() < 0.5) log.expireTransaction();
      await simulation.clock.sleep(random.int(100));
      this.#cut = undefined;
    };
    return (this.#cut ??= { healed: outlast(), noticesLoss }).healed;
  }

  /** A last commit may be refused: its input then goes to the next owner. */
  async close() {
    const wasHealthy = !this.doomed;
    this.doomed = true;
    await this.app.close().catch((error) => {
      if (wasHealthy && error.code !== 'COMMIT_REFUSED') this.simulation.errors.push(error);
    });
  }

  #makeApp(options) {
    const { simulation, pod, log, owner } = this;
    const topology = simulation.topologyOf(pod?.release);
    const replacements = [async () => owner.watch(log), simulation.clock];
    const threads = simulation.hasThreads ? pickThreads(simulation.timing) : undefined;
    if (!threads) return new KafkaStreams(topology, options, ...replacements);
    const { errorHandlers, ...plain } = options;
    const { source, forget } = moduleOf({ topology, errorHandlers });
    const startWorker = () => {
      const { atCommitPoint } = log;
      this.workers.push(new SimulatedWorker(simulation, { owner, atCommitPoint }));
      return this.workers.at(-1);
    };
    const app = new KafkaStreams(source, { ...plain, threads }, ...replacements, startWorker);
    return app.on('state', () => app.isAlive() || forget());
  }

  #takeTrap(at, args = []) {
    const { trap } = this;
    if (trap?.at !== at || this.doomed || trap.when?.(...args) === false) return undefined;
    if (trap.skip-- > 0) return undefined;
    this.trap = undefined;
    return trap;
  }

  async #intercept({ name, args }, proceed) {
    // The control topic is written outside any commit, and its faults strike at `append`.
    if (name === 'deliver' && args[0].topic === CONTROL) return proceed();
    const { clock, timing, options, distortMembers } = this.simulation;
    const cut = this.#cut;
    if (cut && !(name === 'lost' && cut.noticesLoss)) await cut.healed;
    if (name === 'listMembers' && distortMembers) return distortMembers();
    if (name === 'commit') clock.note(`commit ${JSON.stringify(args[0])}`);
    if (timing.int(name === 'deliver' ? 100 : 10) === 0) await clock.sleep(timing.int(8));
    // Only a transaction fences a zombie's writes. Without one, it is taken to be cut off.
    const guarded = () => {
      const isCutOff = name === 'deliver' && options.guarantee === 'at-least-once';
      return isCutOff && !this.#canCommit ? Promise.reject(refusal('Cut off')) : proceed();
    };
    const trap = this.#takeTrap(name, args);
    const answer = await (trap ? trap.spring(guarded) : guarded());
    if (name !== 'lost') await this.#cut?.healed;
    return answer;
  }

  /** A member that has heard of its loss joins again at once, but halts its producer. */
  get #canCommit() {
    const isMember = [...this.log.group.members.keys()].some(({ log }) => log === this.log);
    return isMember && this.owner.generation !== undefined;
  }
}

module.exports = { Instance, imageOf, refusal };
