// Starts the processes of a race: the referee and the two engines.
import fs from 'node:fs';
import path from 'node:path';
import { Program } from '../program';
import { BenchError, type Context } from '../suite';
import { Referee } from './referee';
import { startRegistry } from './registry';
import type { Contender, Venue } from './track';
import type { Workload } from './workloads';

/** Java's record cache takes several times its nominal size of heap. */
const JAVA_FLAGS = ['-XX:+UseParallelGC', '-Xmx1g'];
const JAVA_SOURCES = 'bench/java';
/** Far above the commit and the poll of watermarks that a last result can wait for. */
const PATIENCE_MS = 10_000;

/** The arguments with which `java` runs one of the benchmarks' classes. */
export function javaCommand(
  { host }: Context,
  mainClass: string,
  moreFlags: readonly string[] = [],
): Promise<string[]> {
  return host.javaArguments(JAVA_SOURCES, mainClass, { jvmFlags: [...JAVA_FLAGS, ...moreFlags] });
}

/** Processes that are ended together. */
export class Processes {
  readonly #programs: Program[] = [];

  /** @param javaFlags For each JVM, beside those of the race. */
  constructor(
    private readonly context: Context,
    private readonly javaFlags: readonly string[] = [],
  ) {}

  async venue(workloads: readonly Workload[]): Promise<Venue> {
    const { host, race, scratch } = this.context;
    if (workloads.some(({ shape }) => shape === 'text') && !fs.existsSync(host.dictionary))
      throw new BenchError(`the word count reads ${host.dictionary}, from Debian's dict-gcide.`);
    // The expected results of the largest inputs are computed in memory.
    const command = await javaCommand(this.context, 'Referee', [...this.javaFlags, '-Xmx3g']);
    const brokers = race.brokers ?? (await this.context.brokers());
    return {
      referee: new Referee(host, this.#start('the referee', ['java', ...command, brokers])),
      brokers,
      avro: await startRegistry(host.root),
      scratch,
      patienceMs: PATIENCE_MS,
    };
  }

  async engine(name: Contender['name']): Promise<Program> {
    return this.#start(
      name,
      name === 'java'
        ? ['java', ...(await javaCommand(this.context, 'JavaApp', this.javaFlags))]
        : [...this.context.race.node, path.join(__dirname, 'app.js')],
    );
  }

  /** Only a process that ends by itself writes its profile. */
  async close(how: 'end' | 'kill'): Promise<void> {
    for (const program of this.#programs.splice(0)) await program[how]();
  }

  #start(name: string, [command, ...args]: string[]): Program {
    const program = new Program(name, command!, args);
    this.#programs.push(program);
    return program;
  }
}
