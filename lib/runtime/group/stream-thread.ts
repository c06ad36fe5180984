// A running app's part in its group: turns assignments into tasks, and keeps house.
import type {
  CommittedOffset,
  GroupListener,
  Log,
  Member,
  Reader,
  TopicPartition,
} from '../../log/log';
import type { StateDirectory } from '../../state/files/state-directory';
import { StreambedError, hasCode, quote } from '../../support/errors';
import { Signal, deferred } from '../../support/waiting';
import type { Graph } from '../../topology/graph';
import type { AppConfig } from '../config/options';
import { KeyChecks } from '../keys/key-checks';
import type { Outage } from '../loop/outage';
import { ProcessingLoop } from '../loop/processing-loop';
import { CommitMarks, commitClosing } from '../offsets/commit-marks';
import type { TaskAssignment } from '../offsets/start-offsets';
import { ErrorPolicy } from '../records/error-policy';
import { OutputBuffer } from '../records/output-buffer';
import type { RestoreProgress } from '../restore/changelog-reader';
import { taskIdOf } from '../task/task';
import { Present } from '../time/latest-timestamp';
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
const REPLAN_INTERVAL_MS = 300_000;
const REPLAN_RETRY_MS = 100;
const STANDBY_REVIEW_MS = 250;

export interface StreamThreadEnvironment {
  readonly graph: Graph;
  readonly config: AppConfig;
  readonly log: Log;
  readonly outage: Outage;
  readonly directory: StateDirectory;
  /** Present if the app has standbys or serves queries. */
  readonly registry?: InstanceRegistry;
  readonly onRestore: (progress: RestoreProgress) => void;
  /** `phase` may have changed. */
  readonly onChange: () => void;
}

export class StreamThread implements GroupListener {
  readonly tasks: TaskManager;
  readonly snapshots: SnapshotPoller;
  /** Set by `start`, which is the only way to get an engine. */
  loop!: ProcessingLoop;
  private member!: Member;
  private readonly outputs = new OutputBuffer();
  private readonly wakeUp: Signal;
  private readonly purger: TopicPurger;
  /** The group's calls, one after another, once the loop exists. */
  private groupWork: Promise<void>;
  private readonly started = deferred();
  private hasAssignment = false;
  private closing = false;
  private readonly chores: (() => void)[] = [];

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
    const { graph, config, log } = environment;
    const { clock } = config;
    this.wakeUp = new Signal(clock);
    const time = {
      clock,
      plan: planTime(graph, config.applicationId),
      present: new Present(config.trustFutureTimestamps ?? false, clock),
      partitionIdleMs: config.partitionIdleMs,
    };
    this.snapshots = new SnapshotPoller({
      ...time,
      log: environment.outage.retrying(log),
      subtopologies: () => this.layout.subtopologies,
      onSnapshot: this.wakeUp.notify,
    });
    this.groupWork = this.started.promise;
    this.purger = new TopicPurger(log, config.logger);
    this.tasks = new TaskManager({
      ...environment,
      log: environment.outage.retrying(log),
      applicationId: config.applicationId,
      outputs: this.outputs,
      errors: new ErrorPolicy(config.errorHandlers ?? {}, this.outputs, config.logger, clock),
      keyChecks: new KeyChecks(
        environment.graph,
        config.applicationId,
        (topic) => this.layout.topics.get(topic)!.partitions,
      ),
      reader,
      wake: this.wakeUp.notify,
      requestCommit: () => {
        this.loop.requestCommit();
      },
      commitApart: (work) => this.loop.commitApart(work),
      clock,
      maxTaskIdleMs: config.maxTaskIdleMs,
      time: { ...time, snapshots: this.snapshots },
      onChange: () => {
        this.wakeUp.notify();
        environment.onChange();
      },
      onFailure: this.failed,
    });
  }

  get phase(): 'joining' | 'restoring' | 'running' {
    if (!this.hasAssignment) return 'joining';
    const { running, all, globalsAreLoaded } = this.tasks;
    return running.length === all.length && globalsAreLoaded ? 'running' : 'restoring';
  }

  assigned(anchors: readonly TopicPartition[]): void {
    void this.inTurn(async () => {
      await this.planFor(anchors);
      if (this.closing) return;
      this.hasAssignment = true;
      this.tasks.add(this.placesOf(anchors));
    });
  }

  revoked(anchors: readonly TopicPartition[], lost: boolean): Promise<void> {
    let closing: CommittedOffset[] = [];
    const release = (): void => {
      const ids = this.placesOf(anchors).map(taskIdOf);
      const leaving = this.tasks.all.filter(({ id }) => ids.includes(id));
      if (!lost) closing = CommitMarks.closing(leaving);
      this.tasks.remove(leaving);
    };
    return this.inTurn(async () => {
      // Queries must end at once, since the rollback lasts as long as an outage does. And outside
      // the group, having no tasks does not mean that others have them.
      if (lost) this.hasAssignment = false;
      this.environment.onChange();
      await this.loop.pauseFor(release, { abandon: lost });
      if (closing.length > 0) await this.loop.commitApart((target) => target.commit(closing));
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
    for (const stop of this.chores) stop();
    this.loop.stop(() => commitClosing(this.member, tasks.running, this.environment.config.clock));
    try {
      await this.loop.ended;
      if (this.environment.outage.isReachable) await this.purger.purge(this.layout, tasks.running);
    } finally {
      tasks.remove([...tasks.all, ...tasks.standbys, ...tasks.globals]);
      await this.member.close();
    }
  }

  private run(member: Member): void {
    const { config, outage } = this.environment;
    this.member = member;
    this.loop = new ProcessingLoop(this.tasks, this.outputs, member, config, this.wakeUp, outage);
    this.adopt(this.layout);
    const every = (pauseMs: number, chore: () => Promise<void> | void): void => {
      this.chores.push(config.clock.repeat(pauseMs, chore, this.failed));
    };
    every(config.flushIntervalMs, () => this.flushStores());
    every(PURGE_INTERVAL_MS, () => this.purger.purge(this.layout, this.tasks.running));
    every(REPLAN_INTERVAL_MS, () => this.reviewTopics());
    every(Math.min(config.stateCleanupDelayMs, 60_000), () => this.cleanUp());
    if (this.snapshots.isNeeded) {
      every(this.snapshots.pauseMs, async () => {
        if (this.tasks.all.length > 0) await this.snapshots.poll();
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

  /** Leaves out partitions that the plan does not know. */
  private placesOf(anchors: readonly TopicPartition[]): TaskAssignment[] {
    return anchors.flatMap(({ topic, partition }) =>
      this.layout.subtopologies
        .filter(({ sources: [anchor] }) => anchor.name === topic && partition < anchor.partitions)
        .map((planned) => ({ ...planned, partition })),
    );
  }

  private adopt(layout: TopicLayout): void {
    this.layout = layout;
    for (const topic of layout.written) {
      const info = layout.topics.get(topic)!;
      this.outputs.declare(topic, info.partitions, maxRecordBytes(info, this.environment.config));
    }
    if (!this.closing) this.tasks.replicate(everyPlace(layout.globals));
  }

  /** The group can hand out a new partition before every broker describes it. */
  private async planFor(anchors: readonly TopicPartition[]): Promise<void> {
    const deadline =
      this.environment.config.clock.monotonicMs() + this.environment.config.requestTimeoutMs;
    for (let attempt = 0; !this.closing; attempt++) {
      const unknown = anchors.find((anchor) => this.placesOf([anchor]).length === 0);
      if (!unknown) return;
      if (this.environment.config.clock.monotonicMs() > deadline) {
        const message = `The group assigned partition ${unknown.partition} of ${quote(unknown.topic)}, which no broker described within requestTimeoutMs`;
        throw new StreambedError('TIMEOUT', message);
      }
      if (attempt > 0) await this.environment.config.clock.sleep(REPLAN_RETRY_MS);
      await this.replan(await this.environment.outage.waitOut(() => this.lookAtTopics()));
    }
  }

  /** Refuses growth that would misplace state. */
  private lookAtTopics(): Promise<TopicLayout> {
    const { log, graph, config } = this.environment;
    return layOutTopics(log, graph, config, { create: false });
  }

  /** Nothing depends on it yet, so an outage neither stops the app nor holds a rebalance back. */
  private async reviewTopics(): Promise<void> {
    const before = this.layout;
    try {
      const layout = await this.lookAtTopics();
      await this.inTurn(async () => {
        if (this.layout === before && !this.closing) await this.replan(layout);
      });
    } catch (error) {
      if (!hasCode(error, 'TIMEOUT', 'BROKERS_UNREACHABLE')) throw error;
      if (this.closing) return;
      this.environment.config.logger.warn(`New partitions were not looked for: ${error.message}`);
    }
  }

  /** Follows topics whose partitions have grown. */
  private async replan(layout: TopicLayout): Promise<void> {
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
      const ids = this.tasks.all.map(({ id }) => id);
      this.tasks.remove([...this.tasks.all, ...this.tasks.standbys]);
      this.tasks.add(
        everyPlace(layout.subtopologies).filter((place) => ids.includes(taskIdOf(place))),
      );
    });
  }

  private reviewStandbys(): void {
    const { registry, directory, config } = this.environment;
    if (!registry || !this.hasAssignment) return;
    const live = registry.live();
    const { standbys } = this.tasks;
    const isStandby = new Set(standbys.map(({ id }) => id));
    const places = everyPlace(this.layout.subtopologies).filter((place) => {
      const id = taskIdOf(place);
      const self = {
        processId: directory.processId,
        replicas: config.standbyReplicas,
        isStandby: isStandby.has(id),
      };
      return (
        place.subtopology.stores.some(({ changelog }) => changelog.kind !== 'none') &&
        shouldStandBy(id, self, live)
      );
    });
    const wanted = new Set(places.map(taskIdOf));
    const surplus = standbys.filter(({ id }) => !wanted.has(id));
    const missing = places.filter((place) => !this.tasks.holds(taskIdOf(place)));
    if (surplus.length > 0) this.tasks.remove(surplus);
    if (missing.length > 0) this.tasks.replicate(missing);
  }

  private async flushStores(): Promise<void> {
    await this.tasks.flushStores();
    // Damage that only a query or a flush has met is mended too.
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
    const { graph, config } = this.environment;
    const logged = graph.subtopologies
      .flatMap(({ stores }) => stores)
      .filter(({ changelog }) => changelog.kind !== 'none');
    await this.tasks.files.cleanUp(logged, config, (id) => this.closing || this.tasks.holds(id));
  }
}

function everyPlace(subtopologies: readonly SubtopologyLayout[]): TaskAssignment[] {
  return subtopologies.flatMap((planned) =>
    Array.from({ length: planned.sources[0].partitions }, (_, partition) => ({
      ...planned,
      partition,
    })),
  );
}
