// Feeds and checks both sides of a race, through java/Referee.java.
import type { Program } from '../program';
import type { Host } from '../suite';
import type { Latency } from './figures';
import type { Comparison, Shape, Size, Workload } from './workloads';

/** The files that decide the records of each shape. The rest come from Inputs.java alone. */
const GENERATORS: Partial<Record<Shape, string>> = {
  nexmark: 'bench/java/nexmark/NexmarkEvents.java',
  shop: 'bench/java/shop/ShopInput.java',
  avro: 'bench/java/avro/AvroInput.java',
};

export interface InputSpec extends Size {
  readonly shape: Shape;
}

/** Topics that hold an input. */
export interface Input {
  readonly spec: InputSpec;
  /** Starts the topics' names. An app with this id restores from a changelog's topic. */
  readonly name: string;
  readonly topics: readonly string[];
  /** The topics that the app's tasks read, which leaves out that of a global table. */
  readonly consumed: readonly string[];
  /** In the consumed topics. */
  readonly records: number;
  /** Of the right final result. */
  readonly digest: string;
}

/** Live input for a running app: a lead-in, and then periods that are measured. */
export interface Pace {
  readonly recordsPerSecond: number;
  readonly leadInMs: number;
  readonly periodMs: number;
  readonly periods: number;
}

/** An app's group, the topics that it consumes, and its output. */
export interface Route {
  readonly topics: readonly string[];
  readonly output: string;
  readonly group: string;
}

/** A digest of an output topic, which covers at least the first `size` of its offsets. */
export interface Output {
  readonly size: number;
  readonly digest: string;
}

export class Referee {
  constructor(
    private readonly host: Host,
    private readonly program: Program,
  ) {}

  async create(topics: readonly string[]): Promise<void> {
    await this.#ask({ action: 'create', topics });
  }

  async deleteStartingWith(prefixes: readonly string[]): Promise<void> {
    await this.#ask({ action: 'delete', topics: prefixes });
  }

  /** The name says all that decides the records, so that topics that are filled can be kept. */
  async load({ shape, suite, topics: kinds = ['input'] }: Workload, size: Size): Promise<Input> {
    const { dictionary, fingerprint } = this.host;
    const spec = { ...size, shape };
    const version = fingerprint(['bench/java/Inputs.java', GENERATORS[shape] ?? []].flat());
    const name = `bench-${shape}-${size.records}-${size.keys}-${version.slice(0, 8)}`;
    const topics = kinds.map((kind) => `${name}-${kind}`);
    const input = { ...spec, dictionary, query: suite };
    const { sizes, digest } = (await this.#ask({ action: 'load', topics, input })) as {
      sizes: number[];
      digest: string;
    };
    const consumed = topics.filter((topic) => !topic.endsWith('-labels'));
    const records = consumed.reduce((sum, topic) => sum + sizes[topics.indexOf(topic)]!, 0);
    return { spec, name, topics, consumed, records, digest };
  }

  /** Feeds records like those of `spec`, and resolves with each period's latency. */
  async pace(route: Route, spec: InputSpec, pace: Pace): Promise<Latency[]> {
    const seconds = (pace.leadInMs + pace.periods * pace.periodMs) / 1000;
    const records = Math.ceil(pace.recordsPerSecond * seconds);
    const input = { ...spec, records, dictionary: this.host.dictionary };
    return (await this.#ask({ action: 'pace', ...route, ...pace, input })) as Latency[];
  }

  /** Resolves once the app has committed all its input, and all of its internal topics. */
  async awaitSettled(route: Route): Promise<void> {
    await this.#ask({ action: 'await-settled', ...route });
  }

  /**
   * Calls `onSettled` each time that the app settles anew. Resolves once its output is the expected
   * one, or has stayed another for `patienceMs`.
   */
  async awaitResult(
    request: Route & Comparison & { expected: string; patienceMs: number },
    onSettled: () => Promise<void>,
  ): Promise<Output> {
    let line = await this.program.ask({ action: 'await-result', ...request });
    for (; line === 'settled'; line = await this.program.next()) await onSettled();
    return JSON.parse(line) as Output;
  }

  /** The digest of all that a closed app wrote. The topic is read again only if it has grown. */
  async finalDigest(output: string, comparison: Comparison, last: Output): Promise<string> {
    if ((await this.#ask({ action: 'size', topics: [output] })) === last.size) return last.digest;
    const request = { action: 'digest', topics: [], output, ...comparison };
    return ((await this.#ask(request)) as Output).digest;
  }

  async #ask(request: object): Promise<unknown> {
    return JSON.parse(await this.program.ask(request));
  }
}
