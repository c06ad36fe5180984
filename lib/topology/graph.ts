// What the DSL compiles to and the runtime runs: plain data, plus a factory per processor.
import type { RecordContext, RecordCursor } from '../log/batch';
import type { Serde } from '../serdes/serde';
import type { StoreSpec, TaskStore } from '../state/partition/store-spec';
import type { ClockSpec } from './event-clock';
import type { TaskServices } from './task-services';

/**
 * Takes one record. A Kafka null is `null`, never `undefined`. Only a table's node passes
 * `oldValue`: the row before this change, or null if there was none or nobody below needs it.
 */
export type Handler = (
  key: unknown,
  value: unknown,
  record: RecordCursor,
  oldValue?: unknown,
) => void;

/** Gives the row of a global table, or null. */
export type GlobalRead = (key: unknown, record: RecordCursor) => unknown;

/** What a processor may use of the task that it runs in. */
export interface TaskContext extends TaskServices {
  store(name: string): TaskStore;
  readonly applicationId: string;
  globalStore(name: string): GlobalRead;
  /** Whether an earlier attempt at the uncommitted input may have left results. */
  mayRepeat(): boolean;
  /** Counts a record that an operator skips, such as one with a null key. */
  countDropped(): void;
}

/** An internal topic's real name is `<applicationId>-<name>`. */
export interface TopicRef {
  readonly name: string;
  readonly internal: boolean;
}

export interface SourceNode {
  readonly kind: 'source';
  readonly name: string;
  readonly topics: readonly TopicRef[];
  readonly key: Serde<unknown>;
  readonly value: Serde<unknown>;
  /** Feeds a global table. */
  readonly global?: boolean;
  /** Replaces the record's timestamp. A negative result drops the record. */
  readonly timestamp?: (key: unknown, value: unknown, record: RecordContext) => number;
}

/** How a processor deals with event time. The runtime plans its watermarks from this. */
export interface Timing {
  readonly clock?: ClockSpec | undefined;
  /** It forwards records later than it gets them, and in another order, whatever the time is. */
  readonly reorders?: boolean | undefined;
  /** Its results depend on the rows that other nodes have written to its stores by then. */
  readonly looksUp?: boolean | undefined;
}

export interface ProcessorNode extends Timing {
  readonly kind: 'processor';
  readonly name: string;
  readonly parents: readonly string[];
  readonly stores: readonly string[];
  /** Those of `stores` that hold a table which this node may write. */
  readonly tables?: readonly string[];
  /** The processor is a user's own, and so may write any rows to its stores. */
  readonly isCustom?: boolean;
  /** Called once per task. `children` are in the order of `Subtopology.nodes`. */
  readonly create: (
    task: TaskContext,
    children: readonly Handler[],
    childNames: readonly string[],
  ) => Handler;
}

export interface SinkNode {
  readonly kind: 'sink';
  readonly name: string;
  readonly parents: readonly string[];
  readonly topic: TopicRef;
  readonly key: Serde<unknown>;
  readonly value: Serde<unknown>;
  /** Replaces Java's default partitioner. */
  readonly partitioner?: (key: unknown, value: unknown, partitionCount: number) => number;
  /** An internal topic's windowed keys are hashed without their windows, as those of a user's are. */
  readonly placesByInnerKey?: boolean;
}

export type GraphNode = SourceNode | ProcessorNode | SinkNode;

/** Nodes that are connected by edges or shared stores. Each partition of one is a task. */
export interface Subtopology {
  readonly id: number;
  /** A global table: every instance follows all of its partitions, and no task processes it. */
  readonly global?: true;
  /** Parents come before their children. */
  readonly nodes: readonly GraphNode[];
  /** In the order of the first node that uses each, which is the order in which caches flush. */
  readonly stores: readonly StoreSpec[];
}

/** The source nodes, by name, whose equal keys must meet in one task for a join or a table. */
export interface KeyGroup {
  readonly sources: readonly string[];
  /**
   * The first nodes with a store on the ways from those sources. The partition of a record that
   * reaches none of them makes no difference. A group of one topic has none.
   */
  readonly entrances: readonly string[];
}

export interface Graph {
  readonly subtopologies: readonly Subtopology[];
  /**
   * Every internal topic that a sink writes, by its `TopicRef` name, with its fixed count if any.
   */
  readonly repartitionTopics: ReadonlyMap<string, { readonly partitions?: number }>;
  /** Topics that are joined, and so must have equal partition counts. No topic is in two groups. */
  readonly copartitionGroups: readonly (readonly TopicRef[])[];
  /** A source can be in several groups. */
  readonly keyGroups: readonly KeyGroup[];
  /** For each store of a table, the source nodes whose keys it has. */
  readonly tableSources: ReadonlyMap<string, readonly string[]>;
  /** The stores of users' processors, which may hold any keys. */
  readonly processorStores: ReadonlySet<string>;
}

export function parentsOf(node: GraphNode): readonly string[] {
  return node.kind === 'source' ? [] : node.parents;
}

export function storesOf(node: GraphNode): readonly string[] {
  return node.kind === 'processor' ? node.stores : [];
}

/** Sends each record to every child in turn. */
export function fanOut(children: readonly Handler[]): Handler {
  const [only] = children;
  if (only && children.length === 1) return only;
  return (key, value, record, oldValue) => {
    for (const child of children) child(key, value, record, oldValue);
  };
}
