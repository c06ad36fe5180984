// Converts keys and values between their bytes and the text that the user types and reads.
import { isUtf8 } from 'node:buffer';
import { types } from 'node:util';
import { aSerde, codecFor } from '../serdes/codec';
import { parseExactly } from '../serdes/json/exact-reader';
import { whenPrepared } from '../serdes/preparation';
import type { HeaderSource, Serde } from '../serdes/serde';
import { Serdes } from '../serdes/serdes';
import { ByteWriter, viewOf } from '../support/bytes';
import { quote } from '../support/errors';
import { refuseUsage, suggestion } from './exit';
import { isPlainAscii } from './terminal';
import { loadModule } from './user-module';

const HEX_MARK = 'hex:';
const NO_RECORD: HeaderSource = { headers: [] };

const { signal: NEVER } = new AbortController();

/** Runs `attempt`, and runs it again after waiting if one of its serdes must prepare first. */
export function prepared<T>(attempt: () => T): T | Promise<T> {
  return whenPrepared(attempt, NEVER);
}

export const SERDE_HELP = [
  'A serde is auto (the default: text as it is, other bytes as hex:00ff), hex, base64, string,',
  'json, structured, long, bigint, int, short, double, float, boolean, uuid, bytes, or',
  './module.js#export.',
];

function encodedAs(encoding: 'hex' | 'base64'): Serde<string> {
  return {
    deserialize: (bytes) => bytes.toString(encoding),
    serialize(text) {
      // Node skips characters that it cannot decode, which would silently give another key.
      const bytes = Buffer.from(text, encoding);
      const plain = (digits: string): string =>
        encoding === 'hex' ? digits.toLowerCase() : digits.replace(/=+$/, '');
      if (plain(bytes.toString(encoding)) === plain(text)) return bytes;
      throw new Error(`it is not ${encoding}`);
    },
  };
}

const hex = encodedAs('hex');

/** Shows bytes as text if they are plain, and else as hex. Different bytes never look the same. */
export function showLosslessly(bytes: Buffer): string {
  const text = isUtf8(bytes) ? bytes.toString() : HEX_MARK;
  const isPlain = !text.startsWith(HEX_MARK) && !/[^\t\n\r -~\xa0-\uffff]/.test(text);
  return isPlain ? text : HEX_MARK + bytes.toString('hex');
}

const auto: Serde<string> = {
  deserialize: showLosslessly,
  serialize: (text, context) =>
    text.startsWith(HEX_MARK)
      ? hex.serialize(text.slice(HEX_MARK.length), context)
      : Buffer.from(text),
};

function jsonOrText(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

function exactJsonOrText(text: string): unknown {
  return jsonOrText(text) === text ? text : parseExactly(text, true);
}

const asText = (text: string): string => text;
const asBigint = (text: string): unknown => (/^-?\d+$/.test(text) ? BigInt(text) : text);
const asFloat = (text: string): unknown =>
  /^(NaN|-?Infinity)$/.test(text) ? Number(text) : jsonOrText(text);

/** Each serde, and how its values are typed on a command line. */
const NAMED = new Map<string, readonly [Serde<unknown>, (text: string) => unknown]>([
  ['auto', [auto, asText]],
  ['hex', [hex, asText]],
  ['bytes', [hex, asText]],
  ['base64', [encodedAs('base64'), asText]],
  ['string', [Serdes.string, asText]],
  ['uuid', [Serdes.uuid, asText]],
  ['json', [Serdes.json(), exactJsonOrText]],
  ['structured', [Serdes.structured(), exactJsonOrText]],
  ['long', [Serdes.long, jsonOrText]],
  ['bigint', [Serdes.bigint, asBigint]],
  ['int', [Serdes.int, jsonOrText]],
  ['short', [Serdes.short, jsonOrText]],
  ['double', [Serdes.double, asFloat]],
  ['float', [Serdes.float, asFloat]],
  ['boolean', [Serdes.boolean, jsonOrText]],
]);

async function importSerde(specifier: string): Promise<Serde<unknown>> {
  const [, file = specifier, name = 'default'] = /^(.*)#([\w$]+)$/s.exec(specifier) ?? [];
  const serde = (await loadModule(file))(name);
  aSerde(serde, `The export ${quote(name)} of ${quote(file)}`);
  return serde as Serde<unknown>;
}

/** The serde that `--key` or `--value` names. */
export class Format {
  static async named(side: 'key' | 'value', name = 'auto'): Promise<Format> {
    const named = NAMED.get(name);
    if (named) return new Format(side === 'key', ...named);
    if (/[./\\]/.test(name)) return new Format(side === 'key', await importSerde(name), jsonOrText);
    const hint = suggestion(name, [...NAMED.keys()]);
    refuseUsage(`There is no serde ${quote(name)}.${hint} Name a module as ./file.js#export.`);
  }

  private constructor(
    private readonly isKey: boolean,
    private readonly serde: Serde<unknown>,
    private readonly fromText: (text: string) => unknown,
  ) {}

  /** Throws DESERIALIZATION_FAILED. */
  read(bytes: Buffer, topic: string, record = NO_RECORD, isInternal = true): unknown {
    const codec = codecFor(this.serde, topic, this.isKey, isInternal);
    return codec.read(bytes, viewOf(bytes), 0, bytes.length, record);
  }

  /** Throws SERIALIZATION_FAILED. */
  write(item: unknown, topic: string, record = NO_RECORD): Buffer | null {
    const writer = new ByteWriter(64);
    const codec = codecFor(this.serde, topic, this.isKey);
    return item !== null && codec.write(writer, item, record) ? writer.written() : null;
  }

  parse(text: string, topic: string): Buffer {
    const bytes = this.write(this.fromText(text), topic);
    return bytes ?? refuseUsage(`The key ${quote(text)} serializes to null, which no row has.`);
  }
}

/** A replacer for what JSON would refuse or lose: bytes, maps, sets, bigints, NaN and infinity. */
function keepInJson(this: unknown, name: string, converted: unknown): unknown {
  const item = (this as Record<string, unknown>)[name];
  if (types.isUint8Array(item)) return HEX_MARK + Buffer.from(item).toString('hex');
  if (types.isMap(item) || types.isSet(item)) return [...item];
  const needsString = typeof item === 'bigint' || (typeof item === 'number' && !isFinite(item));
  return needsString ? String(item) : converted;
}

/** Converts a serde's result to data that JSON can hold. */
export function toPlain(item: unknown): unknown {
  if (typeof item === 'string' || Number.isFinite(item)) return item;
  return JSON.parse(JSON.stringify(item, keepInJson));
}

/** Plain data as one cell of a line. Text is quoted only where it could be misread. */
export function toCell(item: unknown): string {
  if (typeof item !== 'string') return JSON.stringify(item);
  const isUnclear = item === '' || item.startsWith('"') || item.trim() !== item;
  const hasHidden = !isPlainAscii(item) && /[\p{C}\p{Zl}\p{Zp}]/u.test(item);
  return isUnclear || hasHidden ? JSON.stringify(item) : item;
}
