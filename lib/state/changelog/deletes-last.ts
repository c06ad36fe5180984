// A merge of sessions deletes some rows and puts another. A changelog that a crash cut between the
// two would have lost their totals, which no replay brings back.
import { KEY_LENGTH, PREFIX_SIZE, RecordCursor, VALUE_LENGTH } from '../../log/batch';

/** Each key's last record, in packed batches. The puts must be acknowledged before the deletes. */
export function splitOffDeletes(batches: Iterable<Buffer>): { puts: Buffer[]; deletes: Buffer[] } {
  const rounds = { puts: [] as Buffer[], deletes: [] as Buffer[] };
  const seen = new Set<string>();
  for (const batch of [...batches].reverse()) {
    const records = [];
    for (const record = new RecordCursor().load(batch); record.next();) {
      const keyStart = record.start + PREFIX_SIZE;
      records.push({
        key: batch.toString(
          'latin1',
          keyStart,
          keyStart + record.view.getInt32(record.start + KEY_LENGTH, true),
        ),
        isDelete: record.view.getInt32(record.start + VALUE_LENGTH, true) < 0,
        bytes: batch.subarray(record.start, record.end),
      });
    }
    const kept = { puts: [] as Buffer[], deletes: [] as Buffer[] };
    for (const { key, isDelete, bytes } of records.reverse()) {
      if (seen.has(key)) continue;
      seen.add(key);
      kept[isDelete ? 'deletes' : 'puts'].push(bytes);
    }
    for (const round of ['puts', 'deletes'] as const)
      if (kept[round].length > 0) rounds[round].unshift(Buffer.concat(kept[round].reverse()));
  }
  return rounds;
}
