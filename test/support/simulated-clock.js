// Simulated time, in which the same seed gives the same order of events, however busy the machine is.
//
// Everything that can resume the code under test is an event in one queue: timers, turns of the
// event loop, and the results of disk work. RocksDB and the file system still do real work on the
// thread pool, but the next event runs only once all of it has finished, and each result is held
// back until its own event, after a delay that the seed chooses.
const crypto = require('node:crypto');
const fs = require('node:fs/promises');
const timers = require('node:timers/promises');
const { addon } = require('../../dist/support/addon');
const { Clock } = require('../../dist/support/clock');
const { seededRandom } = require('.');

const START_MS = 1_700_000_000_000;
const LONGEST_DISK_MS = 20;
const TURN_MS = 0.05;
/** Stands for the computing between two readings of the clock, so that a time slice can end. */
const READING_MS = 0.02;
/** Periodic timers never let the queue run empty, so this is how a hang shows. */
const LONGEST_RUN_MS = 600_000;

const realTurn = timers.setImmediate;

class SimulatedClock extends Clock {
  /** One line, with its time, for each timer that fired, each disk result and each `note`. */
  trace = [];
  #nowMs = 0;
  /** `{ atMs, callback }`, by time and then in the order of scheduling. */
  #events = [];
  #diskWork = [];
  #whenDiskIsIdle = [];
  #random;

  constructor(seed) {
    super();
    this.#random = seededRandom(seed);
  }

  wallMs() {
    return START_MS + Math.floor(this.monotonicMs());
  }

  monotonicMs() {
    return (this.#nowMs += READING_MS);
  }

  /** As in Node.js, a timer takes at least a millisecond. */
  setTimer(delayMs, callback) {
    return this.#schedule(delayMs >= 1 ? delayMs : 1, () => {
      this.note(`timer of ${delayMs.toFixed(2)} ms`);
      callback();
    });
  }

  /** Lets time pass as it does in a slow callback, during which no event runs. */
  block(durationMs) {
    this.#nowMs += durationMs;
  }

  note(text) {
    this.trace.push(`${this.#nowMs.toFixed(2)} ${text}`);
  }

  /** Polls until `check` returns true. */
  async until(check) {
    while (!check()) await this.sleep(3);
  }

  /** Calls back as soon as no thread is changing files, and before the next event. */
  whenDiskIsIdle(callback) {
    if (this.#diskWork.length === 0) callback();
    else this.#whenDiskIsIdle.push(callback);
  }

  /**
   * Runs events until `main` has settled, and settles as it did. It replaces functions of the whole
   * process meanwhile, so nothing else may run beside it, such as a concurrent test.
   */
  async run(main) {
    const restore = this.#takeOver();
    try {
      let hasSettled = false;
      const result = main();
      result.catch(() => undefined).then(() => (hasSettled = true));
      for (await this.#settle(); !hasSettled; await this.#settle()) {
        const event = this.#events.shift();
        if (!event || event.atMs > LONGEST_RUN_MS) throw new Error('The simulated run hangs');
        this.#nowMs = Math.max(this.#nowMs, event.atMs);
        event.callback();
      }
      return await result;
    } finally {
      restore();
    }
  }

  /** Waits for all that the last event has set off: promise callbacks, and then disk work. */
  async #settle() {
    await realTurn();
    while (this.#diskWork.length > 0) {
      await Promise.all(this.#diskWork.splice(0));
      for (const callback of this.#whenDiskIsIdle.splice(0)) callback();
      await realTurn();
    }
  }

  #schedule(delayMs, callback) {
    const events = this.#events;
    const event = { atMs: this.#nowMs + delayMs, callback };
    events.splice(events.findLastIndex(({ atMs }) => atMs <= event.atMs) + 1, 0, event);
    return () => {
      if (events.includes(event)) events.splice(events.indexOf(event), 1);
    };
  }

  /** Wraps a function that may return a promise of disk work. Now and then the disk is slow. */
  #simulated(name, real) {
    const deliverLater = (work) => {
      this.#diskWork.push(work.catch(() => undefined));
      const delayMs = this.#random() * (this.#random.int(20) === 0 ? LONGEST_DISK_MS : 1);
      return new Promise((resolve) => {
        this.#schedule(delayMs, () => {
          this.note(`disk ${name}`);
          resolve(work);
        });
      });
    };
    return function (...args) {
      const result = real.apply(this, args);
      return typeof result?.then === 'function' ? deliverLater(result) : result;
    };
  }

  /** Replaces the sources of chance that do not go through a Clock. Returns the undoing. */
  #takeOver() {
    const originals = [];
    const replace = (object, name, value) => {
      originals.push([object, name, object[name]]);
      object[name] = value;
    };
    const nextTurn = (callback) => void this.#schedule(TURN_MS, callback);
    replace(globalThis, 'setImmediate', nextTurn);
    replace(timers, 'setImmediate', () => new Promise(nextTurn));
    // Process ids decide which instance keeps which standby.
    replace(crypto, 'randomUUID', () => this.#random.bytes(16).toString('hex'));
    replace(Math, 'random', this.#random);

    const native = addon();
    // A database refuses to close while a thread uses it. The retries become one piece of disk work.
    const { tryClose } = native.rocksdb;
    replace(native.rocksdb, 'tryClose', async (view) => {
      while ((await tryClose(view)) === false) await timers.setTimeout(1);
    });
    for (const object of [fs, native.rocksdb]) {
      for (const name of methodsOf(object))
        replace(object, name, this.#simulated(name, object[name]));
    }
    // The methods of a native class cannot be overwritten, so a subclass overrides them.
    const { prototype } = native.Store;
    replace(native, 'Store', class extends native.Store {});
    for (const name of methodsOf(prototype)) {
      const value = this.#simulated(name, prototype[name]);
      Object.defineProperty(native.Store.prototype, name, { value });
    }
    return () => {
      for (const [object, name, value] of originals.reverse()) object[name] = value;
    };
  }
}

function methodsOf(object) {
  return Object.getOwnPropertyNames(object).filter(
    (name) => name !== 'constructor' && typeof object[name] === 'function',
  );
}

module.exports = { SimulatedClock };
