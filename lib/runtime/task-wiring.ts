// Connects a starting task's operators to each other, and to what the task does for them.
import type { RecordCursor } from '../log/batch';
import { type Handler, type Subtopology, type TaskContext, fanOut } from '../topology/graph';
import { Agenda } from './agenda';
import type { Task, TaskEnvironment } from './task';
import type { InputStart } from './task-input';
import { TaskProgress } from './task-progress';
import { serdeTopicOf, topicName } from './topic-names';

/** How much a task may write before its caller gets to check the buffers. */
export const BYTES_PER_RUN = 256 << 10;

/** For one run of the task, from these positions. */
export function createContext(
  task: Task,
  environment: TaskEnvironment,
  starts: readonly InputStart[],
): { context: TaskContext; agenda: Agenda; progress: TaskProgress } {
  const { applicationId, outputs, errors, wake, wallClockMs, requestCommit } = environment;
  const { id, partition, inputs } = task;
  const progress = new TaskProgress(starts);
  // The test driver runs global tables in its one task, but they have no say in its time.
  const isTimed = starts.map(({ topic }) => !task.sourceOf(topic).global);
  const basics = {
    partition,
    wallClockMs,
    streamTime: (): number => {
      let time = -1;
      for (let index = 0; index < inputs.length; index++)
        if (isTimed[index]) time = Math.max(time, inputs[index]!.partitionTime);
      return time;
    },
    saved: (name: string) => progress.saved(name),
    handleError: (error: unknown, record: RecordCursor): void => {
      errors.handle('processing', error, record);
      task.dropped++;
    },
  };
  const agenda = new Agenda({
    ...basics,
    wake,
    requestCommit,
    hasCaches: task.subtopology.stores.some(({ caching }) => caching),
    watchBacklogs: () => progress.watchLaterBacklogs(),
    isCaughtUp: () => inputs.every((input) => input.isCaughtUp),
    isSpent: () => outputs.meter.bytes >= BYTES_PER_RUN,
  });
  agenda.hasWorked = progress.wasUnfinished;
  const context: TaskContext = {
    ...basics,
    ...agenda.hooks,
    id,
    instance: outputs,
    applicationId,
    globalStore: environment.globalStore,
    mayRepeat: () => task.mayRepeat(),
    requestCommit,
    observedTime: (owner) => progress.observedTime(owner),
    backlog: () => progress.backlog(),
    serdeTopicOf: (store) => serdeTopicOf(applicationId, task.openStores.get(store)!.spec),
    originOf: (topic) => inputs.find((input) => input.topic === topic)?.record.origin ?? -1,
    store: (name) => task.openStores.get(name)!.rows,
    countDropped: () => {
      task.dropped++;
    },
    countLate: () => {
      task.dropped++;
      task.late++;
    },
    countLateForJoin: (store, lateByMs) => {
      task.late++;
      errors.warnOfLateJoin(store, lateByMs);
    },
  };
  return { context, agenda, progress };
}

/** By the name of each node. */
export function buildHandlers(
  { nodes }: Subtopology,
  { applicationId, outputs, errors }: TaskEnvironment,
  context: TaskContext,
): Map<string, Handler> {
  const handlers = new Map<string, Handler>();
  for (const node of nodes.toReversed()) {
    const childNames = nodes
      .filter((child) => child.kind !== 'source' && child.parents.includes(node.name))
      .map(({ name }) => name);
    const children = childNames.map((name) => handlers.get(name)!);
    if (node.kind === 'source') {
      handlers.set(node.name, fanOut(children));
    } else if (node.kind === 'processor') {
      handlers.set(
        node.name,
        errors.guard('processing', node.create(context, children, childNames), context),
      );
    } else {
      const sink = outputs.createSink(
        node,
        topicName(applicationId, node.topic),
        errors.handles('production'),
      );
      handlers.set(node.name, errors.guard('production', sink, context));
    }
  }
  return handlers;
}
