// Everything that an app holds between start and stop. It is released in the reverse order.
import { openEmbeddedLog } from '../log/embedded';
import { openKafkaLog } from '../log/kafka';
import type { Log, TopicInfo } from '../log/log';
import { QueryService } from '../queries/query-service';
import { acquireMemoryBudget } from '../rocksdb/memory';
import type { AppConfig } from '../runtime/config/options';
import { StreamThread, type StreamThreadEnvironment } from '../runtime/group/stream-thread';
import { Outage } from '../runtime/loop/outage';
import { Release } from '../runtime/release/release';
import { ControlTopic } from '../runtime/topics/control-topic';
import { describeUserTopics } from '../runtime/topics/topic-layout';
import { StateDirectory, embeddedLogDirectory } from '../state/files/state-directory';
import { quote } from '../support/errors';
import { ignore } from '../support/waiting';
import type { Graph } from '../topology/graph';
import type { TopicAccess } from './topic-reader';
import { TopicWriter } from './topic-writer';

/** Tests replace `openLog` with an opener of their own. */
export type LogOpener = (config: AppConfig) => Promise<Log>;

export function openLog(config: AppConfig): Promise<Log> {
  const { applicationId, brokers, logger, stateDir } = config;
  if (brokers) return openKafkaLog({ ...config, brokers });
  const directory = embeddedLogDirectory(stateDir);
  logger.info(`No brokers are set, so this app runs on the embedded log in ${quote(directory)}.`);
  return openEmbeddedLog({ directory, applicationId, logger });
}

export class AppResources {
  log: Log | undefined;
  thread: StreamThread | undefined;
  readonly queries: QueryService;
  readonly outage: Outage;
  private control: ControlTopic | undefined;
  private directory: StateDirectory | undefined;
  private budget: { release(): void } | undefined;
  private opening: Promise<unknown> = Promise.resolve();
  private readonly writers = new Map<string, TopicWriter>();

  constructor(
    private readonly graph: Graph,
    readonly config: AppConfig,
    /** Aborts when the app stops. */
    readonly signal: AbortSignal,
    private readonly openLog: LogOpener,
  ) {
    this.queries = new QueryService(graph, config, signal);
    this.outage = new Outage(config, signal);
  }

  /** Resolves once the app has asked to join its group. `close` must follow, even if this fails. */
  open(listeners: Pick<StreamThreadEnvironment, 'onChange' | 'onRestore'>): Promise<StreamThread> {
    const { graph, config, signal, outage } = this;
    const open = async (): Promise<StreamThread> => {
      const directory = new StateDirectory(config.stateDir, config.applicationId);
      this.directory = directory;
      this.budget = acquireMemoryBudget(config.memoryBudgetBytes);
      const address = await this.queries.open();
      signal.throwIfAborted();
      const log = (this.log = await this.openLog(config));
      signal.throwIfAborted();
      outage.onChange = listeners.onChange;
      outage.watch(log);
      const control = (this.control = new ControlTopic(log, config));
      if (graph.subtopologies.some(({ global }) => !global)) await control.catchUp();
      const release = await Release.check(graph, { log, config, directory, control });
      const environment = { config, log, outage, directory, control, release, address };
      this.thread = await StreamThread.start({ ...environment, ...listeners });
      this.queries.attach(this.thread, directory.processId);
      return this.thread;
    };
    return (this.opening = open());
  }

  accessTo(topic: string): TopicAccess {
    const { config, signal } = this;
    const log = this.log!;
    const describe = async (): Promise<TopicInfo> =>
      (await describeUserTopics(log, config, [{ name: topic, config: {} }])).get(topic)!;
    return { log, clock: config.clock, describe, signal };
  }

  writerFor(topic: string): TopicWriter {
    let writer = this.writers.get(topic);
    if (!writer) {
      writer = new TopicWriter(topic, this.accessTo(topic), this.thread?.layout.topics.get(topic));
      this.writers.set(topic, writer);
    }
    return writer;
  }

  async sendsSettled(): Promise<void> {
    await Promise.all([...this.writers.values()].map((writer) => writer.settled()));
  }

  /** Settles within the timeout. After a timeout, the release goes on in the background. */
  async close(timeoutMs: number): Promise<void> {
    const leaving = this.leave();
    const released = leaving.catch(ignore).then(() => this.release());
    try {
      await this.config.clock.within(
        timeoutMs,
        released.then(() => leaving),
        `The app did not stop within ${timeoutMs} ms. What it had not committed is processed again at the next start.`,
      );
    } catch (error) {
      // Closing the log fails whatever still waits on it.
      void this.log?.close().catch(ignore);
      throw error;
    }
  }

  private async leave(): Promise<void> {
    // Without a stream thread there is nothing to commit, so the start need not finish.
    if (!this.thread) {
      void this.control?.close().catch(ignore);
      await this.log?.close();
    }
    await this.opening.catch(ignore);
    await this.queries.close();
    await this.sendsSettled();
    await this.thread?.leave();
  }

  private async release(): Promise<void> {
    try {
      void this.control?.close().catch(ignore);
      await this.log?.close();
    } finally {
      await this.thread?.tasks.files.idle();
      this.budget?.release();
      this.directory?.release();
    }
  }
}
