// Connects a starting task's operators to each other, and to what the task does for them.
import type { RecordCursor } from '../../log/batch';
import { type Handler, type TaskContext, fanOut } from '../../topology/graph';
import { behindKeyChecks } from '../keys/input-check';
import { TaskTime } from '../time/task-time';
import { serdeTopicOf, topicName } from '../topics/topic-names';
import { TaskScheduler } from './scheduler';
import type { Task, TaskEnvironment } from './task';
import type { InputStart } from './task-input';
import { TaskProgress } from './task-progress';

/** How much a task may write before its caller gets to check the buffers. */
export const BYTES_PER_RUN = 256 << 10;

/** What the operators of one run of a task share. */
export interface TaskRun {
  readonly context: TaskContext;
  readonly scheduler: TaskScheduler;
  readonly progress: TaskProgress;
  readonly time: TaskTime;
  /** The name of the node whose operator is being made. */
  readonly building: { node: string };
}

/** For one run of the task from these positions, at which its inputs stand. */
export function createRun(
  task: Task,
  environment: TaskEnvironment,
  starts: readonly InputStart[],
): TaskRun {
  const { applicationId, outputs, errors, wake, clock, requestCommit } = environment;
  const { id, partition, inputs } = task;
  const progress = new TaskProgress(starts, clock);
  const building = { node: '' };
  const time = new TaskTime(task.subtopology.id, environment.time, {
    applicationId,
    inputs,
    stores: task.openStores,
    progress,
    call: (timestamp, hook) => {
      scheduler.call(timestamp, hook);
    },
    isMidway: (): boolean => scheduler.isMidway,
  });
  const basics = {
    partition,
    runtimeClock: clock,
    clock: (name: string) => time.clock(name),
    committedEntry: (name: string) => progress.committedEntry(name),
    handleError: (error: unknown, record: RecordCursor): void => {
      errors.handle('processing', error, record);
      task.dropped++;
    },
  };
  const scheduler: TaskScheduler = new TaskScheduler({
    ...basics,
    wake,
    requestCommit,
    hasCaches: task.subtopology.stores.some(({ caching }) => caching),
    watchBacklogs: () => progress.watchLaterBacklogs(),
    isCaughtUp: () => inputs.every((input) => input.isCaughtUp),
    isSpent: () => outputs.meter.bytes >= BYTES_PER_RUN,
  });
  scheduler.hasWorked = progress.wasUnfinished;
  const context: TaskContext = {
    ...basics,
    ...scheduler.hooks,
    id,
    instance: outputs,
    futureCheck: environment.time.present,
    applicationId,
    globalStore: environment.globalStore,
    mayRepeat: () => task.mayRepeat(),
    requestCommit,
    committedNumber: (owner) => progress.committedNumber(owner),
    backlog: () => progress.backlog(),
    serdeTopicOf: (store) => serdeTopicOf(applicationId, task.openStores.get(store)!.spec),
    originOf: (topic) => inputs.find((input) => input.topic === topic)?.record.origin ?? -1,
    store: (name) => task.openStores.get(name)!.rows,
    countDropped: () => {
      task.dropped++;
    },
    holdWatermark: (earliest) => time.holdWatermark(building.node, earliest),
    observeForwards: () => time.observeForwards(building.node),
    handleLate: (record, lateness, dropped) => {
      task.dropped += dropped;
      task.late += Math.max(dropped, 1);
      errors.handleLate(record, lateness);
    },
  };
  return { context, scheduler, progress, time, building };
}

/** By the name of each node. */
export function buildHandlers(
  { subtopology: { nodes }, inputs }: Task,
  { applicationId, outputs, errors }: TaskEnvironment,
  { context, building }: TaskRun,
): Map<string, Handler> {
  const handlers = new Map<string, Handler>();
  const keyChecks = inputs.flatMap(({ decoder }) => decoder.keyChecks);
  for (const node of nodes.toReversed()) {
    building.node = node.name;
    const childNames = nodes
      .filter((child) => child.kind !== 'source' && child.parents.includes(node.name))
      .map(({ name }) => name);
    const children = childNames.map((name) => handlers.get(name)!);
    if (node.kind === 'source') {
      handlers.set(node.name, fanOut(children));
    } else if (node.kind === 'processor') {
      const handler = node.create(context, children, childNames);
      handlers.set(
        node.name,
        errors.guard('processing', behindKeyChecks(node.name, handler, keyChecks), context),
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
