// Reads data that was written with one schema as values of the serde's own schema.
import { Type } from 'avsc';
import { parseSchemas } from './avsc-types';
import { InexactRead, decode } from './exact-tap';
import { FramingCheck } from './framing';
import { checkLogicalTypes, parseUnderlying } from './logical-types';
import { type ReadShortcut, readShortcutOf } from './shortcuts';

const BYTES = Type.forSchema('bytes');

export interface OwnSchema {
  readonly text: string;
  readonly type: Type;
}

export interface Read {
  (bytes: Buffer, start: number): unknown;
  /** Only data that needs no resolving has one. */
  shortcut?: ReadShortcut | undefined;
}

/**
 * Confluent's serializers write a value whose whole schema is `bytes` without Avro's length prefix.
 * If it has a logical type of avsc's, such as a decimal, stores and internal topics keep it.
 */
export function lacksLength(type: Type, isInternal: boolean): boolean {
  return type.typeName === 'bytes' || (!isInternal && type.branchName === 'bytes');
}

/** Throws if the schemas do not resolve. Without `own`, values are read as their writer's. */
export function readerOf(
  texts: readonly string[],
  own: OwnSchema | undefined,
  typeOptions: { readonly registry?: object } | undefined,
  isInternal: boolean,
): Read {
  const writer = parseSchemas(texts, typeOptions);
  const underlying = parseUnderlying(texts);
  if (own) checkLogicalTypes(parseUnderlying([own.text], typeOptions?.registry), underlying);
  const type = own?.type ?? writer;
  const reader = type.equals(writer) ? type : type.createResolver(writer);
  const framing = new FramingCheck(underlying);
  const read: Read = (bytes, start) => {
    framing.check(bytes, start);
    try {
      return decode(reader, bytes, start);
    } catch (error) {
      if (!(error instanceof InexactRead)) throw error;
      const path = framing.fieldAt(bytes, start, error.at);
      const where = path === '' ? 'the value' : `the field ${path}`;
      throw new Error(`${where} is ${error.message}`, { cause: error });
    }
  };
  if (lacksLength(writer, isInternal))
    return (bytes, start) => read(BYTES.toBuffer(bytes.subarray(start)), 0);
  if (reader === type) read.shortcut = readShortcutOf(type);
  return read;
}
