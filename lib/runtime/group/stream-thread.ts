// Kafka Streams' stream thread: one member of the group, with its tasks and their processing loop.
// It starts and stops tasks as its placement says, and runs the periodic work on topics and files.
import { isDeepStrictEqual } from 'node:util';
import {
  type CommittedOffset,
  type Member,
  type PartitionOffset,
  type Reader,
  keyOfPartition,
} from '../../log/log';
import { Deadline } from '../../support/deadline';
import { StreambedError, hasCode, quote } from '../../support/errors';
import { Signal, deferred, ignore } from '../../support/waiting';
import { KeyChecks } from '../keys/key-checks';
import type { Outage } from '../loop/outage';
import { ProcessingLoop } from '../loop/processing-loop';
import type { TaskAssignment } from '../offsets/start-offsets';
import { ErrorPolicy } from '../records/error-policy';
import { OutputBuffer } from '../records/output-buffer';
import type { AppEnvironment } from '../restore/context';
import { taskIdOf } from '../task/task';
import { isLogged } from '../task/unlogged-stores';
import { WallClockCheck } from '../time/latest-timestamp';
import { SnapshotPoller } from '../time/snapshot-poller';
import { planTime } from '../time/time-plan';
import { GrowthCheck } from '../topics/growth-check';
import {
  type SubtopologyLayout,
  type TopicLayout,
  inputReplicationFactor,
  maxRecordBytes,
  layOutTopics,
  warnOfUncompactedChangelogs,
} from '../topics/topic-layout';
import { TopicPurger } from '../topics/topic-purger';
import { GroupPlacement } from './group-placement';
import { joinGroup } from './join-group';
import {
  type PlacedTasks,
  type Placement,
  type PlacementEnvironment,
  SolePlacement,
} from './placement';
import { TaskManager } from './task-manager';

const PURGE_INTERVAL_MS = 30_000;
const TOPIC_REVIEW_MS = 300_000;
const PROGRESS_INTERVAL_MS = 300_000;
const METADATA_RETRY_MS = 100;
const CLEAN_STOP_TIMEOUT_MS = 2000;

export interface StreamThreadEnvironment
  extends Omit<PlacementEnvironment, 'onFailure'>, Pick<AppEnvironment, 'onRestore'> {
  readonly outage: Outage;
}

export class StreamThread implements PlacedTasks {
  readonly placement: Placement;
  readonly tasks: TaskManager;
  readonly snapshots: SnapshotPoller;
  /** It is set before `start` returns the thread. */
  loop!: ProcessingLoop;
  private member!: Member;
  private readonly outputs = new OutputBuffer();
  private readonly wakeUp: Signal;
  private readonly purger: TopicPurger;
  private readonly started = deferred();
  /** The chain of changes to the layout. They run one at a time, once the loop exists. */
  private groupWork = this.started.promise;
  /** By `keyOfPartition`, the offsets at which inputs stop during a handover. */
  private cut: ReadonlyMap<string, number> | undefined;
  private known = new Map<string, TaskAssignment>();
  private closing = false;
  private readonly timers: (() => void)[] = [];

  static async start(environment: StreamThreadEnvironment): Promise<StreamThread> {
    const { release, config, log, directory, control } = environment;
    const layout = await layOutTopics(log, release.graph, config);
    warnOfUncompactedChangelogs(layout, config);
    if (layout.subtopologies.length > 0)
      await control.create(await inputReplicationFactor(log, release.graph));
    const thread = new StreamThread(environment, layout, await log.openReader());
    const { placement, failed } = thread;
    const listener = {
      joined: placement.joined.bind(placement),
      lost: placement.lost.bind(placement),
      failed,
    };
    thread.run(await joinGroup(log, layout, config, directory.processId, listener));
    return thread;
  }

  private constructor(
    private readonly environment: StreamThreadEnvironment,
    public layout: TopicLayout,
    reader: Reader,
  ) {
    const { release, config, log, outage } = environment;
    const { graph } = release;
    const { applicationId, clock, partitionIdleMs, maxTaskIdleMs } = config;
    this.wakeUp = new Signal(clock);
    const shared = {
      log: outage.retrying(log),
      plan: planTime(graph, applicationId),
      clock,
      partitionIdleMs,
      cut: () => this.cut,
    };
    this.snapshots = new SnapshotPoller({
      ...shared,
      subtopologies: () => this.layout.subtopologies,
      onSnapshot: this.wakeUp.notify,
    });
    this.purger = new TopicPurger(log, config.logger);
    const partitionCountOf = (topic: string): number => this.layout.topics.get(topic)!.partitions;
    this.tasks = new TaskManager({
      ...environment,
      ...shared,
      graph,
      applicationId,
      maxTaskIdleMs,
      outputs: this.outputs,
      errors: new ErrorPolicy(config.errorHandlers ?? {}, this.outputs, config),
      keyChecks: new KeyChecks(graph, applicationId, partitionCountOf),
      futureCheck: new WallClockCheck(config.trustFutureTimestamps ?? false, clock),
      snapshots: this.snapshots,
      reader,
      wake: this.wakeUp.notify,
      requestCommit: () => {
        this.loop.requestCommit();
      },
      commitOffsets: (...args) => this.loop.commitOffsets(...args),
      onChange: () => {
        this.wakeUp.notify();
        this.placement.noteChange();
        environment.onChange();
      },
      onFailure: this.failed,
    });
    const isSole = log.isExclusive === true || layout.subtopologies.length === 0;
    this.placement = new (isSole ? SolePlacement : GroupPlacement)(this, {
      ...environment,
      onFailure: this.failed,
    });
  }

  get phase(): 'joining' | 'restoring' | 'running' {
    const { phase } = this.placement;
    if (phase === 'joining') return phase;
    const isReady = phase === 'placed' && this.tasks.areReady && this.tasks.globalsAreLoaded;
    return isReady ? 'running' : 'restoring';
  }

  knows(id: string): boolean {
    return this.known.has(id);
  }

  /** The leader can hand out a new partition before every broker describes it. */
  async learnOf(ids: readonly string[]): Promise<void> {
    const { config, outage } = this.environment;
    // The deadline starts with the first answer, so that an outage does not use it up.
    for (let deadline: Deadline | undefined; !this.closing;) {
      const unknown = ids.find((id) => !this.knows(id));
      if (unknown === undefined) return;
      if (deadline && !(await deadline.backOff(METADATA_RETRY_MS))) {
        const message = `The group assigned task ${unknown}, whose partition no broker described within requestTimeoutMs`;
        throw new StreambedError('KAFKA_ERROR', message);
      }
      await this.inTurn(async () => this.followGrowth(await outage.retry(() => this.readLayout())));
      deadline ??= new Deadline(config.clock, config.requestTimeoutMs);
    }
  }

  take(ids: readonly string[] = [...this.known.keys()]): void {
    this.tasks.add(ids.map((id) => this.known.get(id)!));
  }

  async release(ids: readonly string[]): Promise<void> {
    let closing: CommittedOffset[] = [];
    await this.loop.pauseFor(() => {
      const leaving = this.tasks.owned.filter(({ id }) => ids.includes(id));
      closing = leaving.flatMap(({ run }) => run?.closingOffsets() ?? []);
      this.tasks.remove(leaving);
    });
    if (closing.length > 0) await this.loop.commitOffsets(closing);
  }

  abandon(): Promise<void> {
    const drop = (): void => {
      this.tasks.remove(this.tasks.owned);
    };
    return this.loop.pauseFor(drop, { abandon: true });
  }

  follow(ids: readonly string[]): void {
    const wanted = new Set(ids);
    const surplus = this.tasks.standbys.filter(({ id }) => !wanted.has(id));
    const missing = ids.filter((id) => !this.tasks.holds(id));
    if (surplus.length > 0) this.tasks.remove(surplus);
    if (missing.length > 0) this.tasks.follow(missing.map((id) => this.known.get(id)!));
  }

  cutAt(offsets: readonly PartitionOffset[] | undefined): void {
    const cut = offsets && new Map(offsets.map((at) => [keyOfPartition(at), at.offset]));
    if (isDeepStrictEqual(cut, this.cut)) return;
    this.cut = cut;
    this.wakeUp.notify();
  }

  readonly failed = (error: unknown): void => {
    void this.started.promise.then(() => {
      this.loop.raise(error);
    });
  };

  /** Commits, unless the loop has already failed, and leaves the group. Rejects as the loop did. */
  async leave(): Promise<void> {
    const { tasks } = this;
    this.closing = true;
    this.placement.stop();
    for (const stop of this.timers) stop();
    this.loop.stop(() => this.commitCleanStop());
    let isClean = false;
    try {
      await this.loop.ended;
      isClean = true;
      if (this.environment.outage.isReachable) await this.purger.purge(this.layout, tasks.running);
    } finally {
      tasks.remove(tasks.all);
      const left = this.member.close();
      // After a failure, the claims must stand until the member has ended its transaction.
      if (!isClean) await left;
      await this.placement.close({ isReachable: this.environment.outage.isReachable, isClean });
      await left;
      await tasks.progress.close(this.environment.outage.isReachable);
    }
  }

  /** This commit may fail: without it, the next run only takes its input for a repeat. */
  private async commitCleanStop(): Promise<void> {
    const offsets = this.tasks.running.flatMap((run) => run.closingOffsets());
    if (offsets.length === 0) return;
    const { clock } = this.environment.config;
    await clock.within(CLEAN_STOP_TIMEOUT_MS, this.member.commit(offsets)).catch(ignore);
  }

  private run(member: Member): void {
    const { config, log, outage, release } = this.environment;
    const { tasks, outputs, wakeUp } = this;
    const growth = new GrowthCheck(
      log,
      release.graph,
      this.layout.topics,
      member,
      config.clock,
      this.failed,
    );
    this.member = member;
    this.loop = new ProcessingLoop(tasks, outputs, member, config, wakeUp, outage, () =>
      growth.run(),
    );
    this.adopt(this.layout);
    const every = (pauseMs: number, work: () => Promise<void> | void): void => {
      this.timers.push(config.clock.repeat(pauseMs, work, this.failed));
    };
    every(config.flushIntervalMs, () => this.flushStores());
    every(PURGE_INTERVAL_MS, () => this.purger.purge(this.layout, this.tasks.running));
    every(PROGRESS_INTERVAL_MS, () => this.tasks.progress.refresh());
    every(TOPIC_REVIEW_MS, () => this.reviewTopics());
    every(Math.min(config.stateCleanupDelayMs, 60_000), () => {
      this.cleanUp();
    });
    if (this.snapshots.isNeeded) {
      every(this.snapshots.pauseMs, async () => {
        if (this.tasks.owned.length > 0) await this.snapshots.poll();
      });
    }
    this.started.resolve();
    this.placement.start(member);
  }

  private inTurn(work: () => Promise<void>): Promise<void> {
    return (this.groupWork = this.groupWork.then(work).catch(this.failed));
  }

  private adopt(layout: TopicLayout): void {
    this.layout = layout;
    this.known = new Map(everyTask(layout.subtopologies).map((task) => [taskIdOf(task), task]));
    for (const topic of layout.written) {
      const info = layout.topics.get(topic)!;
      this.outputs.declare(topic, info.partitions, maxRecordBytes(info, this.environment.config));
    }
    if (!this.closing) this.tasks.follow(everyTask(layout.globals));
  }

  /** Throws if a topic has grown in a way that would put keys in the wrong task. */
  private readLayout(): Promise<TopicLayout> {
    const { log, release, config } = this.environment;
    return layOutTopics(log, release.graph, config, { create: false });
  }

  /** Looks for new partitions. No task waits for this, so an outage costs only a warning. */
  private async reviewTopics(): Promise<void> {
    const before = this.layout;
    try {
      const layout = await this.readLayout();
      await this.inTurn(async () => {
        if (this.layout === before && !this.closing) await this.followGrowth(layout);
      });
    } catch (error) {
      if (!hasCode(error, 'TIMEOUT', 'BROKERS_UNREACHABLE')) throw error;
      if (this.closing) return;
      this.environment.config.logger.warn(`Could not look for new partitions: ${error.message}`);
    }
  }

  /** Takes on a newer layout. If a source topic has grown, the tasks start again with its inputs. */
  private async followGrowth(layout: TopicLayout): Promise<void> {
    const before = this.layout;
    this.adopt(layout);
    const counts = ({ subtopologies }: TopicLayout): string =>
      subtopologies.flatMap(({ sources }) => sources.map(({ partitions }) => partitions)).join();
    if (counts(layout) === counts(before)) return;
    await this.loop.pauseFor(() => {
      const { owned, standbys } = this.tasks;
      this.tasks.remove([...owned, ...standbys]);
      this.take(owned.map(({ id }) => id));
      this.follow(standbys.map(({ id }) => id));
    });
  }

  private async flushStores(): Promise<void> {
    await this.tasks.flushStores();
    // This error causes a rollback, which rebuilds a store whose damage only a query or a flush met.
    const damaged = this.tasks.running
      .flatMap(({ stores }) => stores)
      .find(({ rows }) => rows.corrupt);
    if (damaged)
      throw new StreambedError(
        'CORRUPTION',
        `The files of store ${quote(damaged.spec.name)} are damaged`,
      );
  }

  private cleanUp(): void {
    if (this.phase !== 'running') return;
    const logged = this.environment.release.graph.subtopologies
      .flatMap(({ stores }) => stores)
      .filter(isLogged);
    this.tasks.files.cleanUp(logged, (id) => this.closing || this.tasks.holds(id));
  }
}

function everyTask(subtopologies: readonly SubtopologyLayout[]): TaskAssignment[] {
  return subtopologies.flatMap((layout) =>
    Array.from({ length: layout.sources[0].partitions }, (_, partition) => ({
      ...layout,
      partition,
    })),
  );
}
