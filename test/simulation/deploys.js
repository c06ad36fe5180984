// A simulation's rollouts: it is the platform of a Deployment, and keeps payments coming meanwhile.
const { seededRandom, temporaryDirectory } = require('../support');
const { Deployment } = require('../support/deploys/deployment');
const { PAYMENT_TOPICS, Payments } = require('../support/deploys/payments');
const { Release } = require('../support/deploys/releases');
const { pack } = require('../support/records');

const UNDO_WITHIN_MS = 400;
const LOAD_PAUSE_MS = 30;

/** The instances that follow each other in one place, with one release. */
class Pod {
  instance;
  hasCommitted = false;

  constructor(release) {
    this.release = release;
  }

  get isReady() {
    return this.instance.app.isReady();
  }

  get refusal() {
    return this.instance.refusal;
  }
}

class Deploys {
  /** Settles when the last deploy has ended. Its failure goes to the simulation's errors. */
  done = Promise.resolve();
  faults = 0;
  #leftDirectories = [];
  #judgedUpTo = [];
  #begun = 0;

  /**
   * `plan` may fix the `traits` of the first release, the `changes` of each deploy in turn, and the
   * `undo` of all. With `isQuiet` there are no faults.
   */
  constructor(simulation, partitions, plan) {
    const { clock, cluster, exactlyOnce, errors } = simulation;
    const random = seededRandom(simulation.random.int(2 ** 32));
    Object.assign(this, { simulation, plan, random });
    for (const [name, config] of Object.entries(PAYMENT_TOPICS))
      cluster.createTopic({ name, partitions, config });
    this.feeder = cluster.connect({ applicationId: 'feeder' });
    this.payments = new Payments({
      partitions,
      startMs: clock.wallMs() - 86_400_000,
      exactlyOnce,
      random,
      fail: (problem) => errors.push(new Error(problem)),
    });
    const first = Release.first(random);
    Object.assign(first.traits, plan.traits);
    this.deployment = new Deployment(this, first, UNDO_WITHIN_MS);
  }

  get pods() {
    return this.simulation.instances.map(({ pod }) => pod);
  }

  newPod(release = this.deployment.release) {
    return new Pod(release);
  }

  async prepare() {
    await this.#append(this.payments.holders());
    await this.#append(this.payments.tick());
  }

  /** Begins a deploy, which goes on in the background and under load. */
  begin() {
    const { clock, errors } = this.simulation;
    let isOver = false;
    const { undo, changes: turns } = this.plan;
    const changes = turns?.[this.#begun++ % turns.length];
    const deploying = this.deployment
      .deploy(this.random, { changes, undo })
      .finally(() => (isOver = true));
    const load = async () => {
      for (; !isOver; await clock.sleep(this.random.int(2 * LOAD_PAUSE_MS))) {
        await this.#append(this.payments.tick());
        this.judge();
      }
    };
    this.done = Promise.all([deploying, load()]).catch((error) => errors.push(error));
  }

  /** Waits until the release that was deployed has a receipt for all the input. */
  async finish() {
    await this.done;
    const lacking = this.payments.lacking(this.deployment.release.kinds);
    await this.until(
      () => `the receipt ${lacking()}`,
      () => (this.judge(), !lacking()),
    );
  }

  /** Judges the receipts that are new. */
  judge() {
    for (const [index, partition] of this.simulation.cluster.topics
      .get('receipts')
      .partitions.entries()) {
      for (const { key, value, offset } of partition.visible(this.#judgedUpTo[index])) {
        this.payments.see(String(key), JSON.parse(value));
        this.#judgedUpTo[index] = offset + 1;
      }
    }
  }

  /** Half the pods find the files of an earlier pod, which may have run any release. */
  startPod(release) {
    const left = this.random() < 0.5 ? this.#leftDirectories.shift() : undefined;
    return this.simulation.add(left ?? temporaryDirectory(), this.newPod(release)).pod;
  }

  async stopPod({ instance }) {
    await this.simulation.remove(instance);
    if (!instance.log.crashed) this.#leftDirectories.push(instance.stateDir);
  }

  until(what, check) {
    return this.simulation.until(what, check);
  }

  note(text) {
    this.simulation.history.push(text);
  }

  nowMs() {
    return this.simulation.clock.wallMs();
  }

  async #append(records) {
    for (const topic of new Set(records.map((record) => record.topic)))
      await this.feeder.append(topic, pack(records.filter((record) => record.topic === topic)));
  }
}

module.exports = { Deploys };
