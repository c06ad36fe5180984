// What all joins share: their kinds, the user's callbacks, and helpers to name and build nodes.
import type { RecordContext, RecordCursor } from '../../../log/batch';
import { viewOf } from '../../../support/bytes';
import { setInt64 } from '../../../support/int64';
import type { TaskContext } from '../../../topology/graph';
import { culpritOf, itemFrom } from '../../graph/callback-results';
import { refuseTopology } from '../../graph/graph-builder';
import type { Callback } from '../../graph/options';
import type { StreamNode } from '../../graph/stream-node';

/** Combines the two sides of a join. A side that is absent is `null`. */
export type Joiner<K, Left, Right, Result> = (
  left: Left,
  right: Right,
  key: K,
  record: RecordContext,
) => Result;

export type JoinOperator = 'join' | 'leftJoin' | 'outerJoin';

/** A user's joiner, whose result is checked. */
export type Combine = (
  left: unknown,
  right: unknown,
  key: unknown,
  record: RecordCursor,
) => unknown;

export function combining(operator: JoinOperator, joiner: unknown): Combine {
  const join = joiner as Callback;
  const culprit = culpritOf(operator, 'joiner');
  return (left, right, key, record) => itemFrom(join(left, right, key, record), culprit);
}

/** Swaps the arguments for the right side's node, which passes its own value first. */
export function swapped(combine: Combine): Combine {
  return (own, other, key, record) => combine(other, own, key, record);
}

export type SelectKey = (value: unknown, key: unknown, record: RecordCursor) => unknown;

export function selecting(operator: JoinOperator, foreignKey: Callback): SelectKey {
  const culprit = culpritOf(operator, 'foreignKey');
  return (value, key, record) => itemFrom(foreignKey(value, key, record), culprit);
}

export function requireOneBuilder(
  operator: JoinOperator,
  left: Pick<StreamNode, 'graph'>,
  right: Pick<StreamNode, 'graph'>,
): void {
  if (left.graph === right.graph) return;
  refuseTopology(`${operator}() got the sides of two StreamsBuilders. Make both with one builder`);
}

/** Makes the names of a join's nodes: `<name><suffix>` if it is named, and else generated ones. */
export function namer({ graph }: StreamNode, name: string | undefined) {
  return (prefix: string, suffix: string): string => graph.nextName(prefix, name && name + suffix);
}

/** The least store key that has this timestamp after `zeros` zero bytes. */
export function timeBound(timestamp: number, zeros = 0): Buffer {
  const bound = Buffer.allocUnsafe(zeros + 8).fill(0);
  setInt64(viewOf(bound), zeros, Math.min(timestamp, Number.MAX_SAFE_INTEGER));
  return bound;
}

/** Shares state between the nodes of one join: `make` is called once for each run of a task. */
export function perTask<T>(make: (task: TaskContext) => T): (task: TaskContext) => T {
  const made = new WeakMap<TaskContext, T>();
  return (task) => {
    if (!made.has(task)) made.set(task, make(task));
    return made.get(task)!;
  };
}
