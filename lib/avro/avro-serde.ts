// Avro in Confluent's wire format: a zero byte, the schema's id as a big-endian i32, and the value.
import type { Type } from 'avsc';
import { type Site, acceleratedBy, isInternal, kindOf } from '../serdes/codec';
import { identifiedBy } from '../serdes/identity';
import type { Codec, PrepareContext, Serde, SerdeContext } from '../serdes/serde';
import { UnfitPart } from '../serdes/unfit';
import { systemClock } from '../support/clock';
import { withDeadline } from '../support/deadline';
import { messageOf, quote } from '../support/errors';
import { aString, refuseOption } from '../support/options';
import { ignore } from '../support/waiting';
import { parseSchemas } from './avsc-types';
import { encode } from './exact-tap';
import type { AvroSerdeOptions } from './options';
import { type OwnSchema, type Read, lacksLength, readerOf } from './reader';
import { type RegisteredSchema, type SchemaCache, remember } from './schema-cache';
import { PREFIX_SIZE, shortcutCodec } from './shortcut-codec';
import { type Writing, writingOf } from './writing';

/** How long a starting task waits for newer versions of a subject that has been loaded before. */
const REFRESH_TIMEOUT_MS = 2000;

/** What a serde knows of the keys or of the values of one topic. */
interface Side {
  readonly subject: string;
  /** The id of the serde's own schema, once `prepare(null)` has looked it up. */
  id?: number;
  /** Readers by the writer's schema id: first for users' topics, then for internal data. */
  readonly reads: readonly [Map<number, Read>, Map<number, Read>];
}

type Use = 'key' | 'internal' | 'output';

function useOf(isKey: boolean, isInternal: boolean): Use {
  if (isKey) return 'key';
  return isInternal ? 'internal' : 'output';
}

function idOf(bytes: Buffer): number | undefined {
  return bytes.length >= PREFIX_SIZE && bytes[0] === 0 ? bytes.readInt32BE(1) : undefined;
}

function textOf(schema: string | object): string {
  return typeof schema === 'string' && !/^\w+$/.test(schema) ? schema : JSON.stringify(schema);
}

/** Drops the varint that a value of Avro's type bytes starts with. */
function withoutLength(body: Buffer): Buffer {
  return body.subarray(body.findIndex((byte) => byte < 0x80) + 1);
}

/** Names the field that does not fit. avsc's own message would show the user's data. */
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
  readonly #own: OwnSchema | undefined;
  /** By topic, for values and for keys. */
  readonly #sides = [new Map<string, Side>(), new Map<string, Side>()] as const;
  /** Only a value on its way to a user's topic may be cut down to the schema's fields. */
  readonly #writings: Partial<Record<Use, Writing>> = {};
  readonly #loadedSubjects = new Set<string>();

  constructor(cache: SchemaCache, options: AvroSerdeOptions) {
    this.#cache = cache;
    this.#options = options;
    identifiedBy(this, (isKey) => {
      // A value's schema may evolve. A key's may not, because its id is part of the key's bytes.
      if (!isKey) return 'avro';
      return this.#own ? `avro ${this.#own.type.fingerprint().toString('hex')}` : null;
    });
    acceleratedBy(this, (site, general) => this.#codecFor(site, general));
    if (options.schema === undefined) return;
    try {
      const text = textOf(options.schema);
      const type = parseSchemas([text], options.typeOptions);
      this.#own = { text, type };
      this.#writings = {
        key: writingOf(type, { isKey: true, allowsExtraFields: false }),
        internal: writingOf(type, { isKey: false, allowsExtraFields: false }),
        output: writingOf(type, { isKey: false, allowsExtraFields: true }),
      };
    } catch (error) {
      refuseOption('options.schema', `is not an Avro schema: ${quote(messageOf(error))}`);
    }
  }

  serialize(value: T, context: SerdeContext): Buffer {
    const { id } = this.#sideOf(context);
    const { type } = this.#requireOwnSchema();
    if (id === undefined) throw new Error('its schema has no id yet. Await prepare(null) first');
    let body;
    try {
      body = encode(type, value);
    } catch {
      throw new Error(describeMismatch(type, value));
    }
    this.#refuseLoss(value, context);
    if (lacksLength(type, isInternal(context))) body = withoutLength(body);
    const bytes = Buffer.allocUnsafe(PREFIX_SIZE + body.length);
    bytes[0] = 0;
    bytes.set(body, bytes.writeInt32BE(id, 1));
    return bytes;
  }

  deserialize(bytes: Buffer, context: SerdeContext): T | null {
    const id = idOf(bytes);
    if (id === undefined) throw new Error("it does not start with a zero byte and a schema's id");
    const side = this.#sideOf(context);
    const reads = side.reads[isInternal(context) ? 1 : 0];
    let read = reads.get(id);
    if (!read) {
      const schema = this.#cache.get(side.subject, id);
      if (schema === null) throw new Error(`the registry has no schema ${id}`);
      if (!schema) throw new Error(`schema ${id} has not been fetched`);
      read = remember(reads, id, this.#readerOf(id, schema, isInternal(context)));
    }
    return read(bytes, PREFIX_SIZE) as T | null;
  }

  prepare(bytes: Buffer | null, context: PrepareContext): Promise<void> | undefined {
    if (bytes === null) return this.#prepareToWrite(context);
    const id = idOf(bytes);
    if (id === undefined) return undefined;
    const { subject } = this.#sideOf(context);
    if (this.#cache.get(subject, id) !== undefined) return undefined;
    return this.#cache.load(subject, id, context.signal);
  }

  #codecFor({ topic, isKey, isInternal = false }: Site, general: Codec<unknown>): Codec<unknown> {
    let known: Side | undefined;
    // The general path makes the side, since the user's `subject` may throw.
    const side = () => (known ??= this.#sides[isKey ? 1 : 0].get(topic));
    return shortcutCodec(general, {
      ownId: () => side()?.id,
      readOf: (id) => side()?.reads[isInternal ? 1 : 0].get(id)?.shortcut,
      writing: this.#writings[useOf(isKey, isInternal)],
    });
  }

  #sideOf({ topic, isKey }: SerdeContext): Side {
    const sides = this.#sides[isKey ? 1 : 0];
    let side = sides.get(topic);
    if (!side) {
      const { subject: subjectOf } = this.#options;
      const subject = subjectOf ? subjectOf(topic, isKey) : `${topic}-${isKey ? 'key' : 'value'}`;
      aString(subject, 'The result of options.subject');
      sides.set(topic, (side = { subject, reads: [new Map(), new Map()] }));
    }
    return side;
  }

  #refuseLoss(value: T, context: SerdeContext): void {
    try {
      this.#writings[useOf(context.isKey, isInternal(context))]?.checkLoss?.(value);
    } catch (cause) {
      if (!(cause instanceof UnfitPart)) throw cause;
      throw new Error(`Avro would change ${cause.describe()}`, { cause });
    }
  }

  #requireOwnSchema(): OwnSchema {
    return this.#own ?? refuseOption('options.schema', 'is needed for an Avro serde that writes');
  }

  async #prepareToWrite(context: PrepareContext): Promise<void> {
    const { isStore, signal } = context;
    const { autoRegister = true } = this.#options;
    const side = this.#sideOf(context);
    const { subject } = side;
    side.id ??= await this.#cache.idOf(
      subject,
      this.#requireOwnSchema().text,
      autoRegister,
      signal,
    );
    if (!isStore) return;
    if (this.#loadedSubjects.has(subject)) return this.#refresh(subject, signal);
    await this.#cache.loadSubject(subject, signal);
    this.#loadedSubjects.add(subject);
  }

  /** Ignores failures: a task that moves here rarely needs a newer schema, and must still start. */
  async #refresh(subject: string, signal: AbortSignal): Promise<void> {
    await withDeadline(systemClock, REFRESH_TIMEOUT_MS, [signal], (deadline, ended) =>
      deadline.race(this.#cache.loadSubject(subject, ended), 'The refresh took too long'),
    ).catch(ignore);
  }

  #readerOf(id: number, { format, texts }: RegisteredSchema, isInternal: boolean): Read {
    try {
      if (format !== 'AVRO') throw new Error(`it is a ${format} schema`);
      return readerOf(texts, this.#own, this.#options.typeOptions, isInternal);
    } catch (error) {
      const problem = `data of schema ${id} cannot be read: ${messageOf(error)}`;
      return () => {
        throw new Error(problem);
      };
    }
  }
}
