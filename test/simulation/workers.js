// Worker threads in simulated time. Each runs the real ThreadServer on this thread, and its messages
// are cloned and arrive in order, after delays that the seed chooses. This file is also the module
// that those threads load.
const { EventEmitter } = require('node:events');
const { ThreadServer } = require('../../dist/threads/thread-server');
const { ignore } = require('../../dist/support/waiting');
const { extendWorkerLogs } = require('../support/tampering');

/** The exports of each app that may still load them, by the number that is its `data`. */
const modules = new Map();
let lastModule = 0;

extendWorkerLogs(({ port }) => port.logFields);

/** Every third seed has instances with threads. */
const hasThreads = (seed) => seed % 3 === 2;

/** The threads of an instance of such a seed. Some still run their tasks on the main thread. */
const pickThreads = (random) => random.pick([undefined, 1, 2, 2, 3]);

/** One direction between two threads. It returns a promise of the step's turn. */
function lane(clock, timing) {
  let last = Promise.resolve();
  return (step) => {
    const isSlow = timing.int(50) === 0;
    const due = isSlow ? clock.sleep(timing.int(8)) : new Promise((go) => setImmediate(go));
    return (last = Promise.all([last, due]).then(step));
  };
}

class SimulatedWorker extends EventEmitter {
  #port = new EventEmitter();
  #server;
  #toWorker;
  #toMain;
  #isDead = false;

  /** The worker's view of the log gets `logFields`. */
  constructor({ clock, timing }, logFields) {
    super();
    [this.#toWorker, this.#toMain] = [lane(clock, timing), lane(clock, timing)];
    const postMessage = (message) => {
      const copy = structuredClone(message);
      if (!this.#isDead) void this.#toMain(() => this.emit('message', copy));
    };
    Object.assign(this.#port, { postMessage, logFields });
    this.#server = new ThreadServer(this.#port, clock, () => this.terminate());
  }

  postMessage(message) {
    const copy = structuredClone(message);
    void this.#toWorker(() => this.#isDead || this.#port.emit('message', copy));
  }

  /** Nothing leaves the worker from now on. As in Node.js, it exits once its databases are closed. */
  terminate() {
    if (this.#isDead) return;
    this.#isDead = true;
    void this.#windDown().then(() => this.#toMain(() => this.emit('exit', 1)));
  }

  async #windDown() {
    const { channel, thread } = this.#server;
    const death = new Error('The worker is dead');
    channel.end(death);
    this.#server.noteStopping();
    if (!thread?.loop) return;
    // A task that was still waiting for its files never gets them.
    const { files } = thread.tasks;
    const { enqueue } = files;
    for (const [id, work] of files.work) files.work.set(id, work.catch(ignore));
    files.enqueue = (id, work) => enqueue.call(files, id, () => work().catch(ignore));
    thread.raise(death);
    await thread.stop().catch(ignore);
    // A commit that is still on its way is checked against the runs of its tasks.
    await this.#toMain(ignore);
    await thread.dropTasks();
    await thread.recordStops();
    await thread.close();
  }
}

/** Returns an app's first argument, and `forget`, to call once the app has stopped. */
function moduleOf(exported) {
  const data = ++lastModule;
  modules.set(data, exported);
  return { source: { module: __filename, data }, forget: () => modules.delete(data) };
}

module.exports = {
  SimulatedWorker,
  hasThreads,
  moduleOf,
  pickThreads,
  topology: (data) => modules.get(data).topology,
  errorHandlers: (data) => modules.get(data).errorHandlers,
};
