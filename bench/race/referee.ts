// Feeds and checks both sides of a race, through java/Referee.java.
import type { Program } from '../program';
import type { Host } from '../suite';
import type { Shape, Size } from './workloads';

/** Of every topic, as in java/Referee.java. */
export const PARTITIONS = 4;

export interface InputSpec extends Size {
  readonly shape: Shape;
}

/** Topics that hold an input. */
export interface Input {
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
    return { ...(loaded as Omit<Input, 'name' | 'topics'>), name, topics };
  }

  /** Of each key's last value, or else of all records. */
  async digest(topic: string, lastValues: boolean): Promise<string> {
    return (await this.#ask({ action: 'digest', topics: [topic], lastValues })) as string;
  }

  async #ask(request: object): Promise<unknown> {
    return JSON.parse(await this.program.ask(request));
  }
}
