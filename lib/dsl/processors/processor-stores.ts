// What a processor's stores add to the task's own: checks of users' input, and the current record.
import { type RecordCursor, writeNullable } from '../../log/batch';
import { codecFor } from '../../serdes/codec';
import type { Windowed } from '../../serdes/windows';
import type { RowScan, Selection } from '../../state/native/row-scan';
import type { StoreSpec, TaskStore } from '../../state/partition/store-spec';
import * as timed from '../../state/partition/timed-stores';
import { PropertyOrders, refuseOrder, writesPropertyOrder } from '../../state/reads/property-order';
import type { KeyRange, TimeRange } from '../../state/reads/read-only-stores';
import { aKeyRange, requireKey, toByteRange } from '../../state/reads/store-reads';
import { ByteWriter } from '../../support/bytes';
import { StreambedError, quote } from '../../support/errors';
import { aBoolean, anInteger, anObject, optional, rule, shape } from '../../support/options';
import type { TaskContext } from '../../topology/graph';
import { checkArgument } from '../graph/options';
import { reportRejectedVersion } from '../operators/late-versions';
import type { KeyValueStore, SessionStore, VersionedStore, WindowStore } from './store-types';

export interface Scope {
  /** The record that the processor is handling. Throws if it is not running. */
  current(): RecordCursor;
}

type Stamped = { value: unknown; timestamp: number } | undefined;
type Window = Windowed<unknown>['window'];
type WindowedRows = IterableIterator<[Windowed<unknown>, unknown]>;

const aTime = anInteger(0);
/** A bound may lie before the epoch, as a timestamp less a span can. */
const aBound = optional(
  rule('whole milliseconds', (time) => Number.isInteger(time) || time === Infinity),
);
const aTimeRange = shape({ from: aBound, to: aBound, reverse: optional(aBoolean) });

class Face {
  protected readonly rows: TaskStore;
  private readonly hasJsonKeys: boolean;
  private orders: PropertyOrders | undefined;

  constructor(
    protected readonly spec: StoreSpec,
    protected readonly task: TaskContext,
    protected readonly scope: Scope,
  ) {
    this.rows = task.store(spec.name);
    this.hasJsonKeys = writesPropertyOrder(spec.key);
  }

  protected checked(time: number, name: string): number {
    if (!Number.isSafeInteger(time) || time < 0)
      checkArgument(aTime, time, `The ${name} that store ${quote(this.spec.name)} was given`);
    return time;
  }

  protected recordFor(key: unknown): RecordCursor {
    requireKey(key);
    const record = this.scope.current();
    if (this.hasJsonKeys && typeof key === 'object') this.checkOrder(key, record);
    return record;
  }

  /** The store's first row stands for the keys that earlier runs have written. */
  private checkOrder(key: unknown, record: RecordCursor): void {
    if (!this.orders) {
      this.orders = new PropertyOrders();
      const scan = this.rows.select({ pageRows: 1 }, record);
      if (scan.next()) this.orders.add(scan.key());
    }
    const conflict = this.orders.add(key);
    if (conflict)
      refuseOrder(conflict, `store ${quote(this.spec.name)}`, 'Build every key in one order');
  }

  /** A delete leaves no row to keep a timestamp, so only a version's is logged. */
  protected write(key: unknown, value: unknown, record: RecordCursor, timestamp?: number): number {
    const { name, kind, timestamped, changelog } = this.spec;
    if (changelog.kind === 'source') {
      throw new StreambedError(
        'INVALID_TOPOLOGY',
        `Store ${quote(name)} may be restored from its table's topic, so a write would be lost. Give the table reuseSourceTopic: false`,
      );
    }
    if (timestamp !== undefined && !timestamped) {
      throw new StreambedError(
        'INVALID_TOPOLOGY',
        `Store ${quote(name)} was given a timestamp, but keeps none. Define it with timestamped: true`,
      );
    }
    const own = record.timestamp;
    const isVersioned = kind.type === 'versioned';
    if (timestamp !== undefined && (isVersioned || (value ?? null) !== null))
      record.timestamp = this.checked(timestamp, 'timestamp');
    try {
      if (isVersioned) return this.rows.putNow(key, value ?? null, record);
      this.rows.put(key, value ?? null, record);
      return timed.VersionPut.latest;
    } finally {
      record.timestamp = own;
    }
  }

  protected stamped(value: unknown): Stamped {
    return value === undefined ? undefined : { value, timestamp: this.rows.lastTimestamp };
  }

  protected keysOf(range: KeyRange<unknown>): Selection {
    aKeyRange(range, 'range');
    const codec = codecFor(this.spec.key, this.task.serdeTopicOf(this.spec.name), true);
    return toByteRange(range, (key) => {
      const writer = new ByteWriter();
      const length = writeNullable(writer, codec, key, this.scope.current());
      return length < 0 ? undefined : writer.written();
    });
  }
}

function* entriesOf<K>(scan: RowScan, keyOf: (scan: RowScan) => K): IterableIterator<[K, unknown]> {
  while (scan.next()) {
    const value = scan.value();
    if (value !== null) yield [keyOf(scan), value];
  }
}

const plainKey = (scan: RowScan): unknown => scan.key();
const windowedKey = (scan: RowScan): Windowed<unknown> => ({
  key: scan.key(),
  window: { start: scan.start, end: scan.end },
});

class KeyedFace extends Face {
  get(key: unknown): unknown {
    return this.rows.get(key, this.recordFor(key));
  }

  getTimestamped(key: unknown): Stamped {
    return this.stamped(this.get(key));
  }

  range(range: KeyRange<unknown>): IterableIterator<[unknown, unknown]> {
    return entriesOf(this.rows.select(this.keysOf(range), this.scope.current()), plainKey);
  }

  all(): IterableIterator<[unknown, unknown]> {
    return this.range({});
  }
}

class KeyValueFace extends KeyedFace implements KeyValueStore<unknown, unknown> {
  put(key: unknown, value: unknown, timestamp?: number): void {
    this.write(key, value, this.recordFor(key), timestamp);
  }

  delete(key: unknown): void {
    this.put(key, null);
  }
}

class VersionedFace extends KeyedFace implements VersionedStore<unknown, unknown> {
  private readonly versions = new timed.VersionedAccess(this.rows);

  getAsOf(key: unknown, time: number): ReturnType<VersionedStore<unknown, unknown>['getAsOf']> {
    const { versions } = this;
    const value = versions.getAsOf(key, this.checked(time, 'timestamp'), this.recordFor(key));
    if (value === undefined) return undefined;
    const { lastTimestamp: timestamp, lastValidTo } = versions;
    return { value, timestamp, validTo: lastValidTo < 0 ? undefined : lastValidTo };
  }

  put(key: unknown, value: unknown, timestamp?: number): number | 'latest' | 'rejected' {
    const outcome = this.write(key, value, this.recordFor(key), timestamp);
    if (outcome !== timed.VersionPut.rejected) return outcome < 0 ? 'latest' : outcome;
    reportRejectedVersion(this.task, this.spec.name, this.scope.current());
    return 'rejected';
  }
}

class WindowedFace extends Face {
  fetch(key: unknown, times: TimeRange = {}): WindowedRows {
    this.recordFor(key);
    return this.select({ key }, times);
  }

  range(range: KeyRange<unknown> & TimeRange): WindowedRows {
    anObject(range, 'range');
    const { from, to, ...keys } = range;
    return this.select(this.keysOf(keys), { from, to, reverse: keys.reverse });
  }

  all(): WindowedRows {
    return this.range({});
  }

  private select(keys: Selection, times: TimeRange): WindowedRows {
    aTimeRange(times, 'range');
    const record = this.scope.current();
    const from = Math.max(times.from ?? 0, 0);
    const to = Math.min(times.to ?? Infinity, Number.MAX_SAFE_INTEGER);
    if (to < 0 || from > Number.MAX_SAFE_INTEGER) return [].values();
    const ends = this.spec.kind.type === 'session' ? { latestStart: to } : { to };
    const scan = this.rows.select({ ...keys, from, ...ends, reverse: times.reverse }, record);
    return entriesOf(scan, windowedKey);
  }
}

class WindowFace extends WindowedFace implements WindowStore<unknown, unknown> {
  get(key: unknown, start: number): unknown {
    const { name, kind } = this.spec;
    if (kind.type === 'window' && kind.duplicates)
      throw new StreambedError('INVALID_STATE', `Store ${quote(name)} has duplicates. Use fetch()`);
    return this.rows.get(this.keyOf(key, start), this.recordFor(key));
  }

  getTimestamped(key: unknown, start: number): Stamped {
    return this.stamped(this.get(key, start));
  }

  put(key: unknown, start: number, value: unknown, timestamp?: number): void {
    this.write(this.keyOf(key, start), value, this.recordFor(key), timestamp);
  }

  private keyOf(key: unknown, start: number): Windowed<unknown> {
    return { key, window: { start: this.checked(start, 'start'), end: start } };
  }
}

class SessionFace extends WindowedFace implements SessionStore<unknown, unknown> {
  get(key: unknown, window: Window): unknown {
    return this.rows.get(this.keyOf(key, window), this.recordFor(key));
  }

  put(key: unknown, window: Window, value: unknown): void {
    this.write(this.keyOf(key, window), value, this.recordFor(key));
  }

  private keyOf(key: unknown, window: Window): Windowed<unknown> {
    checkArgument(anObject, window, 'The window of a session');
    const { start, end } = window;
    if (this.checked(start, 'start') <= this.checked(end, 'end')) return { key, window };
    throw new StreambedError(
      'INVALID_ARGUMENT',
      `Store ${quote(this.spec.name)} was given a session that starts at ${start}, after its end at ${end}`,
    );
  }
}

const FACES = {
  'key-value': KeyValueFace,
  versioned: VersionedFace,
  window: WindowFace,
  session: SessionFace,
};

export function faceOf(spec: StoreSpec, task: TaskContext, scope: Scope): unknown {
  return new FACES[spec.kind.type](spec, task, scope);
}

export function globalFaceOf(name: string, task: TaskContext, scope: Scope): unknown {
  const read = task.globalStore(name);
  return {
    get(key: unknown): unknown {
      requireKey(key);
      return read(key, scope.current()) ?? undefined;
    },
  };
}
