// One process of the simulated application: a real app on real files, which can die at any point.
const fs = require('node:fs');
const path = require('node:path');
const { KafkaStreams } = require('streambed');
const { registryTopicName } = require('../../dist/runtime/group/instance-registry');
const { StreambedError } = require('../../dist/support/errors');
const { temporaryDirectory } = require('../support');

const REGISTRY = registryTopicName('sim');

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
   * commit. `when` may narrow it by the step's first argument.
   */
  trap;

  constructor(simulation, stateDir) {
    Object.assign(this, { simulation, stateDir });
    const { clock, cluster, topology, options } = simulation;
    this.log = cluster.connect({ ...options, intercept: (...args) => this.#intercept(...args) });
    // A crash copies the files, which must not race with a write that the commit has just begun.
    this.log.atCommitPoint = (point) => clock.whenDiskIsIdle(() => this.#takeTrap(point)?.spring());
    const logger = {
      info: () => undefined,
      warn: (message) => this.log.crashed || simulation.warnings.push(message),
    };
    this.app = new KafkaStreams(
      topology,
      { ...options, stateDir, logger },
      async () => this.log,
      clock,
    );
    const fail = (error) => this.doomed || simulation.errors.push(error);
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

  /** A last commit may be refused: its input then goes to the next owner. */
  async close() {
    const wasHealthy = !this.doomed;
    this.doomed = true;
    await this.app.close().catch((error) => {
      if (wasHealthy && error.code !== 'COMMIT_REFUSED') this.simulation.errors.push(error);
    });
  }

  #takeTrap(at, subject) {
    const { trap } = this;
    if (trap?.at !== at || this.doomed || trap.when?.(subject) === false) return undefined;
    if (trap.skip-- > 0) return undefined;
    this.trap = undefined;
    return trap;
  }

  async #intercept({ name, args }, proceed) {
    // The registry of instances is written outside any commit.
    if (name === 'deliver' && args[0].topic === REGISTRY) return proceed();
    const { clock, timing, options } = this.simulation;
    if (name === 'commit') clock.note(`commit ${JSON.stringify(args[0])}`);
    if (timing.int(name === 'deliver' ? 100 : 10) === 0) await clock.sleep(timing.int(8));
    // Only a transaction fences a zombie's writes. Without one, it is taken to be cut off.
    const guarded = () => {
      const isCutOff = name === 'deliver' && options.guarantee === 'at-least-once';
      return isCutOff && !this.#isMember ? Promise.reject(refusal('Cut off')) : proceed();
    };
    const trap = this.#takeTrap(name, args[0]);
    return trap ? trap.spring(guarded) : guarded();
  }

  get #isMember() {
    return [...this.log.group.members.keys()].some(({ log }) => log === this.log);
  }
}

module.exports = { Instance, imageOf, refusal };
