// Compiled against the published declarations by test/unit/examples/samples.test.js, and never run.
import {
  type KStream,
  type KTable,
  type Serde,
  Serdes,
  type StoreHandle,
  StreamsBuilder,
} from 'streambed';

/** Compiles only if the value's type is `Expected`, and not a wider or narrower one. */
declare function expectType<Expected>(): <Actual>(
  actual: Actual,
  ...mismatch: [Expected, Actual] extends [Actual, Expected]
    ? 0 extends 1 & Actual
      ? [never]
      : []
    : [never]
) => [Expected, Actual];
declare function recordOf<K, V>(stream: KStream<K, V>): [K, V];
declare function rowOf<K, V>(table: StoreHandle<K, V>): [K, V];

interface Order {
  customer?: string;
  cents: number;
}

const text = { key: Serdes.string, value: Serdes.string };
const builder = new StreamsBuilder();

const lines = builder.stream('lines', text);
const counts = lines
  .flatMapValues((line) => line.split(' '))
  .groupBy((_key, word) => word, { key: Serdes.string })
  .count({ store: 'counts' });
counts.toStream().to('word-counts');
expectType<[string | null, string]>()(recordOf(lines));
expectType<KTable<string, number>>()(counts);
expectType<[string, number]>()(rowOf(counts));
expectType<[string, number | null]>()(recordOf(counts.toStream()));
counts.toStream().to('out', { value: Serdes.long });

const nullable = { key: Serdes.int, value: Serdes.nullable(Serdes.json<Order>()) };
const changes = builder.stream('orders', nullable);
const orders = changes.filter((_key, order) => order !== null);
expectType<[number | null, Order | null]>()(recordOf(changes));
expectType<[number | null, Order]>()(recordOf(orders));
expectType<[number, Order]>()(rowOf(changes.toTable()));
expectType<[number, Order]>()(rowOf(builder.table('orders', nullable)));
expectType<[number, Order]>()(recordOf(orders.repartition()));
expectType<[string | null, Order]>()(recordOf(orders.selectKey((_key, order) => order.customer)));
expectType<[number, string | null]>()(
  recordOf(orders.map((_key, order) => [order.cents, order.customer])),
);
expectType<[string, number]>()(
  recordOf(lines.flatMap((_key, line) => line.split(' ').map((word) => [word, 1]))),
);
expectType<[string | null, string | number]>()(
  recordOf(lines.merge(counts.toStream().filter((_key, count) => count !== null))),
);
orders
  .mapValues((order) => (order.cents > 100 ? 'large' : 'small'))
  .to('sizes', { value: Serdes.string });

const lists = changes.groupByKey().aggregate(
  () => [],
  (_key, order, list) => [...list, order.cents],
  { value: Serdes.json<number[]>() },
);
expectType<[number, number[]]>()(rowOf(lists));
expectType<[number, Order]>()(
  rowOf(changes.groupByKey().reduce((a, b) => (a.cents > b.cents ? a : null))),
);

const table = builder.table('orders', { key: Serdes.int, value: Serdes.json<Order>() });
const totals = table
  .groupBy((_key, order) => [order.customer, order.cents], {
    key: Serdes.string,
    value: Serdes.long,
  })
  .aggregate(
    () => 0n,
    (_key, cents, total) => total + BigInt(cents),
    (_key, cents, total) => total - BigInt(cents),
    { value: Serdes.bigint },
  );
expectType<[string, bigint]>()(rowOf(totals));
expectType<[number, string]>()(rowOf(table.mapValues((order) => order.customer)));

const branches = lines.split({ short: (_key, line) => line.length < 9 }, { defaultBranch: 'long' });
expectType<Record<'short' | 'long', KStream<string | null, string>>>()(branches);

const date: Serde<Date> = {
  serialize: (value, context) => Serdes.long.serialize(value.getTime(), context),
  deserialize: (bytes) => new Date(bytes.toString()),
};
builder.stream('dates', {
  key: Serdes.bytes,
  value: date,
  timestamp: (_key, value) => value.getTime(),
});

// @ts-expect-error A key may be null.
lines.filter((key) => key.length > 0);
// @ts-expect-error A delete has a null value.
counts.toStream().mapValues((count) => count + 1);
// @ts-expect-error The serde does not fit the values.
lines.to('out', { value: Serdes.long });
// @ts-expect-error The serde does not fit the new keys.
lines.groupBy((_key, line) => line.length, { key: Serdes.string });
// @ts-expect-error The serde takes only some of the values.
lines.mapValues((line) => (line ? line : 0), { value: Serdes.string });
lines.groupByKey().aggregate(
  () => '',
  (_key, line) => line,
  // @ts-expect-error The serde does not fit the aggregate.
  { value: Serdes.long },
);
// @ts-expect-error A string is not a list of values.
lines.flatMapValues((line) => line);
// @ts-expect-error A predicate is synchronous.
lines.filter(() => Promise.resolve(true));
// @ts-expect-error There is no such option.
lines.groupByKey().count({ store: { name: 'counts', cache: false } });
// @ts-expect-error Without defaultBranch there is no other branch.
expectType<{ a: unknown; rest: unknown }>()(lines.split({ a: () => true }));
// @ts-expect-error A stream has no store.
rowOf(lines);
// @ts-expect-error Internals are not published.
expectType<string | undefined>()(counts.storeName);
// @ts-expect-error The check of types can fail.
expectType<[string, string]>()(recordOf(lines));
