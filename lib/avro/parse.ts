import { type Schema, Type } from 'avsc';

/** Parses the last text, which may use the names that the others define. */
export function parseSchemas(texts: readonly string[], typeOptions: object = {}): Type {
  const registry = { ...(typeOptions as { registry?: Record<string, Type> }).registry };
  const options = { omitRecordMethods: true, ...typeOptions, registry };
  return texts.map((text) => Type.forSchema(JSON.parse(text) as Schema, options)).at(-1)!;
}
