// One partition of one sub-topology: its inputs, its operators and its stores.
import { RecordCursor } from '../log/batch';
import type { Reader } from '../log/log';
import type { LocalStore } from '../state/local-store';
import {
  type Handler,
  type SourceNode,
  type Subtopology,
  type TaskContext,
  fanOut,
} from '../topology/graph';
import type { ErrorPolicy } from './error-policy';
import type { Outputs } from './outputs';
import { SourceDecoder, blame } from './source-decoder';
import { type InputStart, TaskInput } from './task-input';
import { topicName } from './topic-names';

/** How much a task may write before its caller gets to check the buffers. */
const BYTES_PER_RUN = 256 << 10;

export interface TaskEnvironment {
  readonly applicationId: string;
  readonly outputs: Outputs;
  readonly errors: ErrorPolicy;
  readonly reader: Pick<Reader, 'open'>;
  /** Called when a task may have input again. */
  readonly wake: () => void;
}

/** `<sub-topology>_<partition>`, as in Java, which has no task for a global table's partition. */
export function taskIdOf({
  subtopology,
  partition,
}: Pick<Task, 'subtopology' | 'partition'>): string {
  return `${subtopology.global ? 'global_' : ''}${subtopology.id}_${partition}`;
}

export class Task {
  readonly id: string;
  /** By name. They outlive `stop`. */
  readonly openStores = new Map<string, LocalStore>();
  /** By name: a replica's stores that have caught up once. Read them with ReadMode.committed. */
  readonly standbyStores = new Map<string, LocalStore>();
  /** While the task runs: all its stores, in the sub-topology's order. */
  stores: LocalStore[] = [];
  inputs: TaskInput[] = [];
  running = false;
  processed = 0;
  dropped = 0;
  committedAtMs = 0;
  private readonly flushed = new RecordCursor();

  constructor(
    readonly subtopology: Subtopology,
    readonly partition: number,
    private readonly environment: TaskEnvironment,
  ) {
    this.id = taskIdOf({ subtopology, partition });
    this.flushed.partition = partition;
  }

  sourceOf(topic: string): SourceNode {
    const { applicationId } = this.environment;
    return this.subtopology.nodes.find(
      (node): node is SourceNode =>
        node.kind === 'source' &&
        node.topics.some((ref) => topicName(applicationId, ref) === topic),
    )!;
  }

  /** Builds the operators anew and starts reading. The stores must be restored. */
  start(starts: readonly InputStart[]): void {
    const { outputs, errors, reader, wake } = this.environment;
    this.stores = this.subtopology.stores.map(({ name }) => this.openStores.get(name)!);
    const countDropped = (): void => {
      this.dropped++;
    };
    const handlers = this.buildHandlers({
      store: (name) => this.openStores.get(name)!.rows,
      countDropped,
    });
    for (const start of starts) {
      const node = this.sourceOf(start.topic);
      const decoder = new SourceDecoder(node, start.topic);
      const forward = handlers.get(node.name)!;
      const origin = outputs.originOf(start);
      this.inputs.push(
        new TaskInput(start, { decoder, forward, origin, errors, countDropped, reader, wake }),
      );
    }
    this.committedAtMs = Date.now();
    this.running = true;
  }

  /** Stops reading, and forgets all that no commit has written. No commit may be under way. */
  stop(): void {
    for (const store of this.stores.splice(0)) store.rows.discard();
    this.running = false;
    this.standbyStores.clear();
    for (const input of this.inputs.splice(0)) input.close();
  }

  /** After `stop`. Every store is closed, even if one fails to. */
  async closeStores(): Promise<void> {
    const closing = [...this.openStores.values()].map((store) => store.close());
    this.openStores.clear();
    await Promise.allSettled(closing);
    await Promise.all(closing);
  }

  /** Returns how many records it processed or dropped, which is 0 only if none is ready. */
  process(maxRecords: number): number {
    const { meter } = this.environment.outputs;
    meter.bytes = 0;
    let count = 0;
    for (; count < maxRecords && meter.bytes < BYTES_PER_RUN; count++) {
      const input = this.nextInput();
      if (!input) break;
      if (!input.hasHead) continue;
      input.processHead();
      this.processed++;
    }
    return count;
  }

  /** Forwards what the caches hold, upstream stores first, pausing after each page. */
  *flushCaches(): Generator<undefined, void> {
    const { outputs } = this.environment;
    const topicOf = (origin: number): string => outputs.partitionOf(origin)?.topic ?? '';
    // A first attempt may have sent on a row that the store never got, so its delete must follow.
    const everyDelete = this.inputs.some((input) => input.mayRepeat);
    // A flush can write to a store that was already flushed, so go round until none has changes.
    for (let changed = true; changed;) {
      changed = false;
      for (const { rows } of this.stores) {
        try {
          for (; rows.flushSomeChanges(this.flushed, topicOf, everyDelete); changed = true) yield;
        } catch (error) {
          throw rows.corrupt ? error : blame(error, this.flushed);
        }
      }
    }
  }

  /**
   * The input with the oldest next record, or one that has just dropped a record, which counts as
   * a step too. An empty one with records on their way holds all back.
   */
  private nextInput(): TaskInput | undefined {
    let oldest: TaskInput | undefined;
    for (const input of this.inputs) {
      if (!input.fill()) {
        if (!input.atEnd) return undefined;
      } else if (!input.hasHead) {
        return input;
      } else if (!oldest || input.record.timestamp < oldest.record.timestamp) {
        oldest = input;
      }
    }
    return oldest;
  }

  private buildHandlers(context: TaskContext): Map<string, Handler> {
    const { applicationId, outputs, errors } = this.environment;
    const { nodes } = this.subtopology;
    const handlers = new Map<string, Handler>();
    for (const node of nodes.toReversed()) {
      const children = nodes
        .filter((child) => child.kind !== 'source' && child.parents.includes(node.name))
        .map((child) => handlers.get(child.name)!);
      if (node.kind === 'source') {
        handlers.set(node.name, fanOut(children));
      } else if (node.kind === 'processor') {
        handlers.set(
          node.name,
          errors.guard('processing', node.create(context, children), context),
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
}
