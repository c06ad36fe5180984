// The raced topologies, as the module that an app with threads loads. java/Topologies.java has the
// same for Java.
import {
  type RocksDBConfigSetter,
  type Serde,
  Serdes,
  StreamsBuilder,
  type Topology,
  Windows,
} from 'streambed';
import type { RaceJob } from '../protocol';
import { avroAccounts } from './avro';
import * as nexmark from './nexmark';
import { Topics } from './nexmark/topics';
import { shopTotals } from './shop';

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

export const rocksdbConfigSetter: RocksDBConfigSetter = {
  // As Java Kafka Streams has it.
  setConfig(_storeName, options) {
    options.compression = 'none';
  },
};

export default function defineTopology(job: RaceJob): Topology {
  const { inputs, output } = job;
  const builder = new StreamsBuilder();
  const text = { key: Serdes.string, value: Serdes.string };
  const source = <V>(input: number, value: Serde<V>) =>
    builder.stream(inputs[input]!, { key: Serdes.string, value });

  const topologies: Partial<Record<string, () => void>> = {
    'word-count'() {
      source(0, Serdes.string)
        .flatMapValues((line): string[] => line.toLowerCase().match(/[a-z]+/g) ?? [])
        .selectKey((_key, word) => word)
        .repartition({ ...text, name: 'words' })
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

    'nested-json'() {
      shopTotals(builder, inputs[0]!, output);
    },

    avro() {
      avroAccounts(builder, job);
    },

    // A source always decodes, and text or a number costs less than the copy of `Serdes.bytes`.
    ceiling() {
      let value: Serde<unknown> = Serdes.string;
      if (inputs[0]!.endsWith('-changelog')) value = Serdes.long;
      if (inputs[0]!.startsWith('bench-avro-')) value = Serdes.bytes;
      builder.stream(inputs, { key: Serdes.string, value }).foreach(() => undefined);
    },
  };
  const define = topologies[job.topology];
  if (define) define();
  else nexmark[job.topology as keyof typeof nexmark](new Topics(builder, inputs, output));
  return builder.build();
}
