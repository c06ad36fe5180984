// Joins two tables by their keys. A change to either side looks up the other.
import type { RecordCursor } from '../../../log/batch';
import { type Handler, type SourceNode, type TaskContext, fanOut } from '../../../topology/graph';
import type { CreateHandler } from '../../graph/graph-builder';
import type { Options } from '../../graph/options';
import { isMaterializedUnnamed, storeOptionsOf, storeSpec } from '../../graph/store-specs';
import { type StreamNode, changing, requireSerdes, withSerdes } from '../../graph/stream-node';
import { type Lookup, TableNode } from '../../graph/table-node';
import { OpenChanges } from '../open-changes';
import { RowWriter } from '../table';
import { lookupOf } from '../table-lookup';
import { resultTimestamp } from '../timestamps';
import { type Combine, type JoinOperator, namer, perTask, swapped } from './joiner';

export interface Table {
  readonly changes: StreamNode;
  readonly tableNode: TableNode;
}

interface Side {
  readonly tableNode: TableNode;
  readonly lookup: Lookup;
  readonly sources: readonly SourceNode[];
  /** This side's rows are in the result even without a match. */
  readonly isKept: boolean;
}

export function joinTables(
  operator: JoinOperator,
  left: Table,
  right: Table,
  combine: Combine,
  options: Options,
): Table {
  const { graph } = left.changes;
  const stream = withSerdes(changing(left.changes, operator, 'value'), options);
  const stored = storeOptionsOf(options);
  const serdes =
    stored.name !== undefined || isMaterializedUnnamed(options)
      ? requireSerdes(stream, operator)
      : undefined;
  const store =
    serdes &&
    storeSpec('table join', graph.nextStoreName('KTABLE-MERGE', stored.name), serdes, stored);
  const name = namer(stream, options.name);
  const mergeName = name('KTABLE-MERGE', '');
  const sideOf = ({ tableNode, changes: { node } }: Table, isKept: boolean): Side => {
    if (isKept) tableNode.sendOldValues(operator);
    const lookup = lookupOf(tableNode, operator);
    return { tableNode, lookup, sources: graph.sourcesOf([node]), isKept };
  };
  const leftSide = sideOf(left, operator !== 'join');
  const rightSide = sideOf(right, operator === 'outerJoin');
  const tableNode = new TableNode({
    store,
    sides: [left.tableNode, right.tableNode],
    lookup: store ? undefined : () => joinedLookup(leftSide, rightSide, combine),
  });
  watchSharedTables(left, right, tableNode);
  const lastRow = perTask((): LastRow => ({ change: undefined, key: null, row: null }));
  const parents = [
    graph.addProcessor(
      name('KTABLE-JOINTHIS', '-join-this'),
      [left.changes.node],
      joining(tableNode, leftSide, rightSide, combine, lastRow),
      rightSide.lookup.stores,
    ),
    graph.addProcessor(
      name('KTABLE-JOINOTHER', '-join-other'),
      [right.changes.node],
      joining(tableNode, rightSide, leftSide, swapped(combine), lastRow),
      leftSide.lookup.stores,
    ),
  ];
  graph.copartition(parents);
  const node = graph.addProcessor(mergeName, parents, merging(tableNode), [tableNode]);
  return { changes: { ...stream, node, needsRepartition: false }, tableNode };
}

/** Whether the result's old rows are needed and, as it has no store, must be computed. */
function computesOldRows(result: TableNode): boolean {
  return result.sendsOldValues && !result.store;
}

/** Tracks the changes of tables that feed both sides, from which old rows are then computed. */
function watchSharedTables(left: Table, right: Table, result: TableNode): void {
  const { graph } = left.changes;
  for (const node of graph.sharedBy(left.changes.node, right.changes.node)) {
    const table = graph.tables.get(node);
    if (!table) continue;
    graph.wrapChildren(node, (task, children) =>
      computesOldRows(result) && table.sendsOldValues
        ? [OpenChanges.of(task).watch(table, fanOut(children))]
        : children,
    );
  }
}

/** The result's row as last forwarded, while one upstream change reaches both sides in turn. */
interface LastRow {
  change: object | undefined;
  key: unknown;
  row: unknown;
}

/** Returns a function that joins one value of each side, or gives null if they make no row. */
function rowMaker(own: Side, other: Side, combine: Combine): Combine {
  return (ownValue, otherValue, key, record) => {
    const exists =
      ownValue === null ? otherValue !== null && other.isKept : otherValue !== null || own.isKept;
    return exists ? combine(ownValue, otherValue, key, record) : null;
  };
}

function joinedLookup(left: Side, right: Side, combine: Combine): Lookup {
  const rowOf = rowMaker(left, right, combine);
  return {
    stores: [...left.lookup.stores, ...right.lookup.stores],
    open(task, view) {
      // A join is not versioned, even if its sides are.
      const sideView = view === 'as-of' ? 'latest' : view;
      const lefts = left.lookup.open(task, sideView);
      const rights = right.lookup.open(task, sideView);
      const reader = {
        timestamp: -1,
        get(key: unknown, record: RecordCursor): unknown {
          const leftValue = lefts.get(key, record);
          if (leftValue === null && !right.isKept) return null;
          const rightValue = rights.get(key, record);
          reader.timestamp = resultTimestamp(
            task.futureCheck,
            resultTimestamp(task.futureCheck, -1, leftValue === null ? -1 : lefts.timestamp),
            rightValue === null ? -1 : rights.timestamp,
          );
          return rowOf(leftValue, rightValue, key, record);
        },
      };
      return reader;
    },
  };
}

/** Forwarded in place of an old row, to make the merge node read it from the result's store. */
const IN_STORE = Symbol('in the store');

function joining(
  result: TableNode,
  own: Side,
  other: Side,
  combine: Combine,
  lastRowOf: (task: TaskContext) => LastRow,
): CreateHandler {
  const rowOf = rowMaker(own, other, combine);
  // With a shared source, one record can change both sides before either forwards its change.
  const sharesSource = own.sources.some((source) => other.sources.includes(source));
  return (task, children) => {
    const forward = fanOut(children);
    // Reading a change that is still in the other side's cache avoids an intermediate result. It is
    // safe only in a flush, when the change is sure to follow, and leaves the old row unknown.
    const readsAhead =
      own.tableNode.isCached && (result.store !== undefined || !result.sendsOldValues);
    const forwarded = other.lookup.open(task, 'forwarded');
    const others = readsAhead ? other.lookup.open(task, 'latest') : forwarded;
    const kind = result.store?.kind;
    // A TTL can delete a result that the two sides would still give.
    const hasTtl = kind?.type === 'key-value' && kind.ttlMs !== undefined;
    const asksStore = kind !== undefined && (readsAhead || sharesSource || hasTtl);
    const { isVersioned } = own.tableNode;
    const before = sharesSource && computesOldRows(result) && other.lookup.open(task, 'before');
    const changes = OpenChanges.of(task);
    const last = lastRowOf(task);
    return (key, value, record, oldValue = null) => {
      if (key === null || (isVersioned && record.isSuperseded)) {
        task.countDropped();
        return;
      }
      if (before && (!last.change || last.change !== changes.outermost || last.key !== key)) {
        last.row = rowOf(oldValue, before.get(key, record), key, record);
        last.change = changes.outermost;
        last.key = key;
      }
      const otherValue = others.get(key, record);
      const timestamp = otherValue === null ? -1 : others.timestamp;
      if (otherValue === null && (!own.isKept || (value === null && oldValue === null))) {
        // A tombstone is still needed if both sides lost their rows at once, or if this input is
        // being reprocessed and the first attempt may have emitted a row.
        const mayHaveRow =
          value === null &&
          (task.mayRepeat() ||
            (!own.isKept && (sharesSource || (readsAhead && forwarded.get(key, record) !== null))));
        if (!mayHaveRow) return;
      }
      const row = rowOf(value, otherValue, key, record);
      let oldRow: unknown = null;
      if (asksStore) oldRow = IN_STORE;
      else if (before) [oldRow, last.row] = [last.row, row];
      else if (result.sendsOldValues) oldRow = rowOf(oldValue, otherValue, key, record);
      const inputTimestamp = record.timestamp;
      record.timestamp = resultTimestamp(task.futureCheck, inputTimestamp, timestamp);
      forward(key, row, record, oldRow);
      record.timestamp = inputTimestamp;
    };
  };
}

function merging(tableNode: TableNode): CreateHandler {
  return (task, children): Handler => {
    if (!tableNode.store) return fanOut(children);
    const writer = new RowWriter(task, tableNode, children);
    return (key, value, record, oldValue) => {
      let oldRow = writer.needsOldValue ? oldValue : null;
      if (oldRow === IN_STORE) oldRow = writer.read(key, record);
      writer.write(key, value, record, oldRow);
    };
  };
}
