// Scaling, restarts and rolling updates, for the memory cluster and for Kafka. All is exactly-once.
const { setTimeout: sleep } = require('node:timers/promises');
const { Serdes, StreamsBuilder } = require('streambed');
const { partitionForKey } = require('../../../dist/log/partitioner');
const { eventually, temporaryDirectory } = require('../../support');
const { rowsOf } = require('../../support/rig');
const { heldRestores } = require('../../support/tampering');
const { counting, text } = require('./topologies');

const elsewhere = (options) => ({ stateDir: temporaryDirectory(), ...options });
const tasksOf = (app) =>
  app
    .metrics()
    .tasks.map(({ task }) => task)
    .sort();
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

/** Waits until each app runs that many tasks. */
const sharing = (apps, ...counts) =>
  eventually(() => {
    expect(apps.map((app) => tasksOf(app).length)).toEqual(counts);
    for (const app of apps) if (app.metrics().stores.length > 0) app.store('counts').get('');
  });

function keyed(key, value, partitions) {
  const bytes = Buffer.from(key);
  return { key, value, partition: partitionForKey(bytes, 0, bytes.length, partitions) };
}

const someRecords = (count, from = 0) =>
  Array.from({ length: count }, (_, at) => keyed(`k${(from + at) % 23}`, `v${from + at}`, 4));

async function readAll(rig, name, partitions) {
  const all = await Promise.all(Array.from({ length: partitions }, (_, at) => rig.read(name, at)));
  return all.flat();
}

/** Writes to `in` until `stop` is called, which resolves with how many records that were. */
function traffic(rig) {
  let isOn = true;
  const sent = (async () => {
    let count = 0;
    for (; isOn; count += 10) await rig.append('in', someRecords(10, count)).then(() => sleep(5));
    return count;
  })();
  const stop = () => ((isOn = false), sent);
  rig.atEnd(stop);
  return { stop };
}

function topologyOf(define) {
  const builder = new StreamsBuilder();
  define(builder);
  return builder.build();
}

/** Counts `in` by the last digit of the value. `through` names a repartition above the count. */
const digits = (rig, through) =>
  topologyOf((builder) => {
    const rekeyed = builder
      .stream(rig.topic('in'), text)
      .selectKey((_key, value) => value.at(-1), { key: Serdes.string });
    (through ? rekeyed.repartition({ name: through }) : rekeyed)
      .groupByKey()
      .count({ store: 'counts' });
  });

/** Counts `in` by key. With `readsOther` it also copies `other`, which renumbers its sub-topologies. */
const countsAndCopies = (rig, readsOther) =>
  topologyOf((builder) => {
    if (readsOther) builder.stream(rig.topic('other'), text).to(rig.topic('out'));
    builder.stream(rig.topic('in'), text).groupByKey().count({ store: 'counts' });
  });

async function totalOf(app) {
  await app.drain();
  return sum(Object.values(await eventually(() => rowsOf(app, 'counts'))));
}

function testDeploys(test) {
  test('a release that adds a join starts beside the old one, and no input counts twice', async (rig) => {
    await rig.createTopics({
      orders: { partitions: 4 },
      customers: { partitions: 4, config: { 'cleanup.policy': 'compact' } },
      out: { partitions: 4 },
    });
    const ordersOf = (builder) => builder.stream(rig.topic('orders'), text);
    const first = await rig.start(topologyOf((builder) => ordersOf(builder).to(rig.topic('out'))));
    await rig.append('orders', someRecords(30));
    const joining = topologyOf((builder) =>
      ordersOf(builder)
        .leftJoin(
          builder.table(rig.topic('customers'), { ...text, store: 'customers' }),
          (order) => order,
        )
        .to(rig.topic('out'), text),
    );
    const second = await rig.start(joining, elsewhere());
    await rig.append('orders', someRecords(40, 30));
    await eventually(() => tasksOf(first).length === 0 && tasksOf(second).length === 4);
    await rig.append('orders', someRecords(30, 70));
    await second.drain();
    const values = (await readAll(rig, 'out', 4)).map(({ value }) => String(value));
    expect(values.sort()).toEqual(
      someRecords(100)
        .map(({ value }) => value)
        .sort(),
    );
    expect([first.state, first.errors, second.errors]).toEqual(['running', [], []]);
  });

  test('a repartition is added and taken out again by rolling updates under load', async (rig) => {
    await rig.createTopics({ in: { partitions: 4 } });
    let apps = [await rig.start(digits(rig)), await rig.start(digits(rig), elsewhere())];
    const { stop } = traffic(rig);
    for (const through of ['spread', undefined]) {
      const next = [];
      for (const old of apps) {
        next.push(await rig.start(digits(rig, through), elsewhere()));
        await old.close();
      }
      apps = next;
    }
    const sent = await stop();
    await apps[1].close();
    expect(await totalOf(apps[0])).toBe(sent);
  });

  test('records in an old repartition topic stop a release that starts alone', async (rig) => {
    await rig.createTopics({ in: { partitions: 4 } });
    await rig.append('in', someRecords(50));
    const unread = { read: () => undefined, close: () => undefined };
    const open = (proceed, { topic }) => (topic.endsWith('-repartition') ? unread : proceed());
    const stuck = await rig.start(digits(rig), { hooks: { open } });
    const committed = () => Promise.all([0, 1, 2, 3].map((at) => rig.committed('in', at)));
    await eventually(async () => sum(await committed()) === 50);
    await stuck.close();

    expect(await rig.failureOf(digits(rig, 'spread'), elsewhere())).toMatchObject({
      code: 'INCOMPATIBLE_STATE',
      message: expect.stringContaining(rig.topic('counts-repartition')),
    });
    const old = await rig.start(digits(rig));
    const next = await rig.start(digits(rig, 'spread'), elsewhere());
    await old.close();
    expect(await totalOf(next)).toBe(50);
  });

  test('a new release waits until it has as many instances as the old one', async (rig) => {
    await rig.createTopics({ in: { partitions: 4 }, other: {}, out: {} });
    const release = (readsOther) => countsAndCopies(rig, readsOther);
    const old = [await rig.start(release(false)), await rig.start(release(false), elsewhere())];
    await sharing(old, 2, 2);
    const next = await rig.start(release(true), elsewhere());
    await rig.append('in', someRecords(60));
    await old[0].drain();
    await eventually(() => next.metrics().stores.length === 4);
    expect([...old, next].map((app) => [app.isReady(), tasksOf(app).length])).toEqual([
      [true, 2],
      [true, 2],
      [true, 0],
    ]);
    await old[0].close();
    await sharing([old[1], next], 0, 5);
    expect(await totalOf(next)).toBe(60);
  });

  test('two instances share each sub-topology, and a restart moves nothing', async (rig) => {
    await rig.createTopics({ in: { partitions: 12 } });
    const places = [elsewhere(), elsewhere()];
    const apps = [];
    for (const place of places) apps.push(await rig.start(digits(rig), place));
    await sharing(apps, 12, 12);
    const stateful = (app) => tasksOf(app).filter((task) => task.startsWith('1_'));
    expect(apps.map((app) => stateful(app).length)).toEqual([6, 6]);
    const before = apps.map(tasksOf);

    for (const [index, place] of places.entries()) {
      const other = apps[1 - index];
      other.restores.length = 0;
      await apps[index].close();
      await sharing([other], 24);
      apps[index] = await rig.start(digits(rig), place);
      await eventually(() => expect(apps.map(tasksOf)).toEqual(before));
      await sharing(apps, 12, 12);
      const restored = other.restores.map(({ partition }) => `1_${partition}`);
      expect(restored.filter((task) => before[1 - index].includes(task))).toEqual([]);
    }
  });

  test('a task goes on at its old owner until the new one is warm', async (rig) => {
    await rig.createTopics({ in: { partitions: 4 }, out: {} });
    const first = await rig.start(counting(rig.id));
    await rig.append('in', someRecords(200));
    await first.drain();
    const gate = heldRestores();
    const second = await rig.start(counting(rig.id), elsewhere({ hooks: gate.hooks }));
    const states = [];
    second.on('state', (state) => states.push(state));
    const reported = new Map();
    for (const app of [first, second]) app.on('tasks', (ids) => reported.set(app, ids));
    await eventually(() => gate.waiting.size > 0);
    await rig.append('in', someRecords(100));
    expect(await totalOf(first)).toBe(300);
    expect([tasksOf(first).length, second.isReady()]).toEqual([4, true]);

    gate.release();
    await sharing([first, second], 2, 2);
    const replayed = second.restores.map(({ startOffset, endOffset }) => endOffset - startOffset);
    expect([first, second].map((app) => reported.get(app))).toEqual([first, second].map(tasksOf));
    expect(new Set(replayed)).toEqual(new Set([0]));
    expect(states.filter((state) => state !== 'running')).toEqual([]);
    expect((await totalOf(first)) + (await totalOf(second))).toBe(300);
  });
}

module.exports = {
  countsAndCopies,
  digits,
  elsewhere,
  sharing,
  someRecords,
  sum,
  tasksOf,
  testDeploys,
  totalOf,
};
