// One contender builds its state, is killed and restarted, and is killed again beside a standby.
import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Program } from '../program';
import { Progress } from '../progress';
import { BenchError, type Context } from '../suite';
import { Feed } from './feed';
import type { FailoverJob, Status } from './protocol';

export const TERMS = {
  rowBytes: 8192,
  commitIntervalMs: 100,
  sessionTimeoutMs: 10_000,
  memoryBudgetBytes: 256 * 2 ** 20,
  compression: 'none',
};
/** Steady input before each kill, at full scale: most of Streambed's interval between flushes. */
const STEADY_MS = 8000;
const POLL_MS = 200;
const STALL_MS = 300_000;

export interface Contender {
  readonly name: string;
  readonly start: () => Program;
}

export interface Recovery {
  /** Mostly the session timeout. */
  readonly killToAssignmentMs: number;
  readonly assignmentToProcessingMs: number;
  /** The part of that for which the dead owner's transaction was still open. */
  readonly openTransactionMs: number;
  /** The killed instance's directory. */
  readonly stateBytes: number;
}

export interface Recoveries {
  readonly restart: Recovery;
  readonly standby: Recovery;
}

interface Instance {
  readonly program: Program;
  readonly stateDir: string;
}

function sizeOf(directory: string): number {
  return fs
    .readdirSync(directory, { recursive: true, encoding: 'utf8' })
    .reduce((sum, file) => sum + fs.statSync(path.join(directory, file)).size, 0);
}

async function statusOf({ program }: Instance): Promise<Status> {
  return JSON.parse(await program.ask({})) as Status;
}

export class Trial {
  readonly #id = `app-${randomUUID()}`;
  readonly #input = `${this.#id}-input`;
  readonly #output = `${this.#id}-output`;
  readonly #programs: Program[] = [];

  constructor(
    private readonly context: Context,
    private readonly contender: Contender,
    private readonly brokers: string,
    /** java/Topics.java */
    private readonly topics: Program,
  ) {}

  async run(keys: number): Promise<Recoveries> {
    const directory = path.join(this.context.scratch, this.#id);
    for (const topic of [this.#input, this.#output])
      await this.topics.ask({ action: 'create', topic, partitions: 1 });
    const feed = await Feed.load(this.brokers, this.#input, keys);
    const progress = await Progress.watch(this.brokers, this.#id);
    const allCommitted = (owner: Instance) =>
      this.#until('commit', async () => {
        // Throws if it has ended.
        await statusOf(owner);
        return (await progress.committed(this.#input, 1)) >= feed.records;
      });
    try {
      const first = await this.#start(path.join(directory, 'first'));
      await allCommitted(first);
      feed.flow(Math.min(1, this.context.scale));
      await this.#settle([first], feed);
      let restarted = first;
      const restart = await this.#kill(
        first,
        async () => (restarted = await this.#start(first.stateDir)),
      );

      const pair = [restarted, await this.#start(path.join(directory, 'second'))] as const;
      const [one, other] = await this.#settle(pair, feed);
      // Java may have moved the task to the newcomer.
      const [owner, heir] = one!.processingAtMs > other!.processingAtMs ? pair : pair.toReversed();
      const standby = await this.#kill(owner, () => Promise.resolve(heir));

      feed.stop();
      await allCommitted(heir);
      await this.#verify(feed);
      return { restart, standby };
    } finally {
      await Promise.all(this.#programs.map((program) => program.kill()));
      await Promise.all([feed.close(), progress.close()]);
      fs.rmSync(directory, { recursive: true, force: true });
      await this.topics.ask({ action: 'delete', topic: this.#id });
    }
  }

  async #start(stateDir: string): Promise<Instance> {
    const job: FailoverJob = {
      ...TERMS,
      brokers: this.brokers,
      applicationId: this.#id,
      input: this.#input,
      output: this.#output,
      stateDir,
    };
    const program = this.contender.start();
    this.#programs.push(program);
    await program.ask(job);
    return { program, stateDir };
  }

  /** Lets the input flow for a while past instances whose stores have all caught up with it. */
  async #settle(instances: readonly Instance[], feed: Feed): Promise<Status[]> {
    let statuses: Status[] = [];
    const catchUp = () => {
      const target = Math.max(1, feed.clock);
      return this.#until('catch up', async () => {
        statuses = await Promise.all(instances.map(statusOf));
        return statuses.every(({ clock }) => clock >= target);
      });
    };
    // The second round is for what came during the first, which may hold a whole restore.
    await catchUp();
    await catchUp();
    await sleep(STEADY_MS * Math.min(1, this.context.scale));
    await catchUp();
    return statuses;
  }

  async #kill(owner: Instance, successor: () => Promise<Instance>): Promise<Recovery> {
    const killedAtMs = Date.now();
    await owner.program.kill();
    const stateBytes = sizeOf(owner.stateDir);
    const watch = this.topics.ask({ action: 'await-transactions', topic: this.#id });
    const [transactionEndedAt, heir] = await Promise.all([watch, successor()]);
    await this.#until('take over', async () => (await statusOf(heir)).processingAtMs > killedAtMs);
    const { assignedAtMs, processingAtMs } = await statusOf(heir);
    if (assignedAtMs < killedAtMs)
      throw new BenchError(`${this.contender.name} took over before the kill.`);
    const waitedUntilMs = Math.min(Number(transactionEndedAt), processingAtMs);
    return {
      killToAssignmentMs: assignedAtMs - killedAtMs,
      assignmentToProcessingMs: processingAtMs - assignedAtMs,
      openTransactionMs: Math.max(0, waitedUntilMs - assignedAtMs),
      stateBytes,
    };
  }

  async #verify(feed: Feed): Promise<void> {
    const result = await this.topics.ask({ action: 'digest', topic: this.#output });
    const expected = `${feed.counts.size} keys, total ${feed.records},`;
    if (!result.startsWith(expected))
      throw new BenchError(`${this.contender.name} gave ${result}, and not ${expected}`);
  }

  async #until(what: string, check: () => Promise<boolean>): Promise<void> {
    const deadline = performance.now() + STALL_MS;
    while (!(await check())) {
      if (performance.now() > deadline)
        throw new BenchError(`${this.contender.name} did not ${what}.`);
      await sleep(POLL_MS);
    }
  }
}
