// Repartition topics are kept for ever, so that no record expires unread. This trims them instead.
import type { Log } from '../log/log';
import { messageOf, quote } from '../support/errors';
import type { Logger } from '../support/logger';
import { keyOfPartition } from './start-positions';
import type { Task } from './task';
import type { TopicPlan } from './topic-plan';

export class RepartitionPurger {
  private readonly purged = new Map<string, number>();

  constructor(
    private readonly log: Log,
    private readonly logger: Logger,
  ) {}

  /** Deletes what the tasks have committed. A failure is only a warning. */
  async purge({ subtopologies }: TopicPlan, tasks: readonly Task[]): Promise<void> {
    const internal = subtopologies.flatMap(({ sources }) =>
      sources.filter((source) => source.internal).map(({ name }) => name),
    );
    const offsets = tasks
      .flatMap(({ inputs }) => inputs)
      .map(({ topic, partition, committed }) => ({ topic, partition, offset: committed }))
      .filter(
        (input) =>
          internal.includes(input.topic) &&
          input.offset > (this.purged.get(keyOfPartition(input)) ?? 0),
      );
    if (offsets.length === 0) return;
    try {
      await this.log.deleteRecordsBefore(offsets);
      for (const input of offsets) this.purged.set(keyOfPartition(input), input.offset);
    } catch (error) {
      this.logger.warn(`Consumed repartition records were not deleted: ${quote(messageOf(error))}`);
    }
  }
}
