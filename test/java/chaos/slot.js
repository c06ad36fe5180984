// A state directory, and the process that runs on it, if one does.
'use strict';
const { fork } = require('node:child_process');
const { once } = require('node:events');
const path = require('node:path');
const readline = require('node:readline');

/** An instance counts as processing for this long after it last said so. */
const PROCESSING_MS = 500;

class Slot {
  release;
  hasCommitted = false;
  /** The INCOMPATIBLE_STATE that ended its last process. */
  refusal;
  ended = Promise.resolve();
  #child;
  #state;
  #processedAt = -Infinity;
  #waking;
  #askedToLeaveAt;
  #wasKilled = false;

  /** `run` has `log(who, text)`, `accept(cause)`, `fail(reason)` and `brokerUpSince`. */
  constructor(name, settings, link, run) {
    Object.assign(this, { name, settings, link, run });
  }

  get directory() {
    return this.settings.options.stateDir;
  }

  get isUp() {
    return this.#child !== undefined;
  }

  get isReady() {
    return this.isUp && !this.isPaused && this.#state === 'running';
  }

  get askedToLeave() {
    return this.#askedToLeaveAt !== undefined;
  }

  get isPaused() {
    return this.#waking !== undefined;
  }

  get isProcessing() {
    return this.isUp && !this.isPaused && performance.now() - this.#processedAt < PROCESSING_MS;
  }

  start(release = this.release) {
    this.run.log(this.name, `starts with ${release}`);
    const settings = JSON.stringify({ ...this.settings, release });
    const child = fork(path.join(__dirname, 'instance.js'), [settings], {
      stdio: ['ignore', 'ignore', 'pipe', 'ipc'],
    });
    this.#child = child;
    this.release = release;
    this.refusal = this.#state = undefined;
    this.#processedAt = -Infinity;
    this.#askedToLeaveAt = undefined;
    this.#wasKilled = false;
    let failure;
    readline.createInterface(child.stderr).on('line', (line) => this.run.log(this.name, line));
    child.on('error', (error) => this.run.log(this.name, error.message));
    child.on('message', (message) => {
      if (message.processing && !this.isProcessing) this.run.log(this.name, 'processing');
      if (message.processing) this.#processedAt = performance.now();
      if (message.contents) child.emit('contents', message.contents);
      if (message.sprung) child.emit('sprung', message.sprung);
      this.#state = message.state ?? this.#state;
      failure ??= message.failure;
    });
    this.ended = new Promise((resolve) => {
      child.on('close', (status, signal) => {
        this.#child = undefined;
        this.#wake();
        this.#judgeExit(signal ?? status, failure);
        resolve();
      });
    });
  }

  kill() {
    this.#wasKilled = true;
    this.#child?.kill('SIGKILL');
    return this.ended;
  }

  /** Returns at once. `isUp` says when the process has gone. */
  leave() {
    this.#askedToLeaveAt = performance.now();
    this.#child?.kill('SIGTERM');
  }

  pause(durationMs) {
    clearTimeout(this.#waking);
    this.#child?.kill('SIGSTOP');
    this.#waking = setTimeout(() => this.#wake(), durationMs);
  }

  /**
   * Resolves with the kind of moment at which the trap of leader-trap.js holds the process, or with
   * nothing if no such moment comes in time.
   */
  async trap(trap, withinMs) {
    const child = this.#child;
    if (!child) return undefined;
    child.send({ trap: { ...trap, untilMs: Date.now() + withinMs } });
    const sprung = once(child, 'sprung', { signal: AbortSignal.timeout(withinMs) });
    return Promise.race([
      sprung.then(
        ([moment]) => moment,
        () => undefined,
      ),
      this.ended,
    ]);
  }

  /** The rows of each store that it owns. Throws while it cannot say. */
  async contents() {
    this.#child.send({});
    const [{ stores, refusal }] = await once(this.#child, 'contents', {
      signal: AbortSignal.timeout(10_000),
    });
    if (!stores) throw new Error(`${this.name}: ${refusal}`);
    // Under jest, a message's objects are of another realm, and deeply equal to none of ours.
    return JSON.parse(JSON.stringify(stores));
  }

  #wake() {
    clearTimeout(this.#waking);
    if (this.isPaused && this.#child?.kill('SIGCONT')) this.run.log(this.name, 'SIGCONT');
    this.#waking = undefined;
  }

  #judgeExit(how, failure) {
    this.run.log(this.name, `ended with ${how}`);
    if (failure?.code === 'INCOMPATIBLE_STATE') {
      this.refusal = failure;
      return;
    }
    if (this.askedToLeave && failure?.code === 'COMMIT_REFUSED') {
      this.run.accept('close() rejected with COMMIT_REFUSED');
      return;
    }
    if (failure?.code === 'TIMEOUT' && this.#askedToLeaveAt < this.run.brokerUpSince) {
      this.run.accept('close() timed out while the broker was down');
      return;
    }
    // SIGTERM itself ends a process that has yet to set its handler.
    const left = this.askedToLeave && (how === 0 || how === 'SIGTERM');
    if (!failure && (left || (this.#wasKilled && how === 'SIGKILL'))) return;
    const cause = failure ? `${failure.code}: ${failure.message}` : how;
    this.run.fail(`${this.name} ended by itself, with ${cause}`);
  }
}

module.exports = { Slot };
