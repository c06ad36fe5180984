// Every join in a real app with several partitions, against a model, across a restart and a restore.
'use strict';
const fs = require('node:fs');
const { Serdes, StreamsBuilder } = require('streambed');
const { GUARANTEES, rowsOf, testInMemory } = require('../../../support/rig');
const { seededRandom } = require('../../../support');
const { text } = require('../support');
const { pair, recordsOf, send, tableOf } = require('./support');

const { value } = text;
const KEYS = Array.from({ length: 12 }, (_, index) => `k${index}`);
const COMPACTED = { partitions: 3, config: { 'cleanup.policy': 'compact' } };
/** Of the left and the right table. The differential test covers neither having a cache. */
const CACHING = {
  'at-least-once': [[true, true]],
  'exactly-once': [
    [true, false],
    [false, true],
  ],
};

/**
 * Runs the rounds on three apps in turn: a new one, one with its files, and one without. Each round
 * is a list of batches, and each batch is drained. `check` gets the app and the input so far.
 */
async function runInRounds(rig, topology, options, rounds, check) {
  const input = [];
  for (const [index, batches] of rounds.entries()) {
    if (index === 2) fs.rmSync(rig.path(), { recursive: true });
    const app = await rig.start(topology, { commitIntervalMs: 5, ...options });
    for (const batch of batches) {
      await send(app, batch);
      await app.drain();
      input.push(...batch);
      check(app, input);
    }
    await app.close();
    expect(app.errors).toEqual([]);
  }
}

const times = (count, make) => Array.from({ length: count }, make);
const ofTopic = (records, name) => records.filter(({ topic }) => topic === name);

describe.each(GUARANTEES)('under %s', (guarantee) => {
  testInMemory('joins of tables, and their aggregates, equal the model', async (rig) => {
    const builder = new StreamsBuilder();
    const random = seededRandom(1);
    const foreignKey = (row) => (row.startsWith('none') ? null : row.split('/')[0]);
    const models = {
      join: (l, r, key) => l[key] && r[key] && pair(l[key], r[key]),
      leftJoin: (l, r, key) => l[key] && pair(l[key], r[key] ?? null),
      outerJoin: (l, r, key) => (l[key] ?? r[key]) && pair(l[key] ?? null, r[key] ?? null),
    };
    const topics = {};
    const cases = [];
    for (const [index, caching] of CACHING[guarantee].entries()) {
      const [left, right] = ['left', 'right'].map((side, at) =>
        builder.table(side + index, { ...text, store: { caching: caching[at] } }),
      );
      const parents = builder.table(`parents${index}`, { ...text, store: { caching: caching[1] } });
      topics[`left${index}`] = topics[`right${index}`] = COMPACTED;
      topics[`parents${index}`] = { ...COMPACTED, partitions: 2 };
      const add = (result, other, model, isCounted) => {
        const name = `out${cases.length}`;
        topics[name] = { partitions: 1 };
        result.toStream().to(name, { value });
        if (isCounted) result.groupBy((_key, row) => [row, ''], text).count({ store: name });
        cases.push({ name, sides: [`left${index}`, other + index], model, isCounted });
      };
      for (const [operator, model] of Object.entries(models)) {
        add(left[operator](right, pair), 'right', model, false);
        add(left[operator](right, pair), 'right', model, true);
        if (operator === 'outerJoin') continue;
        const byForeignKey = (l, r, key) =>
          model(l, { [key]: l[key] && r[foreignKey(l[key])] }, key);
        add(left[operator](parents, pair, { foreignKey }), 'parents', byForeignKey, false);
      }
      const stored = left.join(right, pair, { value, store: { caching: false } });
      add(stored, 'right', models.join, true);
      const inItself = (l, _r, key) => models.join(l, l, key);
      add(left.join(left, pair), 'left', inItself, false);
      const toItself = (l, _r, key) =>
        models.join(l, { [key]: l[key] && l[foreignKey(l[key])] }, key);
      add(left.join(left, pair, { foreignKey, value }), 'left', toItself, false);
    }

    const batch = () =>
      times(40, () => ({
        side: random.pick(['left', 'left', 'right', 'parents']),
        key: random.pick(KEYS),
        value: random() < 0.35 ? null : `${random.pick([...KEYS, 'none'])}/${random.int(3)}`,
      })).flatMap(({ side, ...record }) =>
        CACHING[guarantee].map((_, at) => ({ ...record, topic: side + at })),
      );
    const rounds = times(3, () => times(2, batch));
    await runInRounds(rig, builder.build(), { guarantee, topics }, rounds, (app, input) => {
      for (const { name, sides, model, isCounted } of cases) {
        const [l, r] = sides.map((topic) => tableOf(ofTopic(input, topic)));
        const rows = KEYS.map((key) => [key, model(l, r, key)]).filter(([, row]) => row);
        expect([name, tableOf(recordsOf(rig, name))]).toEqual([name, Object.fromEntries(rows)]);
        if (!isCounted) continue;
        const counted = Object.entries(rowsOf(app, name)).filter(([, count]) => count !== 0);
        const expected = rows.map(([, row]) => [
          row,
          rows.filter((other) => other[1] === row).length,
        ]);
        expect([name, Object.fromEntries(counted)]).toEqual([name, Object.fromEntries(expected)]);
      }
    });
  });

  testInMemory('joins of a stream to tables equal the model', async (rig) => {
    const builder = new StreamsBuilder();
    const random = seededRandom(2);
    const events = builder.stream('events', text);
    const rekeyed = events.selectKey((_key, event) => event.split('/')[0], { key: Serdes.string });
    const table = builder.table('rows', text);
    const global = builder.globalTable('global', text);
    const foreignKey = (event) => event.split('/')[0];
    for (const operator of ['join', 'leftJoin']) {
      rekeyed[operator](table, pair, { value }).to(`${operator}-rows`);
      events[operator](global, pair, { value, foreignKey }).to(`${operator}-global`);
    }
    const topics = { events: { partitions: 5 }, rows: COMPACTED, global: COMPACTED };
    const outputs = ['join-rows', 'join-global', 'leftJoin-rows', 'leftJoin-global'];
    for (const name of outputs) topics[name] = { partitions: 1 };

    let id = 0;
    const rows = () =>
      times(10, () => ({
        key: random.pick(KEYS),
        value: random() < 0.3 ? null : `r${id++}`,
      })).flatMap((row) => ['rows', 'global'].map((topic) => ({ ...row, topic })));
    const event = () => ({ topic: 'events', key: null, value: `${random.pick(KEYS)}/${id++}` });
    const rounds = times(3, () => [times(20, event), rows(), times(20, event)]);
    await runInRounds(rig, builder.build(), { guarantee, topics }, rounds, (app, input) => {
      const all = input.flatMap(({ topic, value }, at) => {
        const row = () => tableOf(ofTopic(input.slice(0, at), 'rows'))[foreignKey(value)] ?? null;
        return topic === 'events' ? pair(value, row()) : [];
      });
      for (const name of outputs) {
        const expected = all.filter(
          (result) => name.startsWith('left') || !result.endsWith('null'),
        );
        expect(
          recordsOf(rig, name)
            .map(({ value }) => value)
            .sort(),
        ).toEqual(expected.sort());
      }
    });
  });

  testInMemory('joins of two streams equal the model', async (rig) => {
    const builder = new StreamsBuilder();
    const random = seededRandom(3);
    const [left, right] = ['left', 'right'].map((topic) => builder.stream(topic, text));
    const window = { beforeMs: 20, afterMs: 50, graceMs: 200 };
    const operators = ['join', 'leftJoin', 'outerJoin'];
    const topics = { left: { partitions: 3 }, right: { partitions: 3 } };
    for (const operator of operators) {
      left[operator](right, pair, { window, value }).to(operator);
      topics[operator] = { partitions: 1 };
    }
    // No record is so late that its window has passed. Times repeat across a restart, which must not
    // make one stored record replace another.
    let count = 0;
    const record = (start) => ({
      topic: random.pick(['left', 'right']),
      key: `k${random.int(50)}`,
      value: `v${count++}`,
      timestamp: start + 10 * random.int(3),
    });
    const rounds = [1000, 1000, 1050].map((start) => [times(60, () => record(start))]);
    const real = rounds.flat(2);
    const closing = (timestamp) =>
      KEYS.map((key) => ({ topic: 'left', key, value: 'end', timestamp }));
    rounds[2].push(closing(1e6));

    await runInRounds(rig, builder.build(), { guarantee, topics }, rounds, (app, input) => {
      if (input.length <= real.length) return;
      const [lefts, rights] = [ofTopic(real, 'left'), ofTopic(real, 'right')];
      const match = (l, r) =>
        l.key === r.key && r.timestamp >= l.timestamp - 20 && r.timestamp <= l.timestamp + 50;
      const result = (l, r) =>
        `${pair(l?.value ?? null, r?.value ?? null)}@${Math.max(l?.timestamp ?? 0, r?.timestamp ?? 0)}`;
      const parts = [
        lefts.flatMap((l) => rights.filter((r) => match(l, r)).map((r) => result(l, r))),
        lefts.filter((l) => !rights.some((r) => match(l, r))).map((l) => result(l)),
        rights.filter((r) => !lefts.some((l) => match(l, r))).map((r) => result(undefined, r)),
      ];
      for (const [index, operator] of operators.entries()) {
        expect(parts[index].length).toBeGreaterThan(10);
        const results = recordsOf(rig, operator).map((got) => `${got.value}@${got.timestamp}`);
        expect(results.sort()).toEqual(
          parts
            .slice(0, index + 1)
            .flat()
            .sort(),
        );
      }
    });
  });

  testInMemory(
    'a join with grace finds the version at each time, however late it came',
    async (rig) => {
      const builder = new StreamsBuilder();
      const random = seededRandom(4);
      const prices = builder.table('prices', { ...text, store: { historyRetentionMs: 10_000 } });
      builder.stream('orders', text).leftJoin(prices, pair, { graceMs: 5000, value }).to('out');
      const topics = {
        orders: { partitions: 3 },
        prices: { partitions: 3 },
        out: { partitions: 1 },
      };
      let count = 0;
      const record = () => ({
        topic: random.pick(['orders', 'prices']),
        key: random.pick(KEYS),
        value: `v${count++}`,
        timestamp: 1000 + random.int(4),
      });
      const rounds = times(3, () => [times(60, record)]);
      const real = rounds.flat(2);
      rounds[2].push(KEYS.map((key) => ({ topic: 'orders', key, value: 'end', timestamp: 7000 })));

      await runInRounds(rig, builder.build(), { guarantee, topics }, rounds, (app, input) => {
        const versions = ofTopic(real, 'prices').toSorted((a, b) => a.timestamp - b.timestamp);
        const expected = ofTopic(real, 'orders').map(({ key, value, timestamp }) => {
          const version = versions.findLast((row) => row.key === key && row.timestamp <= timestamp);
          return pair(value, version?.value ?? null);
        });
        const results = recordsOf(rig, 'out').map(({ value }) => value);
        expect(results.sort()).toEqual(input.length > real.length ? expected.sort() : []);
      });
    },
  );
});
