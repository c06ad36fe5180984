// The codec of Serdes.structured(). A value's bytes are a stored format:
//
//   c1 (a byte that starts no MessagePack and no UTF-8), the format's version, then MessagePack
//
// A Date is MessagePack's own timestamp. `Extension` lists the types that this format adds. Equal
// keys must have equal bytes, so a key's properties and the items of its maps and sets are sorted.
import { types } from 'node:util';
import { Decoder, Encoder, ExtData, ExtensionCodec } from '@msgpack/msgpack';
import { copyOf } from '../support/bytes';
import { StreambedError, messageOf, quote } from '../support/errors';
import { type Site, USE_WRITERS_SERDE, failRead, failWrite, kindOf } from './codec';
import { JsonCodec } from './json/codec';
import type { Codec } from './serde';
import { Ancestors, UnfitPart, instanceOf, isMereArray, isMereData } from './unfit';
import { isWellFormed } from './utf8';

const MARK = 0xc1;
const FORMAT = 1;
const HEAD = Uint8Array.of(MARK, FORMAT);

/** Each comment says what the extension's bytes are. */
const enum Extension {
  /** None. */
  undefined = 0,
  /** None. */
  negativeZero = 1,
  /** Decimal digits. */
  bigint = 2,
  /** The MessagePack of an array of pairs. */
  map = 3,
  /** The MessagePack of an array. */
  set = 4,
  /** The bytes themselves. */
  buffer = 5,
  /** The bytes themselves. */
  uint8Array = 6,
  /** UTF-16LE, for a string that the library's UTF-8 would change. */
  string = 7,
  /** As for a map, for an object with a name that the library would change or refuse. */
  object = 8,
}

const NO_BYTES = new Uint8Array(0);
const timestamps = ExtensionCodec.defaultCodec;

function decodeExtension(data: Uint8Array, type: Extension): unknown {
  switch (type) {
    case Extension.undefined:
      return undefined;
    case Extension.negativeZero:
      return -0;
    case Extension.bigint:
      return BigInt(Buffer.from(data).toString());
    case Extension.map:
      return new Map(decoder.decode(data) as [unknown, unknown][]);
    case Extension.set:
      return new Set(decoder.decode(data) as unknown[]);
    case Extension.buffer:
      return Buffer.from(data);
    case Extension.uint8Array:
      return new Uint8Array(data);
    case Extension.string:
      return Buffer.from(data).toString('utf16le');
    case Extension.object:
      return Object.fromEntries(decoder.decode(data) as [string, unknown][]);
    default: {
      const date = timestamps.decode(data, type, undefined);
      if (!types.isDate(date)) throw new Error('unknown extension type');
      return date;
    }
  }
}

const decoder: Decoder = new Decoder({
  extensionCodec: { tryToEncode: () => null, decode: decodeExtension },
});
// `Packer` refuses circular values, which is all that the library's limit is for.
const encoder = new Encoder({ maxDepth: Infinity });

/** The library replaces a lone surrogate in a long string, and drops a leading byte order mark. */
function survivesUtf8(text: string): boolean {
  return isWellFormed(text) && !text.startsWith('\ufeff');
}

/** Whether the object is of a built-in class itself, whose chain has `depth` prototypes. */
function isUnextended(object: object, depth = 2): boolean {
  let prototype: unknown = object;
  for (let step = 0; step <= depth && prototype !== null; step++)
    prototype = Object.getPrototypeOf(prototype);
  return prototype === null;
}

function inOrderOfBytes(items: readonly unknown[]): unknown[] {
  return items
    .map((item) => ({ item, bytes: encoder.encode(item) }))
    .sort((left, right) => Buffer.compare(left.bytes, right.bytes))
    .map(({ item }) => item);
}

/** Copies a value into the types that the library writes without loss, or throws an UnfitPart. */
class Packer {
  private readonly ancestors = new Ancestors();

  constructor(private readonly isKey: boolean) {}

  pack(value: unknown): unknown {
    switch (typeof value) {
      case 'boolean':
        return value;
      case 'number':
        // A NaN's bits depend on the processor that computed it, and the two zeros are one key.
        if (Number.isNaN(value)) return NaN;
        return Object.is(value, -0) && !this.isKey
          ? new ExtData(Extension.negativeZero, NO_BYTES)
          : value;
      case 'string':
        return survivesUtf8(value)
          ? value
          : new ExtData(Extension.string, Buffer.from(value, 'utf16le'));
      case 'bigint':
        return new ExtData(Extension.bigint, Buffer.from(String(value)));
      case 'undefined':
        return new ExtData(Extension.undefined, NO_BYTES);
      case 'object': {
        if (value === null) return null;
        this.ancestors.enter(value);
        const packed = this.packObject(value);
        this.ancestors.leave(value);
        return packed;
      }
      case 'function':
      case 'symbol':
        throw new UnfitPart(kindOf(value));
    }
  }

  private packObject(value: object): unknown {
    if (isMereArray(value)) return this.packItems(value);
    if (isMereData(value)) return this.packProperties(value);
    if (Buffer.isBuffer(value)) return new ExtData(Extension.buffer, value);
    if (types.isUint8Array(value) && isUnextended(value, 3))
      return new ExtData(Extension.uint8Array, value);
    if (isUnextended(value)) {
      if (types.isMap(value)) return this.extension(Extension.map, value);
      if (types.isSet(value)) return this.extension(Extension.set, value);
      if (types.isDate(value)) {
        if (Number.isNaN(value.getTime())) throw new UnfitPart('an invalid Date');
        // The library knows only the Date of its own realm.
        return new Date(value.getTime());
      }
    }
    throw new UnfitPart(instanceOf(value));
  }

  private packProperties(object: object): unknown {
    const entries = Object.entries(object);
    if (this.isKey) entries.sort(([left], [right]) => (left < right ? -1 : 1));
    for (const entry of entries) entry[1] = this.packPart(entry[1], entry[0]);
    if (entries.every(([name]) => name !== '__proto__' && survivesUtf8(name)))
      return Object.fromEntries(entries);
    const pairs = entries.map(([name, item]): unknown[] => [this.pack(name), item]);
    return new ExtData(Extension.object, encoder.encode(pairs));
  }

  private extension(type: Extension, items: Iterable<unknown>): ExtData {
    const packed = this.packItems(items);
    return new ExtData(type, encoder.encode(this.isKey ? inOrderOfBytes(packed) : packed));
  }

  private packItems(items: Iterable<unknown>): unknown[] {
    return Array.from(items, (item, index) => this.packPart(item, index));
  }

  private packPart(part: unknown, step: string | number): unknown {
    try {
      return this.pack(part);
    } catch (error) {
      throw UnfitPart.within(step, error);
    }
  }
}

export function structuredCodec(site: Site): Codec<unknown> {
  const json = new JsonCodec(site);
  return {
    read(source, view, start, end) {
      if (end - start < HEAD.length || source[start] !== MARK) {
        // A store may switch its values from JSON to this serde. Old keys would never be found.
        if (!site.isKey) return json.read(source, view, start, end);
        failRead(site, `Serdes.structured() did not write it. ${USE_WRITERS_SERDE}`);
      }
      const format = source[start + 1]!;
      if (format > FORMAT) {
        throw new StreambedError(
          'NEWER_FORMAT',
          `${quote(site.topic)} has data of Serdes.structured() in format ${format}, and this ` +
            `version of Streambed reads ${FORMAT}. Upgrade Streambed`,
        );
      }
      try {
        return decoder.decode(copyOf(source, start + HEAD.length, end)) ?? null;
      } catch (cause) {
        failRead(site, `Serdes.structured() did not write it. ${USE_WRITERS_SERDE}`, { cause });
      }
    },
    write(writer, value) {
      let bytes;
      try {
        bytes = encoder.encodeSharedRef(new Packer(site.isKey).pack(value));
      } catch (cause) {
        const problem =
          cause instanceof UnfitPart
            ? `Serdes.structured() cannot hold ${cause.describe()}`
            : `writing it threw ${quote(messageOf(cause))}`;
        failWrite(site, problem, 'Convert it to plain data, or pass another serde', { cause });
      }
      writer.writeBytes(HEAD);
      writer.writeBytes(bytes);
      return true;
    },
  };
}
