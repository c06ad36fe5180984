// Kafka Streams' stream thread: one member of the group, with its tasks and their processing loop.
// It turns the group's assignments into tasks, and runs the periodic work on topics and files.
import type { CommittedOffset, GroupListener, Member, Reader, TopicPartition } from '../../log/log';
import { Deadline } from '../../support/deadline';
import { StreambedError, hasCode, quote } from '../../support/errors';
import { Signal, deferred, ignore } from '../../support/waiting';
import type { Graph } from '../../topology/graph';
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
import {
  type SubtopologyLayout,
  type TopicLayout,
  anchorsOf,
  maxRecordBytes,
  layOutTopics,
  warnOfUncompactedChangelogs,
} from '../topics/topic-layout';
import { TopicPurger } from '../topics/topic-purger';
import type { InstanceRegistry } from './instance-registry';
import { joinGroup } from './join-group';
import { shouldStandBy } from './standby-assignment';
import { TaskManager } from './task-manager';

const PURGE_INTERVAL_MS = 30_000;
const TOPIC_REVIEW_MS = 300_000;
const METADATA_RETRY_MS = 100;
const STANDBY_REVIEW_MS = 250;
const CLEAN_STOP_TIMEOUT_MS = 2000;

export interface StreamThreadEnvironment extends Pick<
  AppEnvironment,
  'config' | 'log' | 'directory' | 'onRestore'
> {
  readonly graph: Graph;
  readonly outage: Outage;
  /** Present if the app has standbys or serves queries. */
  readonly registry?: InstanceRegistry;
  /** Is called whenever `phase` may have changed. */
  readonly onChange: () => void;
}

export class StreamThread implements GroupListener {
  readonly tasks: TaskManager;
  readonly snapshots: SnapshotPoller;
  /** It is set before `start` returns the thread. */
  loop!: ProcessingLoop;
  private member!: Member;
  private readonly outputs = new OutputBuffer();
  private readonly wakeUp: Signal;
  private readonly purger: TopicPurger;
  private readonly started = deferred();
  /** The chain of assignments and revocations. They run one at a time, once the loop exists. */
  private groupWork = this.started.promise;
  private hasAssignment = false;
  private closing = false;
  private readonly timers: (() => void)[] = [];

  static async start(environment: StreamThreadEnvironment): Promise<StreamThread> {
    const { graph, config, log, directory } = environment;
    const layout = await layOutTopics(log, graph, config);
    warnOfUncompactedChangelogs(layout, config);
    const thread = new StreamThread(environment, layout, await log.openReader());
    thread.run(await joinGroup(log, layout, config, directory.processId, thread));
    return thread;
  }

  private constructor(
    private readonly environment: StreamThreadEnvironment,
    public layout: TopicLayout,
    reader: Reader,
  ) {
    const { graph, config, log, outage } = environment;
    const { applicationId, clock, partitionIdleMs, maxTaskIdleMs } = config;
    this.wakeUp = new Signal(clock);
    const shared = {
      log: outage.retrying(log),
      plan: planTime(graph, applicationId),
      clock,
      partitionIdleMs,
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
        environment.onChange();
      },
      onFailure: this.failed,
    });
  }

  get phase(): 'joining' | 'restoring' | 'running' {
    if (!this.hasAssignment) return 'joining';
    return this.tasks.allAreRunning && this.tasks.globalsAreLoaded ? 'running' : 'restoring';
  }

  assigned(anchors: readonly TopicPartition[]): void {
    void this.inTurn(async () => {
      await this.awaitMetadata(anchors);
      if (this.closing) return;
      this.hasAssignment = true;
      this.tasks.add(this.tasksOf(anchors));
    });
  }

  revoked(anchors: readonly TopicPartition[], lost: boolean): Promise<void> {
    let closing: CommittedOffset[] = [];
    const release = (): void => {
      const ids = this.tasksOf(anchors).map(taskIdOf);
      const leaving = this.tasks.owned.filter(({ id }) => ids.includes(id));
      if (!lost) closing = leaving.flatMap(({ run }) => run?.closingOffsets() ?? []);
      this.tasks.remove(leaving);
    };
    return this.inTurn(async () => {
      // Once the tasks are lost, queries must fail at once, since the rollback lasts as long as the
      // outage. They go on failing until the next assignment, which shows who has the tasks.
      if (lost) this.hasAssignment = false;
      this.environment.onChange();
      await this.loop.pauseFor(release, { abandon: lost });
      if (closing.length > 0) await this.loop.commitOffsets(closing);
    });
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
    for (const stop of this.timers) stop();
    this.loop.stop(() => this.commitCleanStop());
    try {
      await this.loop.ended;
      if (this.environment.outage.isReachable) await this.purger.purge(this.layout, tasks.running);
    } finally {
      tasks.remove(tasks.all);
      await this.member.close();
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
    const { config, outage } = this.environment;
    this.member = member;
    this.loop = new ProcessingLoop(this.tasks, this.outputs, member, config, this.wakeUp, outage);
    this.adopt(this.layout);
    const every = (pauseMs: number, work: () => Promise<void> | void): void => {
      this.timers.push(config.clock.repeat(pauseMs, work, this.failed));
    };
    every(config.flushIntervalMs, () => this.flushStores());
    every(PURGE_INTERVAL_MS, () => this.purger.purge(this.layout, this.tasks.running));
    every(TOPIC_REVIEW_MS, () => this.reviewTopics());
    every(Math.min(config.stateCleanupDelayMs, 60_000), () => this.cleanUp());
    if (this.snapshots.isNeeded) {
      every(this.snapshots.pauseMs, async () => {
        if (this.tasks.owned.length > 0) await this.snapshots.poll();
      });
    }
    if (config.standbyReplicas > 0)
      every(STANDBY_REVIEW_MS, () => {
        this.reviewStandbys();
      });
    this.started.resolve();
  }

  private inTurn(work: () => Promise<void>): Promise<void> {
    return (this.groupWork = this.groupWork.then(work).catch(this.failed));
  }

  /** The tasks of these anchor partitions, except those that the layout does not have yet. */
  private tasksOf(anchors: readonly TopicPartition[]): TaskAssignment[] {
    return anchors.flatMap(({ topic, partition }) =>
      this.layout.subtopologies
        .filter(({ sources: [anchor] }) => anchor.name === topic && partition < anchor.partitions)
        .map((layout) => ({ ...layout, partition })),
    );
  }

  private adopt(layout: TopicLayout): void {
    this.layout = layout;
    for (const topic of layout.written) {
      const info = layout.topics.get(topic)!;
      this.outputs.declare(topic, info.partitions, maxRecordBytes(info, this.environment.config));
    }
    if (!this.closing) this.tasks.follow(everyTask(layout.globals));
  }

  /** The group can hand out a new partition before every broker describes it. */
  private async awaitMetadata(anchors: readonly TopicPartition[]): Promise<void> {
    const { config, outage } = this.environment;
    const deadline = new Deadline(config.clock, config.requestTimeoutMs);
    for (let attempt = 0; !this.closing; attempt++) {
      const unknown = anchors.find((anchor) => this.tasksOf([anchor]).length === 0);
      if (!unknown) return;
      if (attempt > 0 && !(await deadline.backOff(METADATA_RETRY_MS))) {
        const message = `The group assigned partition ${unknown.partition} of ${quote(unknown.topic)}, which no broker described within requestTimeoutMs`;
        throw new StreambedError('TIMEOUT', message);
      }
      await this.followGrowth(await outage.retry(() => this.readLayout()));
    }
  }

  /** Throws if a topic has grown in a way that would put keys in the wrong task. */
  private readLayout(): Promise<TopicLayout> {
    const { log, graph, config } = this.environment;
    return layOutTopics(log, graph, config, { create: false });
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
    const grown = anchorsOf(layout).find((anchor) => !anchorsOf(before).includes(anchor));
    if (grown !== undefined) {
      const message = `${quote(grown)} now has more partitions than the topics that are read with it. Restart every instance of the app.`;
      throw new StreambedError('PARTITION_MISMATCH', message);
    }
    this.adopt(layout);
    const counts = ({ subtopologies }: TopicLayout): string =>
      subtopologies.flatMap(({ sources }) => sources.map(({ partitions }) => partitions)).join();
    if (counts(layout) === counts(before)) return;
    await this.loop.pauseFor(() => {
      const ids = this.tasks.owned.map(({ id }) => id);
      this.tasks.remove([...this.tasks.owned, ...this.tasks.standbys]);
      this.tasks.add(
        everyTask(layout.subtopologies).filter((task) => ids.includes(taskIdOf(task))),
      );
    });
  }

  private reviewStandbys(): void {
    const { registry, directory, config } = this.environment;
    if (!registry || !this.hasAssignment) return;
    const live = registry.live();
    const { standbys } = this.tasks;
    const isStandby = new Set(standbys.map(({ id }) => id));
    const assignments = everyTask(this.layout.subtopologies).filter((task) => {
      const id = taskIdOf(task);
      const self = {
        processId: directory.processId,
        replicas: config.standbyReplicas,
        isStandby: isStandby.has(id),
      };
      return task.subtopology.stores.some(isLogged) && shouldStandBy(id, self, live);
    });
    const wanted = new Set(assignments.map(taskIdOf));
    const surplus = standbys.filter(({ id }) => !wanted.has(id));
    const missing = assignments.filter((task) => !this.tasks.holds(taskIdOf(task)));
    if (surplus.length > 0) this.tasks.remove(surplus);
    if (missing.length > 0) this.tasks.follow(missing);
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

  private async cleanUp(): Promise<void> {
    if (this.phase !== 'running') return;
    const logged = this.environment.graph.subtopologies
      .flatMap(({ stores }) => stores)
      .filter(isLogged);
    await this.tasks.files.cleanUp(logged, (id) => this.closing || this.tasks.holds(id));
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
