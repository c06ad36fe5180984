// A join that runs for long must not pile up files or iterators. The benchmark `retention` also
// watches its memory.
const { Serdes, StreamsBuilder } = require('streambed');
const { testInMemory } = require('../../support/rig');
const { eventually, seededRandom } = require('../../support');

const PERIOD_MS = 120_000;
const PERIODS = 200;
const PERIODS_AT_ONCE = 20;
const KEYS_PER_PERIOD = 10;
const VALUE_BYTES = 1000;

testInMemory('over 200 retention periods, disk levels off and no scan stays open', async (rig) => {
  await rig.createTopics({ in: {} });
  const builder = new StreamsBuilder();
  const serdes = { key: Serdes.string, value: Serdes.bytes };
  const input = builder.stream(rig.topic('in'), serdes);
  const window = { beforeMs: PERIOD_MS / 2, afterMs: PERIOD_MS / 2 };
  let pairs = 0;
  input
    .join(
      input.peek(() => undefined),
      () => null,
      { window, store: 'j' },
    )
    .foreach(() => void pairs++);
  const app = await rig.start(builder.build(), { flushIntervalMs: 10 });
  const random = seededRandom(1);
  const total = (figure) => app.metrics().stores.reduce((sum, store) => sum + store[figure], 0);
  const roundKeys = PERIODS_AT_ONCE * KEYS_PER_PERIOD;
  const roundBytes = 2 * roundKeys * VALUE_BYTES;

  for (let first = 0; first < PERIODS * KEYS_PER_PERIOD; first += roundKeys) {
    const records = Array.from({ length: roundKeys }, (_, index) => ({
      key: `key ${first + index}`,
      value: random.bytes(VALUE_BYTES),
      timestamp: 1 + ((first + index) * PERIOD_MS) / KEYS_PER_PERIOD,
    }));
    await rig.append('in', records);
    await app.drain();
    const store = app.store('j-this-join-store', { kind: 'window' });
    // Taking one row leaves the scan early.
    const [[{ window: kept }]] = store.all();
    // A join keeps the record that is exactly one period old, since that can still be matched.
    expect(kept.start).toBeGreaterThanOrEqual(records.at(-1).timestamp - PERIOD_MS);
  }
  expect(pairs).toBe(PERIODS * KEYS_PER_PERIOD);
  expect(total('openIterators')).toBe(0);
  await eventually(() => {
    expect(total('liveSstFilesSize')).toBeGreaterThan(0);
    expect(total('liveSstFilesSize')).toBeLessThan(2 * roundBytes);
  });
});
