// Compiled against the published declarations by test/unit/examples/samples.test.js, and never run.
import { type KTable, type Serde, Serdes, StreamsBuilder, type Windowed, Windows } from 'streambed';

const builder = new StreamsBuilder();
const cents = builder.stream('cents', { key: Serdes.string, value: Serdes.long }).groupByKey();
const notes = builder.stream('notes', { key: Serdes.string, value: Serdes.string }).groupByKey();
const byNumber = builder.stream('ids', { key: Serdes.int, value: Serdes.string }).groupByKey();
const minutes = Windows.tumbling({ sizeMs: 60_000 });
const visits = Windows.session({ gapMs: 1000, graceMs: 10 });
const text = { value: Serdes.string };

export const keys: Serde<Windowed<string>> = Serdes.windowed(Serdes.string, visits);
export const counts: KTable<Windowed<string>, number> = cents
  .windowedBy(minutes, { emit: 'final', idleTimeoutMs: 1000 })
  .count({ store: { name: 'counts', retentionMs: 3_600_000 } });
counts.toStream().foreach(({ key, window }) => key.padEnd(window.end - window.start));

export const sums: KTable<Windowed<string>, number> = cents
  .windowedBy(Windows.sliding({ differenceMs: 10 }))
  .reduce((total, value) => total + value);
export const lists: KTable<Windowed<string>, string> = cents.windowedBy(minutes).aggregate(
  () => '',
  (key, value, total) => total + key.trim() + value.toFixed(),
  text,
);
export const merged: KTable<Windowed<string>, string> = cents.windowedBy(visits).aggregate(
  () => '',
  (_key, value, total) => total + value.toFixed(),
  (key, left, right) => key.concat(left, right),
  text,
);

const start = (): string => '';
const add = (_key: string, value: unknown, total: string): string => total + String(value);
// @ts-expect-error Sessions need a merger.
cents.windowedBy(visits).aggregate(start, add, text);
// @ts-expect-error Other windows take none.
cents.windowedBy(minutes).aggregate(start, add, add, text);
// @ts-expect-error There is no such way to emit.
cents.windowedBy(minutes, { emit: 'last' });
// @ts-expect-error Hopping windows need their advance.
Windows.hopping({ sizeMs: 10 });

counts.suppress({ until: 'window-closes', maxBytes: 1000 });
cents.count().suppress({ until: 'time-limit', timeLimitMs: 10, maxRecords: 5, whenFull: 'emit' });
// @ts-expect-error The table has no windows.
cents.count().suppress({ until: 'window-closes' });
// @ts-expect-error An early result is not final.
counts.suppress({ until: 'window-closes', whenFull: 'emit' });
// @ts-expect-error The limit is missing.
counts.suppress({ until: 'time-limit' });

const both = cents
  .cogroup<string>((_key, value, total) => total + value.toFixed())
  .cogroup(notes, (_key, note, total) => total + note.trim());
export const totals: KTable<string, string> = both.aggregate(start, text);
export const perVisit: KTable<Windowed<string>, string> = both
  .windowedBy(visits)
  .aggregate(start, (_key, left, right) => left + right, text);
// @ts-expect-error The keys differ.
both.cogroup(byNumber, (_key, _value, total) => total);
// @ts-expect-error The total is a string.
both.aggregate(() => 0, { value: Serdes.long });
