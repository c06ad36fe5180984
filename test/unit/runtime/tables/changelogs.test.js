// Which tables get a changelog of their own, and what that keeps right.
'use strict';
const { setTimeout: sleep } = require('node:timers/promises');
const { StreamsBuilder } = require('streambed');
const { failure, text } = require('../../dsl/support');
const { GUARANTEES, testInMemory } = require('../../../support/rig');
const { block } = require('../topologies');
const { eventually } = require('../../../support');
const {
  AS_BEFORE,
  COMPACTED,
  PARTITIONS,
  createInput,
  elsewhere,
  expire,
  hasChangelog,
  numbered,
  resultOf,
  summing,
  tableOf,
  write,
} = require('./support');

const ignore = () => undefined;
const streamed = (table) => table.toStream().foreach(ignore);
const uncached = { store: { caching: false } };
const SHORT_TOMBSTONES = { ...COMPACTED, 'delete.retention.ms': '1' };

async function compactWithTombstones(rig) {
  await sleep(2);
  rig.cluster.compact(rig.topic('in'), { dropTombstones: true });
}

describe('a table', () => {
  const joined = (rig) =>
    tableOf(rig, uncached, (table, builder) =>
      builder.stream(rig.topic('events'), text).join(table, String).foreach(ignore),
    );
  for (const [name, isOwn, topologyOf, config] of [
    ['that is only queried', false, tableOf],
    ['whose every record is sent on', false, (rig) => tableOf(rig, uncached, streamed)],
    ['whose cache sends changes on', true, (rig) => tableOf(rig, {}, streamed)],
    ['that is aggregated', true, (rig) => summing(rig, uncached)],
    ['that is joined', true, joined],
    ['with versions', true, (rig) => tableOf(rig, { store: { historyRetentionMs: 1000 } })],
    ['on a topic with retention', true, tableOf, {}],
    ['on a compacted topic with retention', true, tableOf, { 'cleanup.policy': 'compact,delete' }],
    ['on a topic whose settings are hidden', true, tableOf, { 'cleanup.policy': undefined }],
  ]) {
    testInMemory(`${name} ${isOwn ? 'gets a changelog' : 'uses its topic'}`, async (rig) => {
      await createInput(rig, config);
      await rig.createTopics({ events: { partitions: PARTITIONS } });
      expect((await rig.run(topologyOf(rig))).warnings).toEqual([]);
      expect(await hasChangelog(rig)).toBe(isOwn);
    });
  }

  testInMemory('with reuseSourceTopic: true uses an unsafe topic, and warns', async (rig) => {
    await createInput(rig);
    const { warnings } = await rig.run(summing(rig, AS_BEFORE));
    expect(warnings).toEqual([expect.stringContaining('Leave out reuseSourceTopic: true')]);
    expect(await hasChangelog(rig)).toBe(false);
  });

  testInMemory('keeps its changelog when its topic becomes compacted', async (rig) => {
    await createInput(rig, {});
    await write(rig, numbered(10));
    await rig.run(tableOf(rig));
    await expire(rig);
    await (await rig.log()).alterTopic(rig.topic('in'), COMPACTED);
    const app = await rig.run(tableOf(rig), elsewhere({ stores: ['rows'] }));
    expect([app.rows.rows, app.warnings]).toEqual([numbered(10), []]);
  });

  testInMemory('has a changelog that takes rows as large as its topic does', async (rig) => {
    await createInput(rig, { 'max.message.bytes': '3000000' });
    await write(rig, { a: 'x'.repeat(2_000_000) });
    await rig.run(tableOf(rig));
    await expire(rig);
    const app = await rig.run(tableOf(rig), elsewhere({ stores: ['rows'] }));
    expect(app.rows.rows.a).toHaveLength(2_000_000);
  });

  testInMemory('is refused if its changelog would be its own topic', async (rig) => {
    await rig.createTopics({ 'rows-changelog': {} });
    const builder = new StreamsBuilder();
    builder.table(rig.changelog('rows'), { ...text, store: 'rows' });
    expect(await rig.failureOf(builder.build())).toEqual(
      failure('INVALID_TOPOLOGY', 'Give the store another name'),
    );
  });

  testInMemory('stops an instance that started before it got its changelog', async (rig) => {
    await createInput(rig);
    await write(rig, numbered(10));
    let announcing = Promise.resolve();
    const append = (proceed) => announcing.then(() => proceed());
    const early = await rig.start(tableOf(rig), { hooks: { append } });
    await early.drain();
    await (await rig.log()).alterTopic(rig.topic('in'), { 'cleanup.policy': 'delete' });
    const late = await rig.start(tableOf(rig), elsewhere());
    announcing = eventually(() => late.state === 'closed');
    const [earlyMember] = rig.cluster.group(rig.id).members.keys();
    earlyMember.expire();
    await eventually(() => rig.cluster.records(rig.changelog('rows')).length > 0);
    await eventually(() => late.state === 'running');
    await late.close();
    await eventually(() => early.errors.length > 0);
    expect(early.errors).toEqual([failure('INVALID_STATE', 'Restart this instance')]);
  });
});

for (const guarantee of GUARANTEES) {
  describe(`under ${guarantee}`, () => {
    async function sumOf150(rig, config, options) {
      await createInput(rig, config);
      await write(rig, { a: '100', b: '50' });
      expect((await resultOf(rig, summing(rig, options), { guarantee })).sum).toBe(150);
      await write(rig, { a: '70', b: null });
    }
    const seventy = { rows: { a: '70' }, sum: 70, warnings: [] };

    testInMemory('a sum is right after compaction has passed the app', async (rig) => {
      await sumOf150(rig);
      rig.cluster.compact(rig.topic('in'));
      expect(await resultOf(rig, summing(rig), elsewhere({ guarantee }))).toEqual(seventy);
    });

    for (const [name, options, place] of [
      ['with its files', {}, {}],
      ['without its files', {}, undefined],
      ['that asked for its changelog', { reuseSourceTopic: false }, {}],
      ['with a TTL', { store: { ttlMs: 3_600_000 } }, {}],
      ['with versions', { store: { historyRetentionMs: 3_600_000 } }, {}],
    ]) {
      testInMemory(`a table ${name} finds a delete whose tombstone is gone`, async (rig) => {
        await sumOf150(rig, SHORT_TOMBSTONES, options);
        await compactWithTombstones(rig);
        const settings = { guarantee, ...(place ?? elsewhere()) };
        expect(await resultOf(rig, summing(rig, options), settings)).toEqual(seventy);
      });
    }

    testInMemory('rows stay when retention deletes their records', async (rig) => {
      await createInput(rig, {});
      await write(rig, numbered(101));
      await rig.run(summing(rig), { guarantee });
      await expire(rig);
      await write(rig, { k100: '0' });
      expect(await resultOf(rig, summing(rig), elsewhere({ guarantee }))).toEqual({
        rows: { ...numbered(101), k100: '0' },
        sum: 4950,
        warnings: [],
      });
    });
  });
}

describe('deletes whose tombstones are gone', () => {
  testInMemory('are each sent on once, though a crash comes between them', async (rig) => {
    await createInput(rig, SHORT_TOMBSTONES);
    await write(rig, numbered(100));
    await rig.run(summing(rig));
    await write(rig, { ...numbered(100, () => null), k7: '7', k8: '0' });
    await compactWithTombstones(rig);
    const deletes = () => rig.cluster.records(rig.changelog('rows')).filter(({ value }) => !value);
    const commit = async (proceed) => {
      const ends = await proceed();
      if (deletes().length > 0) throw new Error('crash');
      return ends;
    };
    // Slow keys make a commit fall among the deletes.
    const key = {
      serialize: (it) => Buffer.from(it),
      deserialize: (bytes) => (block(2), String(bytes)),
    };
    await rig.failureOf(summing(rig, { key }), { commitIntervalMs: 0, hooks: { commit } });
    expect(deletes().length).toBeLessThan(98);
    expect(await resultOf(rig, summing(rig))).toEqual({
      rows: { k7: '7', k8: '0' },
      sum: 7,
      warnings: [],
    });
  });

  for (const retentionMs of ['-1', '3600000']) {
    testInMemory(`are not looked for at a delete.retention.ms of ${retentionMs}`, async (rig) => {
      await createInput(rig, { ...COMPACTED, 'delete.retention.ms': retentionMs });
      await write(rig, numbered(10));
      await rig.run(summing(rig));
      await write(rig, numbered(10));
      const opened = [];
      const open = (proceed, { topic, offset }) => {
        if (topic === rig.topic('in')) opened.push(offset);
        return proceed();
      };
      await rig.run(summing(rig), { hooks: { open } });
      expect(opened.map((offset) => offset > 0)).toEqual([true, true]);
    });
  }

  testInMemory('are not mistaken for rows that a processor wrote', async (rig) => {
    const copying = (context) => ({
      process: (key, value) => context.store('rows').put(key, value),
    });
    const topology = tableOf(rig, { reuseSourceTopic: false }, (_table, builder) =>
      builder.stream(rig.topic('extra'), text).process(copying, { stores: ['rows'] }),
    );
    await rig.createTopics({ in: { config: SHORT_TOMBSTONES }, extra: {} });
    await write(rig, { a: '1' }, { partition: 0 });
    await rig.append('extra', [{ key: 'own', value: '2' }]);
    await rig.run(topology);
    await write(rig, { a: '3' }, { partition: 0 });
    await compactWithTombstones(rig);
    expect((await rig.run(topology, { stores: ['rows'] })).rows.rows).toEqual({ a: '3', own: '2' });
  });

  testInMemory('are not mistaken for keys that the store writes in other bytes', async (rig) => {
    const key = { serialize: (it) => Buffer.from(it), deserialize: (it) => `${it}`.toLowerCase() };
    await rig.createTopics({ in: { config: SHORT_TOMBSTONES } });
    await write(rig, { A: '1', B: '2' }, { partition: 0 });
    await rig.run(summing(rig, { key }));
    await write(rig, { B: null, C: '4' }, { partition: 0 });
    await compactWithTombstones(rig);
    expect(await resultOf(rig, summing(rig, { key }))).toMatchObject({
      rows: { a: '1', c: '4' },
      sum: 5,
    });
  });
});
