// What is known of one registry's schemas. Serdes read it synchronously, and fill it in `prepare`.
import { quote } from '../support/errors';
import { isRecord } from '../support/options';
import { Limiter, ignore, untilAborted } from '../support/waiting';
import { type RegistryClient, type RegistryRequest, registryError } from './registry-client';

const SUBJECT_NOT_FOUND = 40401;
const VERSION_NOT_FOUND = 40402;
const SCHEMA_NOT_FOUND = 40403;
const MAX_REMEMBERED = 10_000;
const MAX_REFERENCES = 1000;
const CONCURRENT_REQUESTS = 8;
/** For so long, an id that the registry does not know is not asked for again. */
const ABSENCE_MS = 10_000;

export interface RegisteredSchema {
  /** AVRO, PROTOBUF or JSON. */
  readonly format: string;
  /** The schemas that it refers to, each after its own references, and last the schema itself. */
  readonly texts: readonly string[];
}

interface Entry {
  readonly id?: number;
  readonly schema: string;
  readonly schemaType?: string;
  readonly references?: readonly { subject: string; version: number }[] | null;
}

/** Forgets the oldest entry of a full map. */
export function remember<K, V>(map: Map<K, V>, key: K, value: V): V {
  if (map.set(key, value).size > MAX_REMEMBERED) map.delete(map.keys().next().value as K);
  return value;
}

function subjectPath(subject: string): string {
  return `/subjects/${encodeURIComponent(subject)}`;
}

function malformed(what: string): never {
  throw registryError(`gave an answer that is not ${what}`);
}

function asEntry(answer: unknown): Entry {
  const isEntry =
    isRecord(answer) && typeof answer.schema === 'string' && Array.isArray(answer.references ?? []);
  return isEntry ? (answer as unknown as Entry) : malformed('a schema');
}

function idIn(answer: unknown): number {
  const id = isRecord(answer) ? answer.id : undefined;
  return typeof id === 'number' && (id | 0) === id ? id : malformed("a schema's id");
}

export class SchemaCache {
  private readonly schemas = new Map<number, RegisteredSchema>();
  private readonly absentAtMs = new Map<number, number>();
  private readonly versions = new Map<string, Entry>();
  private readonly underWay = new Map<string, { answer: Promise<unknown>; signal: AbortSignal }>();
  private readonly limiter = new Limiter(CONCURRENT_REQUESTS);

  constructor(private readonly client: RegistryClient) {}

  /** Null if the registry has just said that it has none, and undefined if it must be asked. */
  get(id: number): RegisteredSchema | null | undefined {
    const schema = this.schemas.get(id);
    if (schema) return schema;
    return performance.now() - (this.absentAtMs.get(id) ?? -Infinity) < ABSENCE_MS
      ? null
      : undefined;
  }

  async load(id: number, signal: AbortSignal): Promise<void> {
    const answer = await this.ask(
      { path: `/schemas/ids/${id}`, absent: [SCHEMA_NOT_FOUND] },
      signal,
    );
    if (answer === undefined) remember(this.absentAtMs, id, performance.now());
    else await this.add(id, asEntry(answer), signal);
  }

  /** Loads every version that the subject has had. */
  async loadSubject(subject: string, signal: AbortSignal): Promise<void> {
    const path = `${subjectPath(subject)}/versions?deleted=true`;
    const versions = (await this.ask({ path, absent: [SUBJECT_NOT_FOUND] }, signal)) ?? [];
    if (!Array.isArray(versions)) malformed('a list of versions');
    for (const version of versions) {
      const entry = await this.version(subject, version as number, signal);
      if (entry && !this.schemas.has(idIn(entry))) await this.add(idIn(entry), entry, signal);
    }
  }

  /** Looks before it registers, so that a schema that is there takes no right to write. */
  async idOf(
    subject: string,
    schema: string,
    mayRegister: boolean,
    signal: AbortSignal,
  ): Promise<number> {
    const lookup = { path: subjectPath(subject), body: { schema } };
    let answer = await this.ask(
      { ...lookup, absent: [SUBJECT_NOT_FOUND, SCHEMA_NOT_FOUND] },
      signal,
    );
    if (answer === undefined && !mayRegister) {
      throw registryError(
        `does not have this schema under the subject ${quote(subject)}, and autoRegister is false. Register it there`,
      );
    }
    answer ??= await this.ask({ ...lookup, path: `${lookup.path}/versions` }, signal);
    const id = idIn(answer);
    remember(this.schemas, id, { format: 'AVRO', texts: [schema] });
    return id;
  }

  private async add(id: number, root: Entry, signal: AbortSignal): Promise<void> {
    const texts: string[] = [];
    const seen = new Set<string>();
    const visit = async ({ schema, references }: Entry): Promise<void> => {
      for (const { subject, version } of references ?? []) {
        const name = `version ${version} of ${quote(subject)}`;
        if (seen.has(name)) continue;
        if (seen.add(name).size > MAX_REFERENCES)
          throw registryError(`has over ${MAX_REFERENCES} references in schema ${id}`);
        const entry = await this.version(subject, version, signal);
        if (!entry) throw registryError(`has lost ${name}, which schema ${id} refers to`);
        await visit(entry);
      }
      texts.push(schema);
    };
    const format = root.schemaType ?? 'AVRO';
    if (format === 'AVRO') await visit(root);
    remember(this.schemas, id, { format, texts });
  }

  private async version(
    subject: string,
    version: number,
    signal: AbortSignal,
  ): Promise<Entry | undefined> {
    const path = `${subjectPath(subject)}/versions/${encodeURIComponent(version)}?deleted=true`;
    const known = this.versions.get(path);
    if (known) return known;
    const answer = await this.ask({ path, absent: [SUBJECT_NOT_FOUND, VERSION_NOT_FOUND] }, signal);
    return answer === undefined ? undefined : remember(this.versions, path, asEntry(answer));
  }

  /** Many tasks want the same at once, and share one request unless its first caller gives up. */
  private async ask(request: RegistryRequest, signal: AbortSignal): Promise<unknown> {
    const key = JSON.stringify(request);
    for (let shared; (shared = this.underWay.get(key));) {
      await untilAborted(shared.answer.catch(ignore), signal);
      if (!shared.signal.aborted) return shared.answer;
    }
    const answer = this.limiter
      .run(signal, () => this.client.ask(request, signal))
      .finally(() => this.underWay.delete(key));
    this.underWay.set(key, { answer, signal });
    return answer;
  }
}
