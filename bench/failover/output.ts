import { promisify } from 'node:util';
import { KafkaConsumer } from 'node-rdkafka';
import { PARTITIONS } from './protocol';

/** Notes when each partition's committed output reaches a reader, by the wall clock. */
export class Output {
  readonly #arrivals = PARTITIONS.map((): number[] => []);

  private constructor(private readonly client: KafkaConsumer) {}

  /** Starts at the topic's end. */
  static async watch(brokers: string, topic: string): Promise<Output> {
    const client = new KafkaConsumer(
      {
        'bootstrap.servers': brokers,
        'group.id': `${topic}-reader`,
        'enable.auto.commit': false,
        'isolation.level': 'read_committed',
        'fetch.wait.max.ms': 20,
      },
      { 'auto.offset.reset': 'latest' },
    );
    await promisify(client.connect.bind(client))({ topic });
    const output = new Output(client);
    client.on('data', ({ partition }) => output.#arrivals[partition]!.push(Date.now()));
    client.assign(PARTITIONS.map((partition) => ({ topic, partition })));
    // Otherwise the client sleeps for half a second whenever it has waited in vain.
    client.setDefaultConsumeLoopTimeoutDelay(0);
    client.consume();
    return output;
  }

  firstAfter(partition: number, atMs: number): number | undefined {
    return this.#arrivals[partition]!.find((arrival) => arrival > atMs);
  }

  /** The longest time without output that any of the partitions has had since `fromMs`. */
  longestPause(partitions: readonly number[], fromMs: number): number {
    let longest = 0;
    for (const partition of partitions) {
      let last = fromMs;
      for (const arrival of this.#arrivals[partition]!) {
        longest = Math.max(longest, arrival - last);
        last = Math.max(last, arrival);
      }
    }
    return longest;
  }

  close(): Promise<unknown> {
    return new Promise((resolve) => this.client.disconnect(resolve));
  }
}
