// Keeps each customer's account of Avro orders, as java/avro/AvroTopology.java does.
import { Serdes, type StreamsBuilder } from 'streambed';
import { SchemaRegistry } from 'streambed/avro';
import type { RaceJob } from '../protocol';

/** The fields that the topology uses. java/avro/orders.avpr has them all. */
interface Order {
  readonly id: string;
  readonly placedAt: number;
  readonly status: 'PLACED' | 'PAID' | 'CANCELLED';
  readonly coupon: string | null;
  readonly lines: readonly { readonly quantity: number; readonly cents: number }[];
}

interface Account {
  readonly orders: number;
  readonly coupons: number;
  readonly cents: number;
  readonly lastOrder: string;
  readonly lastPlacedAt: number;
}

export function avroAccounts(builder: StreamsBuilder, { inputs, output, avro }: RaceJob): void {
  const registry = new SchemaRegistry({ url: avro.url });
  const [order, account] = avro.schemas;
  builder
    .stream(inputs[0]!, { key: Serdes.string, value: registry.serde<Order>({ schema: order }) })
    .filter((_customer, { status }) => status !== 'CANCELLED')
    .groupByKey()
    .aggregate(
      () => ({ orders: 0, coupons: 0, cents: 0, lastOrder: '', lastPlacedAt: 0 }),
      (_customer, { id, placedAt, coupon, lines }, { orders, coupons, cents }) => ({
        orders: orders + 1,
        coupons: coupons + (coupon === null ? 0 : 1),
        cents: lines.reduce((total, line) => total + line.quantity * line.cents, cents),
        lastOrder: id,
        lastPlacedAt: placedAt,
      }),
      { store: 'accounts', value: registry.serde<Account>({ schema: account }) },
    )
    .toStream()
    .to(output);
}
