// Turns users' reads of any kind of store into ranges of rows, for here or for other instances.
import { RecordCursor, writeNullable } from '../../log/batch';
import { keyAfter, toInterval } from '../../rocksdb/range';
import { codecFor } from '../../serdes/codec';
import type { Codec } from '../../serdes/serde';
import { isWindowed } from '../../serdes/windowed';
import { ByteWriter } from '../../support/bytes';
import { StreambedError, quote } from '../../support/errors';
import {
  aBoolean,
  anInteger,
  oneOf,
  optional,
  refuseOption,
  rule,
  shape,
} from '../../support/options';
import { changelogKeyCodec, windowStartAt } from '../native/changelog-keys';
import { type StoreKind, isWindowedKind } from '../native/store-kind';
import type { ByteRange } from '../partition/store-partition';
import type { StoreSpec } from '../partition/store-spec';
import { hasPropertyOrder, inOrderOf, writesPropertyOrder } from './property-order';
import type { KeyRange, StoreKindName, TimeRange, VersionedValue } from './read-only-stores';
import { EVERY_ROW, type RowRange } from './row-order';

export type ReadSpec = Pick<StoreSpec, 'name' | 'kind' | 'key' | 'value'>;

export interface Read<T> {
  /** Serializes the keys. Undefined if no row can match. */
  readonly range: () => RowRange | undefined;
  /** Undefined leaves the row out. */
  readonly decode: (row: RecordCursor) => T | undefined;
  /**
   * Present for a JSON key whose properties the store may have in another order. It takes any key
   * of the store, and gives the range of the key in that order, or undefined if it is the same.
   */
  readonly reordered?: ((model: unknown) => RowRange | undefined) | undefined;
}

const KEY_BOUNDS = ['gt', 'gte', 'lt', 'lte', 'prefix'] as const;
const READS_OF: Record<StoreKindName, string> = {
  'key-value': 'get(key), range() or all()',
  window: 'fetch(key, { from, to }), get({ key, window }), range() or all()',
  session: 'fetch(key, { from, to }), get({ key, window }), range() or all()',
  versioned: 'get(key), getAsOf(key, timestampMs), versions(key), range() or all()',
};

const aTime = anInteger(-Number.MAX_SAFE_INTEGER);
const aTimeBound = optional(
  rule(
    'whole milliseconds since the epoch',
    (time) => Number.isSafeInteger(time) || time === Infinity || time === -Infinity,
  ),
);
const TIMES = { from: aTimeBound, to: aTimeBound };
const REVERSE = { reverse: optional(aBoolean) };
const aBound = rule('a key, or left out', (value) => value !== null);
const KEYS = { ...Object.fromEntries(KEY_BOUNDS.map((name) => [name, aBound])), ...REVERSE };
export const aKeyRange = shape(KEYS);
const aRange = shape({ ...KEYS, ...TIMES });
const aFetchRange = shape({ ...TIMES, ...REVERSE });
const aTimeRange = shape(TIMES);
export const KIND_OPTION = { kind: optional(oneOf(...Object.keys(READS_OF))) };

export function requireKey(key: unknown): void {
  if (key === null || key === undefined) {
    throw new StreambedError('INVALID_ARGUMENT', `A store has no row for the key ${String(key)}`);
  }
}

function refuseKind({ name, kind }: Pick<ReadSpec, 'name' | 'kind'>, problem: string): never {
  throw new StreambedError(
    'WRONG_STORE_KIND',
    `Store ${quote(name)} is a ${kind.type} store, ${problem}. Read it with ${READS_OF[kind.type]}`,
  );
}

export function requireKind(spec: Pick<ReadSpec, 'name' | 'kind'>, wanted?: StoreKindName): void {
  if (wanted !== undefined && wanted !== spec.kind.type) refuseKind(spec, `not a ${wanted} store`);
}

/** The bounds on rows' times that select what a TimeRange means. JSON holds no infinities. */
export function timesOf(kind: StoreKind, range: TimeRange): Partial<RowRange> {
  const [from, to] = [range.from, range.to].map(
    (time) => time && Math.max(-1, Math.min(time, Number.MAX_SAFE_INTEGER)),
  );
  return kind.type === 'session' ? { from, latestStart: to } : { from, to };
}

export function toByteRange<K>(
  range: KeyRange<K>,
  serialize: (key: K) => Buffer | undefined,
): ByteRange {
  const bound = (name: (typeof KEY_BOUNDS)[number]): Buffer =>
    serialize(range[name] as K) ?? refuseOption(`range.${name}`, 'serializes to null');
  const given = KEY_BOUNDS.filter((name) => range[name] !== undefined);
  const [lower, upper] = toInterval(Object.fromEntries(given.map((name) => [name, bound(name)])));
  const { reverse = false } = range;
  return { lower: Buffer.from(lower), upper: upper && Buffer.from(upper), reverse };
}

export function rangeOfKey(key: Buffer, rest?: Partial<RowRange>): RowRange {
  return { lower: key, upper: keyAfter(key), oneKey: true, reverse: false, ...rest };
}

/** Each method checks its arguments at once. */
export class StoreReads {
  readonly kind: StoreKind;
  /** A key of the store, once a reader has fetched one for `Read.reordered`. */
  modelKey: unknown;
  private readonly innerKeyCodec: Codec<unknown>;
  private readonly keyCodec: Codec<unknown>;
  private readonly valueCodec: Codec<unknown>;

  /** `topic` is what the serdes are told. */
  constructor(
    readonly spec: ReadSpec,
    topic: string,
  ) {
    this.kind = spec.kind;
    this.innerKeyCodec = codecFor(spec.key, topic, true);
    this.keyCodec = changelogKeyCodec(spec.kind, this.innerKeyCodec);
    this.valueCodec = codecFor(spec.value, topic, false);
  }

  /** Of a key without any window. Undefined if it serializes to null. */
  serializeKey(key: unknown): Buffer | undefined {
    const writer = new ByteWriter();
    const length = writeNullable(writer, this.innerKeyCodec, key, new RecordCursor());
    return length < 0 ? undefined : writer.written();
  }

  /** Only its first row counts. */
  lookUp(key: unknown): Read<{ value: unknown; timestamp: number }> {
    requireKey(key);
    const { kind } = this;
    const decode = (row: RecordCursor): { value: unknown; timestamp: number } | undefined => {
      const value = row.readValue(this.valueCodec);
      return value === null ? undefined : { value, timestamp: row.timestamp };
    };
    if (!isWindowedKind(kind)) return { ...this.ofKey(key), decode };
    if (!isWindowed(key)) refuseKind(this.spec, 'whose keys are { key, window: { start, end } }');
    const { start, end } = key.window;
    const time = kind.type === 'session' ? end : start;
    return {
      // Backwards, the first row is the last duplicate, or the session that starts the latest.
      ...this.ofKey(key.key, { from: time, to: time, latestStart: start, reverse: true }),
      decode: (row) =>
        windowStartAt(kind, row.view, row.valueStart) === start ? decode(row) : undefined,
    };
  }

  range(range: KeyRange<unknown> & TimeRange): Read<[unknown, unknown]> {
    aRange(range, 'range');
    if ((range.from ?? range.to) !== undefined && !isWindowedKind(this.kind))
      refuseKind(this.spec, 'so its range() takes no from or to');
    return {
      range: () => ({
        ...toByteRange(range, (key) => this.serializeKey(key)),
        ...timesOf(this.kind, range),
      }),
      decode: this.entryOf,
    };
  }

  fetch(key: unknown, range: TimeRange = {}): Read<[unknown, unknown]> {
    if (!isWindowedKind(this.kind)) refuseKind(this.spec, 'so it has no windows to fetch');
    requireKey(key);
    aFetchRange(range, 'range');
    const rest = { ...timesOf(this.kind, range), reverse: range.reverse ?? false };
    return { ...this.ofKey(key, rest), decode: this.entryOf };
  }

  versions(key: unknown, range: TimeRange = {}): Read<VersionedValue<unknown>> {
    if (this.kind.type !== 'versioned')
      refuseKind(this.spec, "so it keeps no versions. That takes the store's historyRetentionMs");
    requireKey(key);
    aTimeRange(range, 'range');
    return {
      ...this.ofKey(key, { ...timesOf(this.kind, range), versions: true }),
      decode: (row) => {
        const value = row.readValue(this.valueCodec);
        const validTo = row.offset < 0 ? undefined : row.offset;
        return value === null ? undefined : { value, timestamp: row.timestamp, validTo };
      },
    };
  }

  asOf(key: unknown, timestampMs: number): Read<VersionedValue<unknown>> {
    aTime(timestampMs, 'timestampMs');
    return this.versions(key, { from: timestampMs, to: timestampMs });
  }

  /** Every key of the store, without any window. */
  keys(): Read<unknown> {
    return {
      range: () => EVERY_ROW,
      decode: (row) => {
        const key = row.readKey(this.keyCodec);
        return (isWindowedKind(this.kind) && isWindowed(key) ? key.key : key) ?? undefined;
      },
    };
  }

  private ofKey(key: unknown, rest?: Partial<RowRange>): Omit<Read<unknown>, 'decode'> {
    const rangeOf = (wanted: unknown): RowRange | undefined => {
      const bytes = this.serializeKey(wanted);
      return bytes && rangeOfKey(bytes, rest);
    };
    const range = (): RowRange | undefined => rangeOf(key);
    if (!writesPropertyOrder(this.spec.key) || !hasPropertyOrder(key)) return { range };
    return {
      range,
      reordered: (model) => {
        const reordered = inOrderOf(model, key);
        return reordered === key ? undefined : rangeOf(reordered);
      },
    };
  }

  private readonly entryOf = (row: RecordCursor): [unknown, unknown] | undefined => {
    const value = row.readValue(this.valueCodec);
    return value === null ? undefined : [row.readKey(this.keyCodec), value];
  };
}
