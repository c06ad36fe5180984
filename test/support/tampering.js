// Ways to get between the runtime and its log or logger, or between the steps of its commit.
const commitModule = require('../../dist/runtime/loop/commit');
const remoteLogModule = require('../../dist/threads/remote-log');

/**
 * A hook has the name of a method of Log, Member or Reader, and is called in its place as
 * `hook(proceed, ...args)`. `proceed` takes other arguments, or none for the same.
 */
function tampered(object, hooks) {
  return new Proxy(object, {
    get(target, name) {
      const member = target[name];
      if (typeof member !== 'function') return member;
      return (...args) => {
        const proceed = (...others) => member.apply(target, others.length > 0 ? others : args);
        const result = Object.hasOwn(hooks, name) ? hooks[name](proceed, ...args) : proceed();
        const opens = ['join', 'openReader', 'openWriter'].includes(name);
        return opens ? result.then((opened) => tampered(opened, hooks)) : result;
      };
    },
  });
}

/** Hooks that make each restore from a changelog wait for `release`. */
function heldRestores() {
  const gate = { waiting: new Set(), released: false };
  gate.release = () => {
    gate.released = true;
    for (const wake of gate.waiting) wake();
  };
  gate.hooks = {
    open(proceed, { topic }, wake) {
      const source = proceed();
      if (!topic.endsWith('-changelog')) return source;
      return {
        read() {
          if (gate.released) return source.read();
          gate.waiting.add(wake);
          return undefined;
        },
        close() {
          gate.waiting.delete(wake);
          source.close();
        },
      };
    },
  };
  return gate;
}

/** Puts `wrap(realCommit)` in the place of every commit of this process. Returns the undoing. */
function replaceCommit(wrap) {
  const real = commitModule.commit;
  commitModule.commit = wrap(real);
  return () => (commitModule.commit = real);
}

/** Gives the log of each stream thread on a worker the fields of `fieldsOf(channel)`. */
function extendWorkerLogs(fieldsOf) {
  const { remoteLog } = remoteLogModule;
  remoteLogModule.remoteLog = (channel, ...rest) =>
    Object.assign(remoteLog(channel, ...rest), fieldsOf(channel));
}

/** Passes a commit's steps on, and calls `visit(0)`, `visit(1)`, … before and after each wait. */
function* visitingSteps(steps, visit) {
  let point = 0;
  for (let step = steps.next(); !step.done;) {
    visit(point++);
    let result;
    try {
      result = yield step.value;
    } catch (error) {
      step = steps.throw(error);
      continue;
    }
    visit(point++);
    step = steps.next(result);
  }
}

/** Passes on the runtime's warnings. librdkafka's own come and go with the broker's timing. */
function loggerOf(onWarning) {
  return {
    info: () => undefined,
    warn: (message) => message.startsWith('Kafka client:') || onWarning(message),
  };
}

module.exports = {
  extendWorkerLogs,
  heldRestores,
  loggerOf,
  replaceCommit,
  tampered,
  visitingSteps,
};
