// Runs an app and prints what happens to it, one JSON line each. It never calls process.exit.
// SIGTERM closes the app. The argument is JSON:
//
//   topology, shape   a function of topologies.js, and its second argument
//   options           the app's
//   closeWhenDrained  or else it runs on
//   closeTimeoutMs    for close()
//   dieAtPoint        SIGKILL at this point of the first commit that has records (visitingSteps)
//   holdCommits       no commit gets further than sending its records and flushing the stores
//   holdRestores      no restore from a changelog reads anything
//   without           packages that cannot be loaded
const fs = require('node:fs');
const Module = require('node:module');

const script = JSON.parse(process.argv[2]);
const load = Module._load;
Module._load = (request, ...rest) =>
  load(script.without?.includes(request) ? './absent' : request, ...rest);

const { KafkaStreams } = require('streambed');
const { openLog } = require('../../../dist/app/resources');
const { LocalStore } = require('../../../dist/state/local-store');
const {
  heldRestores,
  loggerOf,
  replaceCommit,
  tampered,
  visitingSteps,
} = require('../../support/tampering');
const topologies = require('./topologies');

const tell = (type, details) => fs.writeSync(1, `${JSON.stringify({ type, ...details })}\n`);
const tellError = (type) => (error) => tell(type, { code: error.code, message: error.message });

const { flush } = LocalStore.prototype;
LocalStore.prototype.flush = async function () {
  const offset = this.checkpoint?.changelog?.offset;
  await flush.call(this);
  if (this.spec.persistent && offset > (this.toldOffset ?? 0)) {
    this.toldOffset = offset;
    tell('flushed', { store: this.spec.name, partition: this.settings.partition, offset });
  }
};

let hasCommitted = false;
replaceCommit((commit) => (tasks, outputs, target, onFrozen) => {
  const hasRecords = tasks.some((task) => task.counts.processed > 0);
  if (!hasRecords) return commit(tasks, outputs, target, onFrozen);
  async function hold() {
    for (const store of tasks.flatMap(({ stores }) => stores)) await store.db.flush();
    tell('held');
    await new Promise(() => undefined);
  }
  const used = script.holdCommits ? tampered(target, { commit: hold }) : target;
  const dieAtPoint = hasCommitted ? undefined : script.dieAtPoint;
  hasCommitted = true;
  return visitingSteps(commit(tasks, outputs, used, onFrozen), (point) => {
    if (point === dieAtPoint) process.kill(process.pid, 'SIGKILL');
  });
});

/** The value "stop" freezes the process in its callback, until SIGCONT. */
function onRecord(_key, value) {
  if (value !== 'stop') return;
  tell('stopping');
  process.kill(process.pid, 'SIGSTOP');
}

const { options } = script;
const app = new KafkaStreams(
  topologies[script.topology](options.applicationId, { onRecord, ...script.shape }),
  {
    ...options,
    logger: loggerOf((message) => tell('warning', { message })),
  },
  async (config) =>
    tampered(await openLog(config), script.holdRestores ? heldRestores().hooks : {}),
);
app.on('restore', (progress) => tell('restore', progress));
app.on('state', (state) => tell(state));
app.on('error', tellError('error'));

const close = () => app.close({ timeoutMs: script.closeTimeoutMs }).catch(tellError('unclean'));
process.once('SIGTERM', close);
app
  .start()
  .then(() => app.drain())
  .then(() => {
    tell('drained');
    return script.closeWhenDrained && close();
  })
  .catch(tellError('rejected'));
