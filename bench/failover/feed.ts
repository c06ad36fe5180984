import { promisify } from 'node:util';
import { Producer } from 'node-rdkafka';
import { CLOCK_KEYS } from './protocol';

const TICK_MS = 20;
/** Besides those of the clock keys. */
const UPDATES_PER_TICK = 4;
/** A prime, which spreads the updates over all rows. */
const STRIDE = 1_000_003;

/** Writes the input. A value is its key's count so far. */
export class Feed {
  records = 0;
  readonly counts = new Map<string, number>();
  #timer: NodeJS.Timeout | undefined;

  private constructor(
    private readonly producer: Producer,
    private readonly topic: string,
    private readonly keys: number,
  ) {}

  static async connect(brokers: string, topic: string, keys: number): Promise<Feed> {
    const producer = new Producer(
      {
        'bootstrap.servers': brokers,
        'enable.idempotence': true,
        'queue.buffering.max.messages': 0,
      },
      { partitioner: 'murmur2_random' },
    );
    await promisify(producer.connect.bind(producer))({ topic });
    producer.setPollInterval(100);
    return new Feed(producer, topic, keys);
  }

  get clock(): number {
    return this.counts.get(CLOCK_KEYS[0]!) ?? 0;
  }

  /** Writes each key once. */
  load(): void {
    for (let key = 0; key < this.keys; key++) this.#send(`key-${key}`);
  }

  /** Starts the ticks, with this share of their updates. */
  flow(share: number): void {
    this.#timer = setInterval(() => {
      for (const key of CLOCK_KEYS) this.#send(key);
      for (let sent = 0; sent < UPDATES_PER_TICK * share; sent++)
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
    this.producer.produce(this.topic, null, value, key);
    this.counts.set(key, count);
    this.records++;
  }
}
