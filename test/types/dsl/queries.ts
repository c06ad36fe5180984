// Compiled against the published declarations by test/unit/examples/samples.test.js, and never run.
import type { KTable, KafkaStreams, VersionedValue, Windowed } from 'streambed';

declare const app: KafkaStreams;
declare const plain: KTable<string, number>;
declare const windowed: KTable<Windowed<string>, number>;

export const windows: [Windowed<string>, number][] = [...app.store(windowed).fetch('a', { to: 1 })];
export const remote: AsyncIterable<[Windowed<string>, number]> = app.query(windowed).fetch('a');
export const named: [Windowed<string>, number][] = [
  ...app.store<string, number, 'session'>('sessions', { kind: 'session' }).all(),
];
export const old: VersionedValue<number> | undefined = app
  .store(plain, { kind: 'versioned' })
  .getAsOf('a', 1);
app.metadataForKey(windowed, 'a');
app.metadataForKey('any', 1);

// @ts-expect-error A key-value store has no windows.
app.store(plain).fetch('a');
// @ts-expect-error Its keys are strings.
app.query(windowed).fetch(1);
// @ts-expect-error One row of a window store is named with its window.
app.store(windowed).get('a');
// @ts-expect-error Only a versioned store has versions.
app.query(plain).getAsOf('a', 1);
// @ts-expect-error Its keys are strings.
app.metadataForKey(plain, 1);
