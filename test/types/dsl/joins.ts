// Compiled against the published declarations by test/unit/examples/samples.test.js, and never run.
import { type KStream, type KTable, Serdes, StreamsBuilder } from 'streambed';

type Same<A, B> =
  (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;
/** Compiles only if the value has exactly the type `Expected`. */
declare function is<Expected>(): <Actual>(
  actual: Actual,
  ...mismatch: Same<Expected, Actual> extends true ? [] : [never]
) => [Expected, Actual];

const builder = new StreamsBuilder();
const text = { key: Serdes.string, value: Serdes.string };
const numbers = { key: Serdes.string, value: Serdes.long };
const byId = { key: Serdes.int, value: Serdes.boolean };
const words = builder.stream('words', { ...text, value: Serdes.nullable(Serdes.string) });
const amounts = builder.stream('amounts', numbers);
const names = builder.table('names', text);
const totals = builder.table('totals', { ...numbers, store: { historyRetentionMs: 1000 } });
const flags = builder.table('flags', byId);
const globalFlags = builder.globalTable('global-flags', byId);
const globalNames = builder.globalTable('global-names', text);
const window = { beforeMs: 1, afterMs: 1 };
const all = <L, R, K>(left: L, right: R, key: K): [L, R, K] => [left, right, key];

is<KStream<string, [string, number, string]>>()(
  words.join(amounts, (l, r, k) => all(l, r, k), { window }),
);
is<KStream<string | null, [string, number | null, string | null]>>()(
  words.leftJoin(amounts, (l, r, k) => all(l, r, k), { window, idleTimeoutMs: 1 }),
);
is<KStream<string | null, [string | null, number | null, string | null]>>()(
  words.outerJoin(amounts, (l, r, k) => all(l, r, k), { window, store: { retentionMs: 2 } }),
);
is<KStream<string, number>>()(
  words.join(totals, (word, total) => word.length + total, { graceMs: 1 }),
);
is<KStream<string | null, number | null>>()(
  words.leftJoin(totals, (_word, total) => total ?? undefined),
);
is<KStream<string | null, boolean>>()(
  words.join(globalFlags, (_word, flag) => flag, { foreignKey: (word) => word.length }),
);
is<KStream<string | null, string | null>>()(words.leftJoin(globalNames, (_word, name) => name));
is<KTable<string, [string, number, string]>>()(names.join(totals, (l, r, k) => all(l, r, k)));
is<KTable<string, number>>()(
  names.leftJoin(totals, (_name, total) => total, { value: Serdes.long }),
);
is<KTable<string, [string | null, number | null, string]>>()(
  names.outerJoin(totals, (l, r, k) => all(l, r, k)),
);
is<KTable<string, [number, boolean | null, string]>>()(
  totals.leftJoin(flags, (l, r, k) => all(l, r, k), { foreignKey: (total) => total || null }),
);

// @ts-expect-error Two streams need a window.
words.join(amounts, all);
// @ts-expect-error The keys differ.
words.join(flags, all);
// @ts-expect-error The keys differ.
words.join(globalFlags, all);
// @ts-expect-error The keys differ.
names.join(flags, all);
// @ts-expect-error The foreign key has the wrong type.
names.join(flags, all, { foreignKey: (name: string) => name });
// @ts-expect-error Only a global table can be joined to a stream by a foreign key.
words.join(names, all, { foreignKey: (word: string) => word });
// @ts-expect-error A stream has no outer join with a table.
words.outerJoin(names, all, { window });
// @ts-expect-error The right side can be null.
names.leftJoin(totals, (_name, total) => total.toFixed());
// @ts-expect-error The serde does not fit the results.
names.join(totals, (name) => name, { value: Serdes.long });
// @ts-expect-error A join's own stores have no cache.
words.join(amounts, all, { window, store: { caching: true } });
