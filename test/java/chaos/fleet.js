// The instances of a run, as the platform of a Deployment. Each pod is a Slot.
'use strict';
const fs = require('node:fs');
const path = require('node:path');
const { Deployment } = require('../../support/deploys/deployment');
const { Link } = require('./link');
const { SLOTS } = require('./schedule');
const { Slot } = require('./slot');

const UNDO_WITHIN_MS = 8000;
/** One for a rollout's extra pod, and one more, so that some files lie unused for long. */
const SPARE_SLOTS = 2;
/** By slot. Any three slots include one with workers. */
const THREADS = [2, undefined, 2, undefined, 1];

class Fleet {
  slots = [];
  /** The slots whose process is started again when it dies. */
  pods = [];
  faults = 0;

  constructor(run, release, random) {
    Object.assign(this, { run, random });
    this.deployment = new Deployment(this, release, UNDO_WITHIN_MS);
  }

  async start(directory, brokers, { options, ...settings }) {
    for (let index = 0; index < SLOTS + SPARE_SLOTS; index++) {
      const name = `instance-${index}`;
      const link = await Link.open(brokers);
      const stateDir = path.join(directory, name);
      const own = { ...options, brokers: link.brokers, stateDir, threads: THREADS[index] };
      this.slots.push(new Slot(name, { ...settings, name, options: own }, link, this.run));
    }
    for (let left = SLOTS; left > 0; left--) this.startPod(this.deployment.release);
  }

  /** Half the pods find the files of an earlier pod, which may have run any release. */
  startPod(release) {
    const slot = this.random.pick(this.#freeSlots);
    if (this.random() < 0.5) fs.rmSync(slot.directory, { recursive: true, force: true });
    this.pods.push(slot);
    slot.start(release);
    return slot;
  }

  stopPod(slot) {
    this.pods = this.pods.filter((pod) => pod !== slot);
    slot.leave();
    return slot.ended;
  }

  /** Kills the pod's process, and starts another unless the pod was stopped meanwhile. */
  async restart(slot, meanwhile = () => undefined) {
    await slot.kill();
    if (!this.pods.includes(slot) || slot.isUp) return;
    meanwhile();
    slot.start();
  }

  until(what, check) {
    return this.run.until(what, check);
  }

  note(text) {
    this.run.log('DEPLOY', text);
  }

  nowMs() {
    return performance.now();
  }

  async kill() {
    this.pods = [];
    await Promise.all(this.slots.map((slot) => slot.kill()));
  }

  async close() {
    await this.kill();
    await Promise.all(this.slots.map(({ link }) => link.close()));
  }

  get #freeSlots() {
    return this.slots.filter((slot) => !slot.isUp && !this.pods.includes(slot));
  }
}

module.exports = { Fleet };
