// A restore reads its next step while it writes the last. The test decides when each write ends.
const { setImmediate: nextTurn } = require('node:timers/promises');
const { ChangelogReader } = require('../../../dist/runtime/restore/changelog-reader');
const { systemClock } = require('../../../dist/support/clock');
const { deferred } = require('../../../dist/support/waiting');

/** No budget makes a step larger. */
const STEP = Buffer.alloc(32 << 20);

/** The changelog has a step at each offset below `limit`, and stalls after `readable` of them. */
function restoring({ limit, readable = limit }) {
  const controller = new AbortController();
  const seen = { reads: 0, writes: [], reports: [], outcome: undefined };
  const store = {
    settings: { spec: { name: 's' }, partition: 0 },
    restore(batches, { changelog }) {
      const write = { ...deferred(), steps: batches.length, offset: changelog.offset };
      seen.writes.push(write);
      return write.promise;
    },
  };
  const source = {
    read: () => (seen.reads < readable ? { batch: STEP, nextOffset: ++seen.reads } : undefined),
    close: () => undefined,
  };
  const target = { topic: 't', info: { id: 'id' }, start: 0, end: limit, limit, askedAtMs: 1 };
  new ChangelogReader(store, target, undefined, {
    reader: { open: () => source },
    clock: systemClock,
    signal: controller.signal,
    onRestore: ({ phase, offset }) => seen.reports.push(`${phase} ${offset}`),
  })
    .restore()
    .then(
      () => (seen.outcome = 'restored'),
      (error) => (seen.outcome = error),
    );
  return { seen, controller };
}

test('it reads one step ahead, writes one at a time, and reports only what is written', async () => {
  const { seen } = restoring({ limit: 4 });
  for (let written = 0; written < 4; written++) {
    await nextTurn();
    expect([seen.reads, seen.writes.length, seen.reports.length]).toEqual([
      Math.min(written + 2, 4),
      written + 1,
      written + 1,
    ]);
    expect(seen.writes[written]).toMatchObject({ steps: 1, offset: written + 1 });
    seen.writes[written].resolve();
  }
  await nextTurn();
  expect(seen.reports).toEqual(['start 0', 'progress 1', 'progress 2', 'progress 3', 'end 4']);
  expect(seen.outcome).toBe('restored');
});

test.each([
  ['more steps follow', { limit: 4 }],
  ['the last step is read', { limit: 2 }],
  ['the log has stalled', { limit: 4, readable: 1 }],
])('a failed write is the last, and fails the restore, when %s', async (_name, log) => {
  const { seen } = restoring(log);
  const error = new Error('The disk is full');
  await nextTurn();
  seen.writes[0].reject(error);
  await nextTurn();
  expect(seen.outcome).toBe(error);
  expect([seen.writes.length, seen.reports]).toEqual([1, ['start 0']]);
});

test.each([1, 4])('an abort waits for one write, with %i steps to read', async (readable) => {
  const { seen, controller } = restoring({ limit: 4, readable });
  await nextTurn();
  controller.abort();
  await nextTurn();
  expect(seen.outcome).toBeUndefined();
  seen.writes[0].resolve();
  await nextTurn();
  expect(seen.outcome).toBe(controller.signal.reason);
  expect(seen.writes).toHaveLength(1);
});
