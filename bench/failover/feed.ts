import { promisify } from 'node:util';
import { Producer } from 'node-rdkafka';
import { CLOCK_KEY } from './protocol';

const TICK_MS = 20;
const RECORDS_PER_TICK = 10;
/** A prime, which spreads the updates over all rows. */
const STRIDE = 1_000_003;

/** Writes each key once, and then a steady flow of updates. A value is its key's count so far. */
export class Feed {
  records = 0;
  readonly counts = new Map<string, number>();
  #timer: NodeJS.Timeout | undefined;

  private constructor(
    private readonly producer: Producer,
    private readonly topic: string,
    private readonly keys: number,
  ) {}

  static async load(brokers: string, topic: string, keys: number): Promise<Feed> {
    const producer = new Producer({
      'bootstrap.servers': brokers,
      'enable.idempotence': true,
      'queue.buffering.max.messages': 0,
    });
    await promisify(producer.connect.bind(producer))({});
    producer.setPollInterval(100);
    const feed = new Feed(producer, topic, keys);
    for (let key = 0; key < keys; key++) feed.#send(`key-${key}`);
    return feed;
  }

  get clock(): number {
    return this.counts.get(CLOCK_KEY) ?? 0;
  }

  /** `share` is of the full rate. */
  flow(share: number): void {
    this.#timer = setInterval(() => {
      this.#send(CLOCK_KEY);
      for (let sent = 1; sent < Math.max(2, RECORDS_PER_TICK * share); sent++)
        this.#send(`key-${(this.records * STRIDE) % this.keys}`);
    }, TICK_MS);
  }

  stop(): void {
    clearInterval(this.#timer);
  }

  close(): Promise<unknown> {
    this.stop();
    return new Promise((resolve) => this.producer.disconnect(resolve));
  }

  #send(key: string): void {
    const count = (this.counts.get(key) ?? 0) + 1;
    const value = Buffer.alloc(4);
    value.writeInt32BE(count);
    this.producer.produce(this.topic, 0, value, key);
    this.counts.set(key, count);
    this.records++;
  }
}
