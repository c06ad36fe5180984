// How a table's changes travel to their new keys. The value in the repartition topic is
//
//   old ‖ 00      new ‖ 01      zig-zag varint length of new ‖ new ‖ old ‖ 02
import { types } from 'node:util';
import type { RecordCursor } from '../../log/batch';
import { builtIn, codecFor, failRead, failWrite } from '../../serdes/codec';
import { identified } from '../../serdes/identity';
import type { HeaderSource, Serde } from '../../serdes/serde';
import type { ByteWriter } from '../../support/bytes';
import { fanOut } from '../../topology/graph';
import { culpritOf, pairFrom } from '../graph/callback-results';
import type { CreateHandler } from '../graph/graph-builder';
import type { Callback } from '../graph/options';

/** What a row adds to its group and removes from it. At least one of the two is not null. */
export interface Change {
  added: unknown;
  removed: unknown;
}

const REMOVED = 0;
const ADDED = 1;
const BOTH = 2;
const MAX_VARINT_SIZE = 5;

export function changeSerde(inner: Serde<unknown>): Serde<Change> {
  const serde = builtIn<Change>((site) => {
    const codec = codecFor(inner, site.topic, false);
    const writePart = (writer: ByteWriter, part: unknown, record: HeaderSource): void => {
      if (part === null || codec.write(writer, part, record)) return;
      failWrite(
        site,
        'its serde returned null for a row of a grouped table',
        'Return bytes from serialize',
      );
    };
    const refuse = (): never =>
      failRead(
        site,
        'it is not a change to a grouped table. If the topology has changed, give groupBy() a new name',
      );
    return {
      read(bytes, view, start, end, record) {
        const last = end - 1;
        const kind = last < start ? undefined : bytes[last];
        if (kind === REMOVED)
          return { added: null, removed: codec.read(bytes, view, start, last, record) };
        if (kind === ADDED)
          return { added: codec.read(bytes, view, start, last, record), removed: null };
        if (kind !== BOTH) refuse();
        let at = start;
        let zigZag = 0;
        do {
          if (at === last || at - start === MAX_VARINT_SIZE) refuse();
          zigZag |= (bytes[at]! & 0x7f) << (7 * (at - start));
        } while (bytes[at++]! >= 0x80);
        const middle = at + (zigZag >>> 1);
        if (zigZag & 1 || middle > last) refuse();
        return {
          added: codec.read(bytes, view, at, middle, record),
          removed: codec.read(bytes, view, middle, last, record),
        };
      },
      write(writer, { added, removed }, record) {
        const start = writer.length;
        const kind = added === null ? REMOVED : removed === null ? ADDED : BOTH;
        writePart(writer, added, record);
        if (kind === BOTH) prefixWithLength(writer, start);
        writePart(writer, removed, record);
        const at = writer.skip(1);
        writer.buffer[at] = kind;
        return true;
      },
    };
  });
  return identified('change', [inner], serde);
}

/** Inserts the varint length of all that was written since `start`. */
function prefixWithLength(writer: ByteWriter, start: number): void {
  let rest = (writer.length - start) * 2;
  const size = Math.ceil((32 - Math.clz32(rest | 1)) / 7);
  const end = writer.skip(size);
  writer.buffer.copyWithin(start + size, start, end);
  for (let at = start; at < start + size; at++, rest >>>= 7) {
    writer.buffer[at] = (rest & 0x7f) | (rest > 0x7f ? 0x80 : 0);
  }
}

/** Forwards one change if a row stays in its group, or else one each to its old and new group. */
export function regrouping(selector: Callback, isVersioned: boolean): CreateHandler {
  const culprit = culpritOf('groupBy');
  const select = (
    key: unknown,
    value: unknown,
    record: RecordCursor,
  ): readonly unknown[] | undefined => {
    if (value === null) return undefined;
    const pair = pairFrom(selector(key, value, record), culprit);
    return (pair[0] ?? null) === null || (pair[1] ?? null) === null ? undefined : pair;
  };
  return (_task, children) => {
    const forward = fanOut(children);
    // One object can be reused, because the children are sinks, which serialize it at once.
    const change: Change = { added: null, removed: null };
    const send = (key: unknown, added: unknown, removed: unknown, record: RecordCursor): void => {
      change.added = added;
      change.removed = removed;
      forward(key, change, record);
    };
    return (key, value, record, oldValue) => {
      if (isVersioned && record.isSuperseded) return;
      const next = select(key, value, record);
      const previous = select(key, oldValue, record);
      if (previous && next && isSameKey(previous[0], next[0])) {
        send(previous[0], next[1], previous[1], record);
        return;
      }
      if (previous) send(previous[0], null, previous[1], record);
      if (next) send(next[0], next[1], null, record);
    };
  };
}

/**
 * True only if the keys must serialize to the same bytes, so the order of properties counts and
 * class instances never match. A false negative costs one intermediate result, whereas a false
 * positive would lose a row.
 */
function isSameKey(a: unknown, b: unknown): boolean {
  if (Object.is(a, b)) return true;
  if (types.isUint8Array(a) && types.isUint8Array(b)) return Buffer.compare(a, b) === 0;
  if (!isPlain(a) || !isPlain(b) || Array.isArray(a) !== Array.isArray(b)) return false;
  const names = Object.keys(a);
  const others = Object.keys(b);
  return (
    names.length === others.length &&
    names.every((name, index) => name === others[index] && isSameKey(a[name], b[name]))
  );
}

function isPlain(value: unknown): value is Record<string, unknown> {
  if (typeof value !== 'object' || value === null) return false;
  return (
    Array.isArray(value) || Object.getPrototypeOf(Object.getPrototypeOf(value) ?? value) === null
  );
}
