// The test driver's topics: one partition each, in memory, with nothing to wait for.
import { OFFSET, RecordCursor } from '../log/batch';
import type { Fetched, PartitionOffset, PartitionReader } from '../log/log';
import type { CommitTarget } from '../runtime/loop/commit';
import { EMPTY_BYTES } from '../support/bytes';

class DriverTopic {
  end = 0;
  /** The batches that no `output` has read yet. */
  readonly unread: Buffer[] = [];
  /** Present if the topology reads the topic. */
  consumer: { readonly queue: Fetched[]; readonly wake: () => void } | undefined;
}

export class DriverTopics implements CommitTarget {
  /** Whether the topology's sources get the records that its sinks send. */
  feedsBack = true;
  private readonly topics = new Map<string, DriverTopic>();

  open({ topic }: PartitionOffset, wake: () => void): PartitionReader {
    const queue: Fetched[] = [{ batch: EMPTY_BYTES, nextOffset: 0, atEnd: true }];
    this.topic(topic).consumer = { queue, wake };
    return { read: () => queue.shift(), close: () => (queue.length = 0) };
  }

  /** Gives records to the topology, but not to `unreadOf`. Returns them with their offsets. */
  feed(name: string, records: Buffer): Buffer {
    const topic = this.topic(name);
    const batch = Buffer.from(records);
    for (const record = new RecordCursor().load(batch); record.next();) {
      record.view.setFloat64(record.start + OFFSET, topic.end++, true);
    }
    topic.consumer?.queue.push({ batch, nextOffset: topic.end, atEnd: true });
    topic.consumer?.wake();
    return batch;
  }

  send(name: string, records: Buffer): void {
    this.topic(name).unread.push(this.feedsBack ? this.feed(name, records) : Buffer.from(records));
  }

  flush(): undefined {
    return undefined;
  }

  commit(): PartitionOffset[] {
    return [];
  }

  /** Returns the live list, which the caller empties as it reads. */
  unreadOf(name: string): Buffer[] {
    return this.topic(name).unread;
  }

  private topic(name: string): DriverTopic {
    let topic = this.topics.get(name);
    if (!topic) this.topics.set(name, (topic = new DriverTopic()));
    return topic;
  }
}
