// Two instances of a contender build its state, and a third joins. Then they are killed one by one,
// and the last is restarted.
import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Program } from '../program';
import { Progress } from '../progress';
import { BenchError, type Context } from '../suite';
import { Feed } from './feed';
import { type Contender, type Instance, Instances } from './instances';
import { Output } from './output';
import { CLOCK_KEYS, PARTITIONS } from './protocol';

export const TERMS = {
  clockKeys: CLOCK_KEYS,
  rowBytes: 8192,
  commitIntervalMs: 100,
  sessionTimeoutMs: 10_000,
  memoryBudgetBytes: 256 * 2 ** 20,
  compression: 'none',
};
/** Steady input before each timed event, at full scale: most of Streambed's time between flushes. */
const STEADY_MS = 8000;

export interface Join {
  readonly movedTasks: number;
  /** The longest pause in the output of a partition that moved, and of any other. */
  readonly movedPauseMs: number;
  readonly otherPauseMs: number;
  /** The longest pause of any partition in the steady time before. */
  readonly steadyPauseMs: number;
  /** From the new instance's start until all tasks and standbys are in their places. */
  readonly settledMs: number;
}

export interface Recovery {
  readonly killToTimeoutMs: number;
  /** Until the last of the killed instance's partitions has output again. */
  readonly timeoutToOutputMs: number;
  /** The part of that for which the killed instance's transaction was still open. */
  readonly openTransactionMs: number;
  readonly tasks: number;
  /** How many of them went to their standbys. */
  readonly promotedTasks: number;
  /** The killed instance's directory. */
  readonly stateBytes: number;
}

export interface Figures {
  readonly join: Join;
  readonly standby: Recovery;
  readonly restart: Recovery;
}

/** The wall-clock times of the topic tool's "await-timeout". */
interface Timeout {
  readonly timeoutAtMs: number;
  readonly transactionEndedAtMs: number;
}

function sizeOf(directory: string): number {
  return fs
    .readdirSync(directory, { recursive: true, encoding: 'utf8' })
    .reduce((sum, file) => sum + fs.statSync(path.join(directory, file)).size, 0);
}

export class Trial {
  readonly #id = `app-${randomUUID()}`;
  readonly #input = `${this.#id}-input`;
  readonly #output = `${this.#id}-output`;
  readonly #instances: Instances;

  constructor(
    private readonly context: Context,
    private readonly contender: Contender,
    private readonly brokers: string,
    /** java/Topics.java */
    private readonly topics: Program,
  ) {
    const names = { applicationId: this.#id, input: this.#input, output: this.#output };
    this.#instances = new Instances(contender, { ...TERMS, ...names, brokers });
  }

  async run(keys: number): Promise<Figures> {
    const instances = this.#instances;
    const directory = (name = '') => path.join(this.context.scratch, this.#id, name);
    for (const topic of [this.#input, this.#output])
      await this.topics.ask({ action: 'create', topic, partitions: PARTITIONS.length });
    const feed = await Feed.connect(this.brokers, this.#input, keys);
    const progress = await Progress.watch(this.brokers, this.#id);
    const output = await Output.watch(this.brokers, this.#output);
    const commitAll = () => {
      feed.stop();
      return instances.until(
        'commit',
        async () => (await progress.committed(this.#input, PARTITIONS.length)) >= feed.records,
      );
    };
    try {
      // The state is built once the tasks are shared, which spares Java a probing rebalance.
      feed.flow(0);
      for (const name of ['first', 'second']) {
        await instances.start(directory(name));
        await this.#settle(feed);
      }
      this.#say('building the state');
      feed.load();
      await commitAll();
      feed.flow(Math.min(1, this.context.scale));

      const join = await this.#join(directory('third'), feed, output);
      const standby = await this.#failOver(feed, output);
      await instances.kill(instances.live[0]!);
      const restart = await this.#failOver(feed, output, (dead) => instances.start(dead.stateDir));

      await commitAll();
      await this.#verify(feed);
      return { join, standby, restart };
    } finally {
      await instances.killAll();
      await Promise.all([feed.close(), progress.close(), output.close()]);
      fs.rmSync(directory(), { recursive: true, force: true });
      await this.topics.ask({ action: 'delete', topic: this.#id });
    }
  }

  #say(step: string): void {
    this.context.host.say(`${this.contender.name}: ${step}`);
  }

  /** Resolves with a clock that every task and standby has reached, in its final place. */
  async #settle(feed: Feed): Promise<number> {
    let clock = 0;
    // The second round is for what came during the first, which may hold a whole restore. Copies
    // that were given up have fallen behind by then.
    for (let round = 0; round < 2; round++) {
      clock = feed.clock + 1;
      await this.#instances.until('settle', () => this.#instances.isSettledAt(clock));
    }
    return clock;
  }

  async #runSteadily(feed: Feed): Promise<{ sinceMs: number; clock: number }> {
    await this.#settle(feed);
    const sinceMs = Date.now();
    await sleep(STEADY_MS * Math.min(1, this.context.scale));
    return { sinceMs, clock: await this.#settle(feed) };
  }

  #awaitOutput(output: Output, atMs: number): Promise<void> {
    return this.#instances.until('give output', () =>
      PARTITIONS.every((partition) => output.firstAfter(partition, atMs) !== undefined),
    );
  }

  async #join(stateDir: string, feed: Feed, output: Output): Promise<Join> {
    const { sinceMs } = await this.#runSteadily(feed);
    const steadyPauseMs = output.longestPause(PARTITIONS, sinceMs);
    const before = this.#instances.owners();
    this.#say('an instance joins');
    const startedAtMs = Date.now();
    await this.#instances.start(stateDir);
    await this.#settle(feed);
    const settledAtMs = Date.now();
    await this.#awaitOutput(output, settledAtMs);
    const after = this.#instances.owners();
    const moved = PARTITIONS.filter((partition) => before[partition] !== after[partition]);
    const others = PARTITIONS.filter((partition) => !moved.includes(partition));
    return {
      movedTasks: moved.length,
      movedPauseMs: output.longestPause(moved, startedAtMs),
      otherPauseMs: output.longestPause(others, startedAtMs),
      steadyPauseMs,
      settledMs: settledAtMs - startedAtMs,
    };
  }

  /** Kills the oldest instance, which was the first to lead the group. */
  async #failOver(
    feed: Feed,
    output: Output,
    replace?: (dead: Instance) => Promise<void>,
  ): Promise<Recovery> {
    const instances = this.#instances;
    const { clock } = await this.#runSteadily(feed);
    const dead = instances.live[0]!;
    const owners = instances.owners();
    const lost = PARTITIONS.filter((partition) => owners[partition] === dead);
    const copies = PARTITIONS.map((partition) => instances.copies(partition, clock));
    this.#say(`one of ${instances.live.length} is killed`);
    const killedAtMs = Date.now();
    await instances.kill(dead);
    const stateBytes = sizeOf(dead.stateDir);
    const [answer] = await Promise.all([
      this.topics.ask({ action: 'await-timeout', topic: this.#id }),
      replace?.(dead),
    ]);
    const { timeoutAtMs, transactionEndedAtMs } = JSON.parse(answer) as Timeout;
    await this.#awaitOutput(output, timeoutAtMs);
    const heirOf = (partition: number) => instances.processors(partition, killedAtMs)[0];
    await instances.until('take over', () => lost.every(heirOf));
    const outputAtMs = Math.max(...lost.map((each) => output.firstAfter(each, timeoutAtMs)!));
    return {
      killToTimeoutMs: timeoutAtMs - killedAtMs,
      timeoutToOutputMs: outputAtMs - timeoutAtMs,
      openTransactionMs: Math.max(0, Math.min(transactionEndedAtMs, outputAtMs) - timeoutAtMs),
      tasks: lost.length,
      promotedTasks: lost.filter((each) => copies[each]!.includes(heirOf(each)!)).length,
      stateBytes,
    };
  }

  async #verify(feed: Feed): Promise<void> {
    const result = await this.topics.ask({ action: 'digest', topic: this.#output });
    const expected = `${feed.counts.size} keys, total ${feed.records},`;
    if (!result.startsWith(expected))
      throw new BenchError(`${this.contender.name} gave ${result}, and not ${expected}`);
  }
}
