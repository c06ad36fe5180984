// Nexmark's events and their topics. java/nexmark/ has the same queries for Java.
import { type KStream, type Serde, Serdes, type StreamsBuilder } from 'streambed';

export interface Person {
  readonly id: number;
  readonly name: string;
  readonly emailAddress: string;
  readonly creditCard: string;
  readonly city: string;
  readonly state: string;
  readonly dateTime: number;
  readonly extra: string;
}

export interface Auction {
  readonly id: number;
  readonly itemName: string;
  readonly description: string;
  readonly initialBid: number;
  readonly reserve: number;
  readonly dateTime: number;
  readonly expires: number;
  readonly seller: number;
  readonly category: number;
  readonly extra: string;
}

export interface Bid {
  readonly auction: number;
  readonly bidder: number;
  readonly price: number;
  readonly channel: string;
  readonly url: string;
  readonly dateTime: number;
  readonly extra: string;
}

interface Label {
  readonly id: number;
  readonly label: string;
}

/** As long as Nexmark's SQL holds its watermark back. */
export const GRACE_MS = 4000;

/** The topics of one query. Every key is an id, and a bid's is that of its auction. */
export class Topics {
  constructor(
    private readonly builder: StreamsBuilder,
    private readonly inputs: readonly string[],
    private readonly output: string,
  ) {}

  people() {
    return this.#stream<Person>('people');
  }

  auctions() {
    return this.#stream<Auction>('auctions');
  }

  bids() {
    return this.#stream<Bid>('bids');
  }

  labels() {
    const options = { key: Serdes.long, value: Serdes.json<Label>(), store: 'labels' };
    return this.builder.globalTable(this.#topic('labels'), options);
  }

  write<K, V>(results: KStream<K, V>): void {
    const value: Serde<V> = Serdes.json();
    results.to(this.output, { value });
  }

  #stream<V>(kind: string) {
    return this.builder.stream(this.#topic(kind), { key: Serdes.long, value: Serdes.json<V>() });
  }

  #topic(kind: string): string {
    return this.inputs.find((name) => name.endsWith(`-${kind}`))!;
  }
}
