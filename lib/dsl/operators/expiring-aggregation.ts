// An aggregation with a TTL of a repartitioned stream. Whether a record finds its key's total
// expired depends on earlier records, which other tasks may not have sent yet. So a record that
// could meet an expiry waits in a buffer until the watermark reaches it. With live input hardly any
// record waits.
import type { RecordCursor } from '../../log/batch';
import { Serdes } from '../../serdes/serdes';
import type { Handler } from '../../topology/graph';
import type { CreateHandler } from '../graph/graph-builder';
import { type StreamNode, addChild, requireSerde } from '../graph/stream-node';
import type { TableNode } from '../graph/table-node';
import { GraceBuffer, graceBufferSpec } from './joins/grace-buffer';
import { RowWriter } from './table';

interface ExpiringAggregation {
  readonly name: string;
  readonly tableNode: TableNode;
  readonly ttlMs: number;
  /** A count needs no values, so their serde may be unknown. */
  readonly counts: boolean;
  readonly update: CreateHandler;
}

/** Returns the table's changes. */
export function addExpiringAggregation(
  input: StreamNode,
  aggregation: ExpiringAggregation,
): StreamNode {
  const { name, tableNode, ttlMs, counts } = aggregation;
  const { name: storeName, key, persistent, changelog } = tableNode.store!;
  const value = counts ? Serdes.string : requireSerde(input, 'value', 'aggregate');
  const store = graceBufferSpec(
    input.graph.nextStoreName(name, `${storeName}-Buffer`),
    { key, value },
    { persistent, logging: changelog.kind !== 'none' },
  );
  const create: CreateHandler = (task, children, childNames) => {
    const update = aggregation.update(task, children, childNames);
    const writer = new RowWriter(task, tableNode, children);
    const clock = task.clock(store.name);
    const expiresAt = (key: unknown, record: RecordCursor): number =>
      writer.read(key, record) === null ? Infinity : writer.store.lastTimestamp + ttlMs;
    // One rise of the watermark releases many records, and the store expires rows only between
    // input records. So a row that is due is deleted here, before it is updated.
    const expireAndUpdate: Handler = (key, value, record) => {
      const { timestamp } = record;
      const dueAt = key === null ? Infinity : expiresAt(key, record);
      if (dueAt <= Math.min(timestamp, clock.time)) {
        record.timestamp = dueAt;
        writer.write(key, null, record, writer.read(key, record));
        record.timestamp = timestamp;
      }
      update(key, value, record);
    };
    const lead = {
      maxMs: ttlMs - 1,
      isAllowed: (key: unknown, record: RecordCursor) => record.timestamp < expiresAt(key, record),
    };
    // A record from the future does not wait for the wall clock: an update only needs its order.
    const settings = {
      store: store.name,
      graceMs: 0,
      idleTimeoutMs: undefined,
      maxAheadMs: 0,
      lead,
    };
    const { take } = new GraceBuffer(task, settings, expireAndUpdate);
    if (!counts) return take;
    return (key, value, record) => {
      take(key, value === null ? null : '', record);
    };
  };
  const clock = { name: store.name, scope: 'node', holdsRecords: true } as const;
  return addChild(input, name, create, [tableNode, { store }], { clock });
}
