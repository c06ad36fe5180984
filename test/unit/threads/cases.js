// What an app on worker threads must do on any log. Each case takes a rig.
const { Serdes } = require('streambed');
const { eventually, temporaryDirectory } = require('../../support');
const { rowsOf } = require('../../support/rig');

const MODULE = require.resolve('./topology');
const PARTITIONS = 4;
const PLAYERS = 12;
const text = { key: Serdes.string, value: Serdes.string };
const each = (length, make) => Array.from({ length }, (_, index) => make(index));

/** The input of one rig, with the results that it must give. */
class League {
  totals = {};
  #seconds = {};
  #count = 0;
  #timeMs = 1_000_000;
  #hasStarted = false;
  #teams = new Map();

  constructor(rig) {
    this.rig = rig;
  }

  static async create(rig) {
    const league = new League(rig);
    // The records are from 1970, so a broker's usual retention would delete them.
    const config = { 'retention.ms': '-1' };
    const wide = { partitions: PARTITIONS, config };
    const teams = { partitions: 2, config: { 'cleanup.policy': 'compact' } };
    await rig.createTopics({ in: wide, seen: wide, teams, out: { config } });
    await league.transfer(each(PLAYERS, (at) => [`p${at}`, `team-${at % 5}`, at % 2]));
    return league;
  }

  module(data) {
    return { module: MODULE, data: { id: this.rig.id, ...data } };
  }

  start({ data, ...options } = {}) {
    this.#hasStarted = true;
    return this.rig.start(this.module(data), { threads: 2, partitionIdleMs: 200, ...options });
  }

  /** Takes `[player, team, partition]`. No known partitioner would choose these partitions. */
  async transfer(rows) {
    const timestamp = (this.transferredAt = Math.max(Date.now(), (this.transferredAt ?? 0) + 1));
    for (const [player, team] of rows) this.#teams.set(player, team);
    const records = rows.map(([key, value, partition]) => ({ key, value, partition, timestamp }));
    await this.rig.append('teams', records);
  }

  /**
   * Each partition gets records of the same seconds. A backlog spans many, so whichever partition is
   * read first runs far ahead. Later records stay within the grace, since a partition may be idle.
   */
  async play(length) {
    const stepMs = this.#hasStarted ? 2 : 20;
    const records = each(length, () => {
      const at = this.#count++;
      const [value, timestamp] = [`p${(at * 7) % PLAYERS}`, (this.#timeMs += stepMs)];
      const team = this.#teams.get(value) ?? 'none';
      const second = `${team}@${timestamp - (timestamp % 1000)}`;
      this.totals[team] = (this.totals[team] ?? 0) + 1;
      this.#seconds[second] = (this.#seconds[second] ?? 0) + 1;
      return { key: `k${at}`, value, timestamp, partition: at % PARTITIONS };
    });
    await this.rig.append('in', records);
  }

  /** By input partition, the id of the thread that processed each record. */
  async threads(app) {
    const threads = each(PARTITIONS, () => []);
    for await (const { key, value } of app.output(this.rig.topic('seen'), text, {
      follow: false,
    })) {
      const at = Number(key.slice(1));
      threads[at % PARTITIONS][Math.floor(at / PARTITIONS)] = value;
    }
    return threads;
  }

  /** Every record has counted once, in the totals and in the second that it belongs to. */
  async expectExact(app) {
    await app.drain();
    expect(rowsOf(app, 'totals')).toEqual(this.totals);
    const isClosed = ([name]) => Number(name.split('@')[1]) + 2000 <= this.#timeMs;
    const closed = Object.entries(this.#seconds).filter(isClosed);
    const out = (await this.rig.read('out')).map(({ key, value }) => [String(key), Number(value)]);
    expect(out.sort()).toEqual(closed.sort());
    const seen = await Promise.all(each(PARTITIONS, (at) => this.rig.read('seen', at)));
    expect(seen.flat()).toHaveLength(this.#count);
  }
}

const tasksOf = (app) => app.metrics().tasks.filter(({ running }) => running);

async function backlog(rig) {
  const league = await League.create(rig);
  await league.play(600);
  const app = await league.start();
  await league.expectExact(app);
  const threads = (await league.threads(app)).map(([first]) => first);
  expect(threads).not.toContain('0');
  expect(threads.map((id) => threads.filter((other) => other === id).length)).toEqual([2, 2, 2, 2]);
  expect(await app.query('totals').get('team-0')).toBe(league.totals['team-0']);
  const { tasks, stores, app: figures } = app.metrics();
  expect(tasks.reduce((sum, task) => sum + task.recordsProcessedTotal, 0)).toBe(1200);
  expect(stores).toHaveLength(2 + 2 * PARTITIONS);
  expect(figures.commitsTotal).toBeGreaterThan(1);

  // The later record of a key wins in whichever partition it is, on every thread.
  await league.transfer([
    ['p0', 'team-9', 1],
    ['p1', null, 0],
  ]);
  await app.drain();
  expect([app.store('teams').get('p0'), app.store('teams').get('p1')]).toEqual([
    'team-9',
    undefined,
  ]);
  await league.play(100);
  await league.expectExact(app);
  await app.close();
  expect([app.state, app.warnings, app.errors]).toEqual(['closed', [], []]);
}

async function secondInstance(rig) {
  const league = await League.create(rig);
  const first = await league.start();
  await league.play(200);
  const second = await league.start({ stateDir: temporaryDirectory(), threads: 3 });
  await league.play(200);
  await eventually(() => tasksOf(first).length === 4 && tasksOf(second).length === 4);
  await eventually(async () => {
    await league.play(PARTITIONS);
    await first.drain();
    return new Set((await league.threads(first)).map((ids) => ids.at(-1))).size === PARTITIONS;
  });
  await league.play(200);
  await second.close();
  await eventually(() => tasksOf(first).length === 8);
  await league.expectExact(first);
  expect([...first.errors, ...second.errors]).toEqual([]);
}

/** The next app has fewer threads, and starts on the same files in the same process. */
async function deadWorker(rig, death) {
  const league = await League.create(rig);
  await league.play(200);
  const fuse = new Int32Array(new SharedArrayBuffer(4)).fill(350);
  const app = await league.start({ data: { fuse, death }, threads: 3 });
  await app.drain();
  const totals = app.store('totals');
  expect(totals.get('team-0')).toBe(league.totals['team-0']);
  await league.play(400);
  await eventually(() => app.errors.length > 0);
  expect(app.state).toBe('failed');
  await league.expectExact(await league.start({ threads: 1 }));
  return app.errors;
}

module.exports = { League, MODULE, backlog, deadWorker, secondInstance, tasksOf };
