// An app in a child process is killed with SIGKILL, on any log.
const fs = require('node:fs');
const { setTimeout: sleep } = require('node:timers/promises');
const { seededRandom } = require('../../support');
const { Ledger, expectedTallies, timestampedRows } = require('../../support/ledger');
const { LOGGED_KINDS, bulky, everyKind, noise } = require('./topologies');

const SEED = Number(process.env.CRASH_SEED ?? 1);
const TABLES = ['source-table', 'logged-table'];

/** A static member takes its partitions straight back from its dead self. */
const optionsFor = (guarantee) => ({
  guarantee,
  flushIntervalMs: 100,
  consumer: { 'group.instance.id': 'only' },
});

async function openLedger(rig, random, partitions) {
  await rig.createTopics({ in: { partitions }, rows: { partitions }, 'rows-too': { partitions } });
  const ledger = new Ledger(random, { partitions, keys: 24 });
  ledger.feed = async (count) => {
    const changes = ledger.changes(count);
    await rig.append('in', ledger.events(count));
    await rig.append('rows', changes);
    await rig.append('rows-too', changes);
  };
  return ledger;
}

/** Knows how far each store had been flushed when its process died. */
class Flushes {
  offsets = new Map();

  expectOnlyTails(restores, warnings) {
    expect(warnings.filter((message) => !message.includes('not compacted'))).toEqual([]);
    const early = restores.filter(
      ({ store, partition, startOffset }) =>
        startOffset < this.offsets.get(`${store}/${partition}`),
    );
    expect(early).toEqual([]);
  }

  learnFrom(child) {
    expect([...child.told('error'), ...child.told('rejected')]).toEqual([]);
    this.expectOnlyTails(
      child.told('restore'),
      child.told('warning').map(({ message }) => message),
    );
    for (const { store, partition, offset } of child.told('flushed')) {
      this.offsets.set(`${store}/${partition}`, offset);
    }
  }
}

/** Finishes the input in this process, and then restores from the log alone. */
async function expectRecovery(rig, ledger, flushes, { kinds, guarantee }) {
  const topology = everyKind(rig.id, { kinds });
  const names = [...kinds.map(({ name }) => name), ...TABLES];
  const contents = (app) => names.map((name) => timestampedRows(app, name));
  const app = await rig.start(topology, optionsFor(guarantee));
  await app.drain();
  flushes.expectOnlyTails(app.restores, app.warnings);
  // The embedded log commits atomically under either guarantee.
  const exact = guarantee === 'exactly-once' || !rig.defaults.brokers;
  const live = contents(app);
  expect(live).toEqual([
    ...kinds.map((kind) => expectedTallies(ledger, { ...kind, exact })),
    ...TABLES.map(() => ledger.rows),
  ]);
  expect(timestampedRows(app, 'unlogged')).toEqual(expectedTallies(ledger, { exact: true }));
  await app.close();

  fs.rmSync(rig.path(), { recursive: true });
  const restored = await rig.start(topology, optionsFor(guarantee));
  expect(contents(restored)).toEqual(live);
  expect(timestampedRows(restored, 'unlogged')).toEqual({});
  expect(restored.warnings).toContainEqual(expect.stringMatching(/"unlogged" .* starts empty/));
}

async function killAtRandom(rig, guarantee) {
  const random = seededRandom(SEED + guarantee.length);
  const ledger = await openLedger(rig, random, 2);
  const flushes = new Flushes();
  const script = { topology: 'everyKind', shape: { pauseMs: 2 }, options: optionsFor(guarantee) };
  const onDisk = 2 * (LOGGED_KINDS.filter((kind) => kind.persistent).length + TABLES.length);
  for (const after of [undefined, 'running', 'restore', 'running', 'running']) {
    await ledger.feed(150);
    const child = await rig.spawn(script);
    const flushed = () => child.told('flushed').map(({ store, partition }) => store + partition);
    await child.until(after ?? (() => new Set(flushed()).size === onDisk));
    await sleep(random.int(300));
    expect(await child.kill()).toBe('SIGKILL');
    flushes.learnFrom(child);
  }
  await expectRecovery(rig, ledger, flushes, { kinds: LOGGED_KINDS, guarantee });
}

async function killAtEachStep(rig, guarantee) {
  const ledger = await openLedger(rig, seededRandom(SEED), 1);
  const flushes = new Flushes();
  const kinds = LOGGED_KINDS.slice(0, 1);
  const script = { topology: 'everyKind', shape: { kinds }, options: optionsFor(guarantee) };
  let kills = 0;
  // Odd points come after a step. The simulation also crashes while one is under way.
  for (let dieAtPoint = 1; ; dieAtPoint += 2, kills++) {
    await rig.append('in', ledger.events(20));
    const child = await rig.spawn({ ...script, dieAtPoint, closeWhenDrained: true });
    const ending = await child.exited;
    flushes.learnFrom(child);
    if (ending === 0) break;
    expect(ending).toBe('SIGKILL');
  }
  // The changelog, the journal, the offsets and each of the two stores.
  expect(kills).toBeGreaterThanOrEqual(5);
  await expectRecovery(rig, ledger, flushes, { kinds, guarantee });
}

async function outgrowTheBudget(rig) {
  const ROWS = 6000;
  const options = { ...optionsFor('at-least-once'), memoryBudgetBytes: 16 << 20 };
  const keys = Array.from({ length: ROWS }, (_, index) => String(index).padStart(4, '0'));
  await rig.createTopics({ in: {} });
  await rig.append(
    'in',
    keys.map((key) => ({ key, value: 'v' })),
  );
  // Only full buffers make it commit.
  const script = { topology: 'bulky', options: { ...options, commitIntervalMs: 600_000 } };
  const child = await rig.spawn(script);
  await child.until(() => child.told('flushed').some(({ offset }) => offset > ROWS / 3));
  await child.kill();

  for (const replaysAll of [false, true]) {
    const app = await rig.start(bulky(rig.id), options);
    await app.drain();
    expect(app.restores[0].startOffset > ROWS / 3).toBe(!replaysAll);
    const intact = [];
    for (const [key, value] of app.store('bulk').all()) {
      if (value.equals(noise(`${key} v`, 4096))) intact.push(key);
    }
    expect(intact).toEqual(keys);
    await app.close();
    fs.rmSync(rig.path(), { recursive: true });
  }
}

function testCrashes(testOnLog, guarantees) {
  for (const guarantee of guarantees) {
    testOnLog(`kills at random moments lose nothing, seed ${SEED}, ${guarantee}`, (rig) =>
      killAtRandom(rig, guarantee),
    );
    testOnLog(`a store with logging off is exact after a kill at each step, ${guarantee}`, (rig) =>
      killAtEachStep(rig, guarantee),
    );
  }
  testOnLog('state larger than the memory budget survives a kill and a restore', outgrowTheBudget);
}

module.exports = { testCrashes };
