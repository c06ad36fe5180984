import { promisify } from 'node:util';
import { KafkaConsumer } from 'node-rdkafka';

const TIMEOUT_MS = 30_000;

/** Watches what a group has committed of one topic, without joining the group. */
export class Progress {
  readonly #client: KafkaConsumer;

  private constructor(client: KafkaConsumer) {
    this.#client = client;
  }

  static async watch(brokers: string, group: string): Promise<Progress> {
    const client = new KafkaConsumer(
      {
        'bootstrap.servers': brokers,
        'group.id': group,
        'enable.auto.commit': false,
        // Offsets in an open transaction are asked for again after this long.
        'retry.backoff.ms': 10,
      },
      {},
    );
    await promisify(client.connect.bind(client))({ timeout: TIMEOUT_MS });
    return new Progress(client);
  }

  /** The sum of the committed offsets: the number of records, where no transaction wrote the topic. */
  committed(topic: string, partitions: number): Promise<number> {
    const all = Array.from({ length: partitions }, (_, partition) => ({ topic, partition }));
    return new Promise((resolve, reject) => {
      this.#client.committed(
        all,
        TIMEOUT_MS,
        (error: { message: string } | null, found: { offset?: number }[]) => {
          if (error) reject(new Error(`could not read committed offsets: ${error.message}`));
          else resolve(found.reduce((sum, { offset = 0 }) => sum + Math.max(offset, 0), 0));
        },
      );
    });
  }

  close(): Promise<unknown> {
    return new Promise((resolve) => this.#client.disconnect(resolve));
  }
}
