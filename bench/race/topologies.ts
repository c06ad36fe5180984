// The raced topologies. java/Topologies.java has the same for Java.
import { type Serde, Serdes, StreamsBuilder, type Topology, Windows } from 'streambed';
import type { RaceJob } from './protocol';

interface Order {
  readonly id: string;
  readonly cents: number;
}

interface Totals {
  readonly orders: number;
  readonly cents: number;
  readonly maxCents: number;
}

interface Customer {
  readonly name: string;
  readonly country: string;
}

interface Payment {
  readonly id: string;
  readonly cents: number;
}

/** `start` starts the clock, once. `tally` does that too, and counts towards the end. */
export function defineTopology(job: RaceJob, start: () => void, tally: () => void): Topology {
  const { inputs, output } = job;
  const builder = new StreamsBuilder();
  const text = { key: Serdes.string, value: Serdes.string };
  const source = <V>(input: number, value: Serde<V>) =>
    builder.stream(inputs[input]!, { key: Serdes.string, value }).peek(tally);

  const topologies: Record<RaceJob['topology'], () => void> = {
    'word-count'() {
      builder
        .stream(inputs[0]!, text)
        .peek(start)
        .flatMapValues((line): string[] => line.toLowerCase().match(/[a-z]+/g) ?? [])
        .selectKey((_key, word) => word)
        .repartition({ ...text, name: 'words' })
        .peek(tally)
        .groupByKey()
        .count({ store: 'counts' })
        .toStream()
        .to(output);
    },

    count() {
      source(0, Serdes.string).groupByKey().count({ store: 'counts' }).toStream().to(output);
    },

    window() {
      source(0, Serdes.json<Order>())
        .groupByKey()
        .windowedBy(Windows.tumbling({ sizeMs: 60_000 }))
        .aggregate(
          () => ({ orders: 0, cents: 0, maxCents: 0 }),
          (_key, order, total) => ({
            orders: total.orders + 1,
            cents: total.cents + order.cents,
            maxCents: Math.max(total.maxCents, order.cents),
          }),
          { store: 'totals', value: Serdes.json<Totals>() },
        )
        .toStream()
        .to(output);
    },

    'table-join'() {
      const customers = builder.table(inputs[1]!, {
        key: Serdes.string,
        value: Serdes.json<Customer>(),
        store: 'customers',
        // Java runs with reuse.ktable.source.topics, so neither side writes a changelog.
        reuseSourceTopic: true,
      });
      source(0, Serdes.json<Order>())
        .join(customers, (order, customer) => ({
          order: order.id,
          cents: order.cents,
          name: customer.name,
          country: customer.country,
        }))
        .to(output, { value: Serdes.json() });
    },

    'stream-join'() {
      source(0, Serdes.json<Order>())
        .join(
          source(1, Serdes.json<Payment>()),
          (order, payment) => ({
            order: order.id,
            payment: payment.id,
            dueCents: order.cents - payment.cents,
          }),
          { window: { beforeMs: 10_000, afterMs: 10_000 }, store: 'paid' },
        )
        .to(output, { value: Serdes.json() });
    },

    // A source always decodes, and text or a number costs less than the copy of `Serdes.bytes`.
    ceiling() {
      const value: Serde<unknown> = inputs[0]!.endsWith('-changelog') ? Serdes.long : Serdes.string;
      builder.stream(inputs, { key: Serdes.string, value }).foreach(tally);
    },
  };
  topologies[job.topology]();
  return builder.build();
}
