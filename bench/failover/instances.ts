import { setTimeout as sleep } from 'node:timers/promises';
import type { Program } from '../program';
import { BenchError } from '../suite';
import { type FailoverJob, PARTITIONS, type Status } from './protocol';

const POLL_MS = 200;
const STALL_MS = 300_000;

export interface Contender {
  readonly name: string;
  readonly start: () => Program;
}

export interface Instance {
  readonly program: Program;
  readonly stateDir: string;
  /** As of the last poll. */
  status: Status;
}

/** A contender's live instances, and what their statuses tell of where its tasks are. */
export class Instances {
  live: Instance[] = [];
  readonly #programs: Program[] = [];

  constructor(
    private readonly contender: Contender,
    private readonly job: Omit<FailoverJob, 'stateDir'>,
  ) {}

  async start(stateDir: string): Promise<void> {
    const program = this.contender.start();
    this.#programs.push(program);
    const status = JSON.parse(await program.ask({ ...this.job, stateDir })) as Status;
    this.live.push({ program, stateDir, status });
  }

  async kill(instance: Instance): Promise<void> {
    this.live = this.live.filter((each) => each !== instance);
    await instance.program.kill();
  }

  async killAll(): Promise<void> {
    await Promise.all(this.#programs.map((program) => program.kill()));
  }

  /** Those that have processed the partition since `atMs`, in the order in which they last did. */
  processors(partition: number, atMs = 0): Instance[] {
    const timeOf = ({ status }: Instance) => status.processedAtMs[partition]!;
    return this.live.filter((each) => timeOf(each) > atMs).sort((a, b) => timeOf(a) - timeOf(b));
  }

  /** By partition. */
  owners(): (Instance | undefined)[] {
    return PARTITIONS.map((partition) => this.processors(partition).at(-1));
  }

  /** Those with a copy of the partition, active or standby, that has come as far as `clock`. */
  copies(partition: number, clock: number): Instance[] {
    return this.live.filter(({ status }) => status.clocks[partition]! >= clock);
  }

  /** Whether all have equally many tasks, and each task has its standby and no other copy. */
  isSettledAt(clock: number): boolean {
    const owners = this.owners();
    const share = PARTITIONS.length / this.live.length;
    const copies = Math.min(2, this.live.length);
    return (
      this.live.every((each) => owners.filter((owner) => owner === each).length === share) &&
      PARTITIONS.every((partition) => this.copies(partition, clock).length === copies)
    );
  }

  /** Polls the statuses until `check` is true. Throws if an instance has ended. */
  async until(what: string, check: () => boolean | Promise<boolean>): Promise<void> {
    const deadline = performance.now() + STALL_MS;
    for (;;) {
      await Promise.all(
        this.live.map(async (each) => {
          each.status = JSON.parse(await each.program.ask({})) as Status;
        }),
      );
      if (await check()) return;
      if (performance.now() > deadline) {
        const statuses = JSON.stringify(this.live.map(({ status }) => status));
        throw new BenchError(`${this.contender.name} did not ${what}: ${statuses}`);
      }
      await sleep(POLL_MS);
    }
  }
}
