// Checks a call of `join`, `leftJoin` or `outerJoin`, and picks the join that fits its other side.
import { isRecord, refuseOption, rule } from '../support/options';
import { GlobalKTable } from './graph/global-table';
import { checkArgument, checkCall } from './graph/options';
import type { StreamNode } from './graph/stream-node';
import { type ForeignKeyOptions, joinByForeignKey } from './operators/joins/foreign-key/index';
import { type JoinOperator, combining, requireOneBuilder } from './operators/joins/joiner';
import {
  FOREIGN_KEY_JOIN,
  GLOBAL_JOIN,
  OUTER_STREAM_JOIN,
  STREAM_JOIN,
  STREAM_TABLE_JOIN,
  TABLE_JOIN,
} from './operators/joins/options';
import { type WindowedJoinOptions, joinStreams } from './operators/joins/stream-stream';
import { joinToGlobalTable, joinToTable } from './operators/joins/stream-table';
import { type Table, joinTables } from './operators/joins/table-table';
import { KStream } from './stream';
import { KTable } from './table';

const aTable = rule('a KTable', (value) => value instanceof KTable);
export const aStream = rule('a KStream', (value) => value instanceof KStream);
const aSide = rule('a KStream, a KTable or a GlobalKTable', (value) =>
  [KStream, KTable, GlobalKTable].some((kind) => value instanceof kind),
);

function gives(options: unknown, name: string): boolean {
  return isRecord(options) && options[name] !== undefined;
}

export function joinStream(
  operator: JoinOperator,
  stream: StreamNode,
  other: unknown,
  joiner: unknown,
  options: unknown,
): StreamNode {
  checkArgument(
    operator === 'outerJoin' ? aStream : aSide,
    other,
    `The other side of ${operator}()`,
  );
  const combine = combining(operator, joiner);
  if (other instanceof KStream) {
    requireOneBuilder(operator, stream, other.stream);
    const fields = operator === 'join' ? STREAM_JOIN : OUTER_STREAM_JOIN;
    const checked = checkCall(operator, { joiner }, options, fields) as WindowedJoinOptions;
    return joinStreams(operator, stream, other.stream, combine, checked);
  }
  if (gives(options, 'window'))
    refuseOption(
      `${operator}(): options.window`,
      'is for two streams, but the other side is a table',
    );
  if (other instanceof GlobalKTable) {
    requireOneBuilder(operator, stream, other);
    const checked = checkCall(operator, { joiner }, options, GLOBAL_JOIN);
    return joinToGlobalTable(operator, stream, other, combine, checked);
  }
  if (gives(options, 'foreignKey')) {
    refuseOption(
      `${operator}(): options.foreignKey`,
      'needs a global table when the left side is a stream. For a KTable, call selectKey() first',
    );
  }
  const table = other as Table;
  requireOneBuilder(operator, stream, table.changes);
  const checked = checkCall(operator, { joiner }, options, STREAM_TABLE_JOIN);
  return joinToTable(operator, stream, table, combine, checked);
}

export function joinTable<K, V>(
  operator: JoinOperator,
  left: Table,
  other: unknown,
  joiner: unknown,
  options: unknown,
): KTable<K, V> {
  checkArgument(aTable, other, `The other side of a table's ${operator}()`);
  const right = other as Table;
  requireOneBuilder(operator, left.changes, right.changes);
  const combine = combining(operator, joiner);
  const isByKey = !gives(options, 'foreignKey');
  if (!isByKey && operator === 'outerJoin')
    refuseOption('outerJoin(): options.foreignKey', 'is for join() and leftJoin() only');
  const checked = checkCall(operator, { joiner }, options, isByKey ? TABLE_JOIN : FOREIGN_KEY_JOIN);
  const { changes, tableNode } = isByKey
    ? joinTables(operator, left, right, combine, checked)
    : joinByForeignKey(operator, left, right, combine, checked as ForeignKeyOptions);
  return new KTable(changes, tableNode);
}
