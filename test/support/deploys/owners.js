// Who can commit for which input partition. It is read off the tasks and the calls of the log's
// Member, and never off the claims and assignments by which the instances mean to keep one owner.
'use strict';
const { Task } = require('../../../dist/runtime/task/task');
const { sourceTopics, topicName } = require('../../../dist/runtime/topics/topic-names');
const { tampered } = require('../tampering');

const nameOf = ({ topic, partition }) => `${topic}/${partition}`;

// Every task enters `restoring` when its instance takes it on, and `closing` when it lets it go.
const { enter, start } = Task.prototype;
Task.prototype.enter = function (state) {
  enter.call(this, state);
  this.environment.log?.owner?.noteTask(this);
};

/** By the input of a run: the offset at which it began, or that it last had accepted. */
const positions = new WeakMap();
Task.prototype.start = function (runStart) {
  start.call(this, runStart);
  for (const [at, input] of this.run.inputs.entries())
    positions.set(input, runStart.starts[at].offset);
};

/** One instance. */
class Owner {
  /** The last that the group has told it, until it loses that. */
  membership;
  /** The generation in which its commits can go out, if there is one. */
  generation;
  #tasks = new Map();

  /**
   * `onChange()` follows each change of the fields or of `partitions`. `onCommit(ranges, offsets)`
   * precedes each commit, and may return a function to call if that commit is accepted. A range
   * is `[partition, from, to]`, where `from` is where the task's run began or last committed.
   */
  constructor({ onChange, onCommit }) {
    Object.assign(this, { onChange, onCommit });
  }

  /** The input partitions of its tasks. */
  get partitions() {
    return [...this.#tasks.values()].flat();
  }

  /** Returns the log to give to the app. */
  watch(log) {
    const change = (fields, proceed) => {
      Object.assign(this, fields).onChange();
      return proceed();
    };
    const outside = { membership: undefined, generation: undefined };
    const listenerHooks = {
      joined: (proceed, membership) => change({ membership }, proceed),
      lost: (proceed) => change(outside, proceed),
    };
    return tampered(Object.assign(log, { owner: this }), {
      join: (proceed, options, listener) => proceed(options, tampered(listener, listenerHooks)),
      permit: (proceed, { generation }) => change({ generation }, proceed),
      forfeit: (proceed) => change({ generation: undefined }, proceed),
      commit: async (proceed, offsets) => {
        const inputs = this.#inputsOf(offsets);
        // Without a run, a commit must leave the offset as it is.
        const fromOf = ({ offset }, at) => positions.get(inputs[at]) ?? offset;
        const ranges = offsets.map((to, at) => [nameOf(to), fromOf(to, at), to.offset]);
        const onAccepted = this.onCommit(ranges, offsets);
        const ends = await proceed();
        for (const [at, { offset }] of offsets.entries())
          if (inputs[at]) positions.set(inputs[at], offset);
        onAccepted?.();
        return ends;
      },
    });
  }

  noteTask(task) {
    const { subtopology, partition, environment } = task;
    if (task.state === 'closing') this.#tasks.delete(task);
    else {
      const topics = sourceTopics(subtopology).map((it) =>
        topicName(environment.applicationId, it),
      );
      this.#tasks.set(
        task,
        topics.map((topic) => nameOf({ topic, partition })),
      );
    }
    this.onChange();
  }

  #inputsOf(offsets) {
    const inputs = [...this.#tasks.keys()].flatMap(({ run }) => run?.inputs ?? []);
    const byName = new Map(inputs.map((input) => [nameOf(input), input]));
    return offsets.map((offset) => byName.get(nameOf(offset)));
  }
}

/** Takes `{ name, generation, partitions }` of each instance, and describes a rivalry if there is one. */
function findRivals(owners, currentGeneration) {
  const names = new Map();
  for (const { name, generation, partitions } of owners) {
    if (generation !== currentGeneration) continue;
    for (const partition of partitions) {
      if (names.has(partition))
        return `${partition} has two owners in generation ${generation}: ${names.get(partition)} and ${name}`;
      names.set(partition, name);
    }
  }
  return undefined;
}

module.exports = { Owner, findRivals };
