// A running app's part in its group: turns assignments into tasks, and keeps house.
import type { GroupListener, Log, Member, Reader, TopicPartition } from '../log/log';
import type { StateDirectory } from '../state/state-directory';
import { StreambedError, messageOf, quote } from '../support/errors';
import { Signal, deferred, repeat } from '../support/waiting';
import type { Graph } from '../topology/graph';
import type { InstanceRegistry } from './cluster/registry';
import type { AppConfig } from './options';
import { Outputs } from './outputs';
import { ProcessingLoop } from './processing-loop';
import type { RestoreProgress } from './replay';
import { type TaskPlace, keyOfPartition } from './start-positions';
import { TaskSet } from './task-set';
import { type TopicPlan, planTopics, warnOfUncompactedChangelogs } from './topic-plan';

const PURGE_INTERVAL_MS = 30_000;
const REPLAN_INTERVAL_MS = 300_000;

export interface EngineEnvironment {
  readonly graph: Graph;
  readonly config: AppConfig;
  readonly log: Log;
  readonly directory: StateDirectory;
  /** Present if the app has standbys or serves queries. */
  readonly registry?: InstanceRegistry;
  readonly onRestore: (progress: RestoreProgress) => void;
  /** `phase` may have changed. */
  readonly onChange: () => void;
}

export class Engine implements GroupListener {
  readonly tasks: TaskSet;
  /** Set by `start`, which is the only way to get an engine. */
  loop!: ProcessingLoop;
  private member!: Member;
  private readonly outputs = new Outputs();
  private readonly wakeUp = new Signal();
  /** The group's calls, one after another, once the loop exists. */
  private groupWork: Promise<void>;
  private readonly started = deferred();
  private hasAssignment = false;
  private closing = false;
  private readonly purged = new Map<string, number>();
  private readonly chores: (() => void)[] = [];

  static async start(environment: EngineEnvironment): Promise<Engine> {
    const { graph, config, log, directory } = environment;
    const plan = await planTopics(log, graph, config);
    warnOfUncompactedChangelogs(plan, config);
    const engine = new Engine(environment, plan, await log.openReader());
    const limits = plan.written
      .map((topic) => Number(plan.topics.get(topic)!.config['max.message.bytes']))
      .filter(Number.isFinite);
    const options = {
      anchors: anchorsOf(plan),
      maxBatchBytes: limits.length > 0 ? Math.min(...limits) : undefined,
      transactionalId:
        config.guarantee === 'exactly-once'
          ? `${config.applicationId}-${directory.processId}`
          : undefined,
    };
    engine.run(await log.join(options, engine));
    return engine;
  }

  private constructor(
    private readonly environment: EngineEnvironment,
    public plan: TopicPlan,
    reader: Reader,
  ) {
    this.groupWork = this.started.promise;
    this.adopt(plan);
    this.tasks = new TaskSet({
      ...environment,
      applicationId: environment.config.applicationId,
      outputs: this.outputs,
      reader,
      wake: this.wakeUp.notify,
      onChange: () => {
        this.wakeUp.notify();
        environment.onChange();
      },
      onFailure: this.failed,
    });
  }

  get phase(): 'joining' | 'restoring' | 'running' {
    if (!this.hasAssignment) return 'joining';
    return this.tasks.running.length < this.tasks.all.length ? 'restoring' : 'running';
  }

  assigned(anchors: readonly TopicPartition[]): void {
    void this.inTurn(async () => {
      if (anchors.some((anchor) => !this.placeOf(anchor))) await this.replan();
      if (this.closing) return;
      this.hasAssignment = true;
      this.tasks.add(anchors.flatMap((anchor) => this.placeOf(anchor) ?? []));
    });
  }

  revoked(anchors: readonly TopicPartition[], lost: boolean): Promise<void> {
    const release = (): void => {
      const places = anchors.flatMap((anchor) => this.placeOf(anchor) ?? []);
      this.tasks.remove(
        this.tasks.all.filter((task) =>
          places.some(
            ({ subtopology, partition }) =>
              subtopology === task.subtopology && partition === task.partition,
          ),
        ),
      );
    };
    return this.inTurn(() => this.loop.pauseFor(release, { abandon: lost }));
  }

  readonly failed = (error: unknown): void => {
    void this.started.promise.then(() => {
      this.loop.raise(error);
    });
  };

  /** Commits, unless the loop has already failed, and leaves the group. Rejects as the loop did. */
  async leave(): Promise<void> {
    this.closing = true;
    for (const stop of this.chores) stop();
    this.loop.stop();
    try {
      await this.loop.ended;
      await this.purgeRepartitionTopics();
    } finally {
      this.tasks.remove(this.tasks.all);

      await this.member.close();
    }
  }

  private run(member: Member): void {
    const { config } = this.environment;
    this.member = member;
    this.loop = new ProcessingLoop(this.tasks, this.outputs, member, config, this.wakeUp);
    this.chores.push(
      repeat(config.flushIntervalMs, () => this.flushStores(), this.failed),
      repeat(PURGE_INTERVAL_MS, () => this.purgeRepartitionTopics(), this.failed),
      repeat(REPLAN_INTERVAL_MS, () => this.inTurn(() => this.replan()), this.failed),
    );
    this.started.resolve();
  }

  private inTurn(work: () => Promise<void>): Promise<void> {
    return (this.groupWork = this.groupWork.then(work).catch(this.failed));
  }

  private placeOf({ topic, partition }: TopicPartition): TaskPlace | undefined {
    const planned = this.plan.subtopologies.find(
      ({ sources: [anchor] }) => anchor.name === topic && partition < anchor.partitions,
    );
    return planned && { ...planned, partition };
  }

  private adopt(plan: TopicPlan): void {
    this.plan = plan;
    for (const topic of plan.written)
      this.outputs.setPartitionCount(topic, plan.topics.get(topic)!.partitions);
  }

  /** Follows topics whose partitions have grown. Planning refuses growth that would misplace state. */
  private async replan(): Promise<void> {
    const { log, graph, config } = this.environment;
    const before = this.plan;
    const plan = await planTopics(log, graph, config, { create: false });
    const grown = anchorsOf(plan).find((anchor) => !anchorsOf(before).includes(anchor));
    if (grown !== undefined) {
      const message = `${quote(grown)} now has more partitions than the topics that are read with it. Restart every instance of the app.`;
      throw new StreambedError('PARTITION_MISMATCH', message);
    }
    this.adopt(plan);
    const counts = ({ subtopologies }: TopicPlan): string =>
      subtopologies.flatMap(({ sources }) => sources.map(({ partitions }) => partitions)).join();
    if (counts(plan) === counts(before)) return;
    await this.loop.pauseFor(() => {
      const tasks = this.tasks.all;
      this.tasks.remove(tasks);
      this.tasks.add(
        tasks.map(({ subtopology, partition }) => ({
          ...plan.subtopologies.find((planned) => planned.subtopology === subtopology)!,
          partition,
        })),
      );
    });
  }

  private async flushStores(): Promise<void> {
    await this.tasks.flushStores();
    // Damage that only a query has met is mended too.
    const damaged = this.tasks.running
      .flatMap(({ stores }) => stores)
      .find(({ rows }) => rows.corrupt);
    if (damaged)
      throw new StreambedError(
        'CORRUPTION',
        `The files of store ${quote(damaged.spec.name)} are damaged`,
      );
  }

  private async purgeRepartitionTopics(): Promise<void> {
    const { log, config } = this.environment;
    const internal = this.plan.subtopologies.flatMap(({ sources }) =>
      sources.filter((source) => source.internal).map(({ name }) => name),
    );
    const offsets = this.tasks.running
      .flatMap(({ inputs }) => inputs)
      .map(({ topic, partition, committed }) => ({ topic, partition, offset: committed }))
      .filter(
        (input) =>
          internal.includes(input.topic) &&
          input.offset > (this.purged.get(keyOfPartition(input)) ?? 0),
      );
    if (offsets.length === 0) return;
    try {
      await log.deleteRecordsBefore(offsets);
      for (const input of offsets) this.purged.set(keyOfPartition(input), input.offset);
    } catch (error) {
      config.logger.warn(
        `Consumed repartition records were not deleted: ${quote(messageOf(error))}`,
      );
    }
  }
}

function anchorsOf({ subtopologies }: TopicPlan): string[] {
  return subtopologies.map(({ sources: [anchor] }) => anchor.name);
}
