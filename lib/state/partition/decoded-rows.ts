// Keeps the totals that an aggregation updates often as JavaScript values until the next commit,
// so that each is serialized once, however many records it takes.
//
// A row is a private copy, and so is each value that is handed out, which makes a callback's changes
// in place as invisible as they are with bytes. A value that the codec cannot copy, such as one that
// it must refuse, is written at once. Anything else that uses the store first has the changed rows
// written, in the order of their last writes, so the native cache ends up as it would without this.
import { RecordCursor, writeNullable } from '../../log/batch';
import type { Codec } from '../../serdes/serde';
import { ByteWriter, EMPTY_BYTES, copyOf } from '../../support/bytes';
import { systemClock } from '../../support/clock';
import type { DecodedMeter, HoldsDecoded } from '../native/write-meter';
import type { Totals } from './store-spec';

/** About what a row takes besides its key, value and headers. */
const ROW_BYTES = 240;
const MAX_KEY_BYTES = 4096;
const MAX_VALUE_BYTES = 1 << 20;
/** The rows pay for their copies only if each takes this many writes, on average. */
const MIN_WRITES_PER_ROW = 2;
const WRITES_TO_JUDGE = 4096;
/** For this many writes, rows that do not pay are not kept. Each pause is twice the last. */
const FIRST_PAUSE = 2 ** 16;
const LONGEST_PAUSE = 2 ** 21;
/** A little less than the clock skew that the native cache allows for. */
const USUAL_SKEW_MS = 50_000;
const FNV_PRIME = 0x01000193;
/** Hashes of this size are small integers on every platform. */
const HASH_MASK = 0x3fffffff;
/** Keys are users' data, so the hash has a seed that they cannot know. */
const HASH_SEED = (Math.random() * 2 ** 31) | 0;

/** The native store below the rows. */
export interface RowsBelow {
  readonly keyCodec: Codec<unknown>;
  readonly valueCodec: Codec<unknown>;
  lastTimestamp: number;
  /** These two go to the native store without regard to the decoded rows. */
  getEncoded(key: unknown, record: RecordCursor): unknown;
  putEncoded(keyCodec: Codec<unknown>, key: unknown, value: unknown, record: RecordCursor): void;
  /** An ordinary write, which first has the rows written and forgotten. */
  put(key: unknown, value: unknown, record: RecordCursor): void;
  noteChange(timestamp: number): void;
}

class Row {
  /** Undefined until the first write. */
  value: unknown = undefined;
  valueBytes = 0;
  /** The context of the last write. */
  timestamp = -1;
  offset = -1;
  origin = -1;
  headers = EMPTY_BYTES;
  /** Its neighbours among the changed rows. A row that has no change is its own neighbour. */
  older: Row = this;
  newer: Row = this;

  constructor(
    readonly keyStart: number,
    readonly keyEnd: number,
    readonly sameHash: Row | undefined,
  ) {}

  unlink(): void {
    this.older.newer = this.newer;
    this.newer.older = this.older;
    this.older = this.newer = this;
  }
}

export class DecodedRows implements Totals, HoldsDecoded {
  bytes = 0;
  hits = 0;
  private readonly byHash = new Map<number, Row>();
  private readonly keys = new ByteWriter();
  /** The ends of the ring of changed rows: `newer` is the first, and `older` the last. */
  private changed = new Row(0, 0, undefined);
  /** The row of the last `get`. */
  private current: Row | undefined;
  private readonly tally = { bytes: 0 };
  private readonly context = new RecordCursor();
  private writes = 0;
  private encodedWrites = 0;
  private pause = 0;
  private nextPause = FIRST_PAUSE;
  private readonly heldKey: Codec<unknown> = {
    read: () => null,
    write: (writer, row) => {
      writer.writeBytes(this.keys.buffer, (row as Row).keyStart, (row as Row).keyEnd);
      return true;
    },
  };

  constructor(
    private readonly below: RowsBelow,
    private readonly meter: DecodedMeter,
    private readonly isTimestamped: boolean,
  ) {}

  get hasChanges(): boolean {
    return this.changed.newer !== this.changed;
  }

  get(key: unknown, record: RecordCursor): unknown {
    const { below } = this;
    this.current = undefined;
    if (this.pause > 0) return below.getEncoded(key, record);
    const row = (this.current = this.find(key, record));
    if (row?.value === undefined) return below.getEncoded(key, record);
    const copy = below.valueCodec.copy!(row.value, this.tally);
    if (copy === undefined) {
      // The codec has forgotten the value's shape.
      this.writeChanges();
      return below.getEncoded(key, record);
    }
    this.hits++;
    below.lastTimestamp = this.isTimestamped ? row.timestamp : -1;
    return copy;
  }

  put(key: unknown, value: unknown, record: RecordCursor): void {
    const { current: row, below, tally } = this;
    this.current = undefined;
    if (this.pause > 0) {
      this.pause--;
      below.putEncoded(below.keyCodec, key, value, record);
      return;
    }
    this.writes++;
    tally.bytes = 0;
    const copy = row && value !== null ? below.valueCodec.copy!(value, tally) : undefined;
    if (copy === undefined || tally.bytes > MAX_VALUE_BYTES || isFarAhead(record.timestamp)) {
      this.encodedWrites++;
      below.put(key, value, record);
    } else {
      this.change(row!, copy, record);
    }
  }

  /** Writes the oldest changed rows to the native store, and returns whether there were any. */
  writeChanges(maxRows = Infinity): boolean {
    const { changed, context } = this;
    let count = 0;
    for (; count < maxRows && changed.newer !== changed; count++) {
      const row = changed.newer;
      row.unlink();
      context.bytes = row.headers;
      context.end = row.headers.length;
      context.timestamp = row.timestamp;
      context.offset = row.offset;
      context.origin = row.origin;
      this.below.putEncoded(this.heldKey, row, row.value, context);
    }
    this.encodedWrites += count;
    return count > 0;
  }

  release(): void {
    this.writeChanges();
    this.discard();
    if (this.writes < WRITES_TO_JUDGE) return;
    const pays = this.writes >= MIN_WRITES_PER_ROW * this.encodedWrites;
    this.pause = pays ? 0 : this.nextPause;
    this.nextPause = pays ? FIRST_PAUSE : Math.min(2 * this.nextPause, LONGEST_PAUSE);
    this.writes = this.encodedWrites = 0;
  }

  /** Forgets every row, changed or not. */
  discard(): void {
    this.current = undefined;
    if (this.bytes === 0) return;
    this.byHash.clear();
    this.keys.clear(64 << 10);
    this.changed = new Row(0, 0, undefined);
    this.meter.releaseDecoded(this);
  }

  private change(row: Row, value: unknown, record: RecordCursor): void {
    const { changed, tally } = this;
    const { bytes, headersStart, end } = record;
    const size = tally.bytes + end - headersStart;
    const grown = Math.max(0, size - row.valueBytes);
    row.value = value;
    row.valueBytes += grown;
    row.timestamp = record.timestamp;
    row.offset = record.offset;
    row.origin = record.origin;
    row.headers = headersStart === end ? EMPTY_BYTES : copyOf(bytes, headersStart, end);
    if (row.newer === row) this.meter.bytes += size;
    if (changed.older !== row) {
      row.unlink();
      row.older = changed.older;
      row.newer = changed;
      row.older.newer = row;
      changed.older = row;
    }
    this.below.noteChange(record.timestamp);
    if (grown > 0) this.meter.holdDecoded(this, grown);
  }

  /** Adds the row if it is new. Returns undefined for a key that is null or too long to keep. */
  private find(key: unknown, record: RecordCursor): Row | undefined {
    const { keys } = this;
    const start = keys.length;
    let length;
    try {
      length = writeNullable(keys, this.below.keyCodec, key, record);
    } finally {
      keys.length = start;
    }
    if (length < 0 || length > MAX_KEY_BYTES) return undefined;
    const hash = hashOf(keys, start, length);
    const first = this.byHash.get(hash);
    for (let row = first; row; row = row.sameHash) {
      if (row.keyEnd - row.keyStart === length && areEqual(keys, row.keyStart, start, length))
        return row;
    }
    const row = new Row(start, (keys.length = start + length), first);
    this.byHash.set(hash, row);
    this.meter.holdDecoded(this, ROW_BYTES + 2 * length);
    // Holding more may have made the meter release these very rows.
    return this.bytes > 0 ? row : undefined;
  }
}

function hashOf({ buffer, view }: ByteWriter, start: number, length: number): number {
  const end = start + length;
  let hash = HASH_SEED;
  let at = start;
  for (; at + 4 <= end; at += 4) {
    hash = Math.imul(hash ^ view.getInt32(at, true), FNV_PRIME);
    hash ^= hash >>> 15;
  }
  for (; at < end; at++) hash = Math.imul(hash ^ buffer[at]!, FNV_PRIME);
  return hash & HASH_MASK;
}

function areEqual({ buffer, view }: ByteWriter, a: number, b: number, length: number): boolean {
  let at = 0;
  for (; at + 4 <= length; at += 4)
    if (view.getInt32(a + at) !== view.getInt32(b + at)) return false;
  for (; at < length; at++) if (buffer[a + at] !== buffer[b + at]) return false;
  return true;
}

let knownUntilMs = 0;

/** The native cache must see every write with such a timestamp, to know which record brought it. */
function isFarAhead(timestamp: number): boolean {
  if (timestamp > knownUntilMs) knownUntilMs = systemClock.wallMs() + USUAL_SKEW_MS;
  return timestamp > knownUntilMs;
}
