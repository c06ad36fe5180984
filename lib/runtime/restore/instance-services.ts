// The part of its tasks' restores that an instance does once for all its threads.
import type { TopicPartition } from '../../log/log';
import { type Feed, type Records, recordsOf } from '../offsets/progress-records';
import { type ControlEntry, untilAnswered } from '../topics/control-topic';
import type { InstanceServices } from './context';
import { type OriginEnvironment, settleOrigin } from './origin';
import { TaskDirectories } from './task-directories';

export class SharedServices implements InstanceServices {
  readonly directories: TaskDirectories;
  private settling: Promise<Map<string, Feed>> | undefined;
  private readonly closed = new AbortController();

  constructor(private readonly environment: OriginEnvironment) {
    this.directories = new TaskDirectories(environment.directory, environment.config);
  }

  settleOrigin(): Promise<ReadonlyMap<string, Feed>> {
    const { environment, closed } = this;
    return (this.settling ??= settleOrigin(environment, (request) =>
      untilAnswered(request, environment.config.clock, closed.signal),
    ).then((inputs) => new Map([...inputs].map(([topic, { feed }]) => [topic, feed]))));
  }

  async catchUp(): Promise<void> {
    await this.environment.control.catchUp();
  }

  write(entries: readonly ControlEntry[]): Promise<void> {
    return this.environment.control.write(entries);
  }

  progressOf(partitions: readonly TopicPartition[]): Promise<Records> {
    return Promise.resolve(recordsOf(this.environment.control.records, partitions));
  }

  lockFiles(taskId: string): Promise<void> {
    return this.directories.lock(taskId);
  }

  unlockFiles(taskId: string): void {
    this.directories.unlock(taskId);
  }

  /** Gives up on an origin that is not written yet. */
  close(): void {
    this.closed.abort();
  }
}
