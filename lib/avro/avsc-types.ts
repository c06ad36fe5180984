// Parses schemas into avsc's types, and describes the members that avsc's own typings lack.
import { type Schema, Type } from 'avsc';

/** Parses the last text, which may use the names that the others define. */
export function parseSchemas(texts: readonly string[], typeOptions: object = {}): Type {
  const registry = { ...(typeOptions as { registry?: Record<string, Type> }).registry };
  const options = { omitRecordMethods: true, ...typeOptions, registry };
  return texts.map((text) => Type.forSchema(JSON.parse(text) as Schema, options)).at(-1)!;
}

/** Any of avsc's types. Each kind of type has only its own members. */
export interface AvscType {
  readonly typeName: string;
  readonly size?: number;
  readonly symbols?: readonly string[];
  readonly recordConstructor?: unknown;
  /** Wraps its values in a wrapped union. */
  readonly _branchConstructor?: unknown;
  readonly itemsType?: AvscType;
  readonly valuesType?: AvscType;
  readonly fields?: readonly Field[];
  readonly types?: readonly AvscType[];
  readonly underlyingType?: AvscType;
  /** The property that holds its values in a wrapped union. */
  readonly branchName?: string | undefined;
  /** Throws if it cannot read what `writer` writes. */
  createResolver(writer: AvscType): unknown;
  toBuffer(value: unknown): Buffer;
}

export interface Field {
  readonly name: string;
  readonly aliases: readonly string[];
  readonly type: AvscType;
  /** Undefined if it has none. */
  defaultValue(): unknown;
}
