// Feeds and checks both sides of a race, through java/Referee.java.
import type { Program } from '../program';
import type { Host } from '../suite';
import type { Latency } from './figures';
import type { Shape, Size } from './workloads';

/** Of every topic, as in java/Referee.java. */
export const PARTITIONS = 4;

export interface InputSpec extends Size {
  readonly shape: Shape;
}

/** Topics that hold an input. */
export interface Input {
  readonly spec: InputSpec;
  /** Starts the topics' names. An app with this id restores from a changelog's topic. */
  readonly name: string;
  readonly topics: readonly string[];
  /** The records in each topic. */
  readonly sizes: readonly number[];
  /** How many records pass the topology's last `peek`. */
  readonly tally: number;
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

/** The topics and the group of an app that is fed live. */
export interface Route {
  readonly topics: readonly string[];
  readonly repartitions: readonly string[];
  readonly output: string;
  readonly group: string;
}

const TOPIC_SUFFIXES: Partial<Record<Shape, string[]>> = {
  customers: ['orders', 'customers'],
  payments: ['orders', 'payments'],
  changelog: ['counts-changelog'],
};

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

  /** The name says all that decides the records, so that topics of an earlier run can be kept. */
  async load(spec: InputSpec): Promise<Input> {
    const { dictionary, fingerprint } = this.host;
    const version = fingerprint(['bench/java/Inputs.java']).slice(0, 8);
    const name = `bench-${spec.shape}-${spec.records}-${spec.keys}-${version}`;
    const topics = (TOPIC_SUFFIXES[spec.shape] ?? ['input']).map((suffix) => `${name}-${suffix}`);
    const loaded = await this.#ask({ action: 'load', topics, input: { ...spec, dictionary } });
    return { ...(loaded as Omit<Input, 'spec' | 'name' | 'topics'>), spec, name, topics };
  }

  /** Feeds records like those of `spec`, and resolves with each period's latency. */
  async pace(route: Route, spec: InputSpec, pace: Pace): Promise<Latency[]> {
    const seconds = (pace.leadInMs + pace.periods * pace.periodMs) / 1000;
    const records = Math.ceil(pace.recordsPerSecond * seconds);
    const input = { ...spec, records, dictionary: this.host.dictionary };
    return (await this.#ask({ action: 'pace', ...route, ...pace, input })) as Latency[];
  }

  /** Of each key's last value, or else of all records. */
  async digest(topic: string, lastValues: boolean): Promise<string> {
    return (await this.#ask({ action: 'digest', topics: [topic], lastValues })) as string;
  }

  async #ask(request: object): Promise<unknown> {
    return JSON.parse(await this.program.ask(request));
  }
}
