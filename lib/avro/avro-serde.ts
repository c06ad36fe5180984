// Avro in Confluent's wire format: a zero byte, the schema's id as a big-endian i32, and the value.
import { type Schema, Type } from 'avsc';
import { kindOf } from '../serdes/codec';
import type { PrepareContext, Serde, SerdeContext } from '../serdes/serde';
import { messageOf, quote } from '../support/errors';
import { aString, refuseOption } from '../support/options';
import { ignore } from '../support/waiting';
import { FramingCheck } from './framing';
import type { AvroSerdeOptions } from './options';
import { type RegisteredSchema, type SchemaCache, remember } from './schema-cache';

const PREFIX_SIZE = 5;
/** How long a task that could run without the registry waits to hear of newer schemas. */
const REFRESH_TIMEOUT_MS = 2000;

type Read = (bytes: Buffer) => unknown;

function idOf(bytes: Buffer): number | undefined {
  return bytes.length >= PREFIX_SIZE && bytes[0] === 0 ? bytes.readInt32BE(1) : undefined;
}

/** Parses the last text, which may use the names that the others define. */
function parse(texts: readonly string[], typeOptions: object = {}): Type {
  const registry = { ...(typeOptions as { registry?: Record<string, Type> }).registry };
  const options = { omitRecordMethods: true, ...typeOptions, registry };
  return texts.map((text) => Type.forSchema(JSON.parse(text) as Schema, options)).at(-1)!;
}

function textOf(schema: string | object): string {
  return typeof schema === 'string' && !/^\w+$/.test(schema) ? schema : JSON.stringify(schema);
}

/** avsc's own message would show the value. */
function describeMismatch(type: Type, value: unknown): string {
  let problem: string | undefined;
  type.isValid(value, {
    errorHook(path: string[], part: unknown, wanted: Type) {
      const where = path.length > 0 ? `the field ${path.join('.')}` : 'the value';
      const expected = wanted.name ?? wanted.typeName.replace(/:.*/, '');
      problem ??= `${where} is ${kindOf(part)}, which does not fit its ${expected} in the schema`;
    },
  });
  return problem ?? 'the value does not fit the schema';
}

export class AvroSerde<T> implements Serde<T> {
  readonly #cache: SchemaCache;
  readonly #options: AvroSerdeOptions;
  readonly #own: { readonly text: string; readonly type: Type } | undefined;
  readonly #reads = new Map<number, Read>();
  /** The schema's id by topic, for values and for keys. */
  readonly #ids = [new Map<string, number>(), new Map<string, number>()] as const;
  readonly #loadedSubjects = new Set<string>();

  constructor(cache: SchemaCache, options: AvroSerdeOptions) {
    this.#cache = cache;
    this.#options = options;
    if (options.schema === undefined) return;
    try {
      const text = textOf(options.schema);
      this.#own = { text, type: parse([text], options.typeOptions) };
    } catch (error) {
      refuseOption('options.schema', `is not an Avro schema: ${quote(messageOf(error))}`);
    }
  }

  serialize(value: T, { topic, isKey }: SerdeContext): Buffer {
    const id = this.#ids[isKey ? 1 : 0].get(topic);
    const { type } = this.#writer();
    if (id === undefined) throw new Error('its schema has no id yet. Await prepare(null) first');
    let body;
    try {
      body = type.toBuffer(value);
    } catch {
      throw new Error(describeMismatch(type, value));
    }
    // Confluent's serializers write the schema "bytes" with no length.
    if (type.typeName === 'bytes') body = value as Buffer;
    const bytes = Buffer.allocUnsafe(PREFIX_SIZE + body.length);
    bytes[0] = 0;
    bytes.set(body, bytes.writeInt32BE(id, 1));
    return bytes;
  }

  deserialize(bytes: Buffer): T | null {
    const id = idOf(bytes);
    if (id === undefined) throw new Error("it does not start with a zero byte and a schema's id");
    let read = this.#reads.get(id);
    if (!read) {
      const schema = this.#cache.get(id);
      if (schema === null) throw new Error(`the registry has no schema ${id}`);
      if (!schema) throw new Error(`schema ${id} has not been fetched`);
      read = remember(this.#reads, id, this.#readerOf(id, schema));
    }
    return read(bytes) as T | null;
  }

  prepare(bytes: Buffer | null, context: PrepareContext): Promise<void> | undefined {
    if (bytes === null) return this.#prepareToWrite(context);
    const id = idOf(bytes);
    if (id === undefined || this.#cache.get(id) !== undefined) return undefined;
    return this.#cache.load(id, context.signal);
  }

  #writer(): { text: string; type: Type } {
    return this.#own ?? refuseOption('options.schema', 'is needed for an Avro serde that writes');
  }

  async #prepareToWrite({ topic, isKey, isStore, signal }: PrepareContext): Promise<void> {
    const { subject: subjectOf, autoRegister = true } = this.#options;
    const subject = subjectOf ? subjectOf(topic, isKey) : `${topic}-${isKey ? 'key' : 'value'}`;
    aString(subject, 'The result of options.subject');
    const ids = this.#ids[isKey ? 1 : 0];
    if (!ids.has(topic))
      ids.set(topic, await this.#cache.idOf(subject, this.#writer().text, autoRegister, signal));
    if (!isStore) return;
    if (this.#loadedSubjects.has(subject)) return this.#refresh(subject, signal);
    await this.#cache.loadSubject(subject, signal);
    this.#loadedSubjects.add(subject);
  }

  /** A registry that is down must not stop a task that moves here, which rarely needs it. */
  async #refresh(subject: string, signal: AbortSignal): Promise<void> {
    const refresh = new AbortController();
    const giveUp = (): void => {
      refresh.abort();
    };
    const timer = setTimeout(giveUp, REFRESH_TIMEOUT_MS);
    signal.addEventListener('abort', giveUp);
    await this.#cache.loadSubject(subject, refresh.signal).catch(ignore);
    signal.removeEventListener('abort', giveUp);
    clearTimeout(timer);
  }

  #readerOf(id: number, { format, texts }: RegisteredSchema): Read {
    try {
      if (format !== 'AVRO') throw new Error(`it is a ${format} schema`);
      const writer = parse(texts, this.#options.typeOptions);
      const reader = this.#own?.type ?? writer;
      const resolver = reader.equals(writer) ? undefined : reader.createResolver(writer);
      if (writer.typeName === 'bytes') {
        const decode = (bytes: Buffer): unknown => reader.fromBuffer(bytes, resolver);
        return (bytes) => decode(writer.toBuffer(bytes.subarray(PREFIX_SIZE)));
      }
      const framing = new FramingCheck(parse(texts));
      return (bytes) => {
        framing.check(bytes, PREFIX_SIZE);
        return reader.decode(bytes, PREFIX_SIZE, resolver).value as unknown;
      };
    } catch (error) {
      const problem = `data of schema ${id} cannot be read: ${messageOf(error)}`;
      return () => {
        throw new Error(problem);
      };
    }
  }
}
