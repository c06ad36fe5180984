// Large integers and values that JSON cannot hold, through Kafka's topics and changelogs.
'use strict';
const fs = require('node:fs');
const { Serdes, StreamsBuilder } = require('streambed');
const { failure } = require('../unit/dsl/support');
const { testOnKafka } = require('../support/rig');

const json = Serdes.json();
const PARTITIONS = [0, 1, 2];
/** A double cannot tell these apart. */
const IDS = Array.from({ length: 50 }, (_, index) => 1234567890123456789n + BigInt(index));

testOnKafka('ids past 2^53 come out exact, and stay apart as keys', async (rig) => {
  await rig.createTopics({ in: { partitions: 3 }, out: {} });
  const define = () => {
    const builder = new StreamsBuilder();
    const stream = builder.stream(rig.topic('in'), { key: Serdes.string, value: json });
    stream.mapValues((value) => ({ ...value }), { value: json }).to(rig.topic('out'));
    stream.groupBy((_key, { id }) => ({ id }), { key: json }).count({ store: 'counts' });
    return builder.build();
  };
  const texts = IDS.map((id) => `{"id":${id}}`);
  const records = texts.map((value, index) => ({ value, partition: index % 3 }));
  await rig.append('in', records);
  await rig.run(define());
  fs.rmSync(rig.path(), { recursive: true });
  await rig.append('in', records);
  const app = await rig.start(define());
  await app.drain();
  expect(IDS.map((id) => app.store('counts').get({ id }))).toEqual(IDS.map(() => 2));
  const written = (await rig.read('out')).map(({ value }) => String(value));
  expect(written.sort()).toEqual([...texts, ...texts].sort());
});

testOnKafka('an aggregate that JSON would change stops, and goes on as structured', async (rig) => {
  await rig.createTopics({ in: { partitions: 3 } });
  const define = (value) => {
    const builder = new StreamsBuilder();
    builder
      .stream(rig.topic('in'), { key: Serdes.string, value: json })
      .groupByKey()
      .aggregate(
        () => ({ min: Infinity }),
        (_key, { price = Infinity }, { min }) => ({ min: Math.min(min, price) }),
        { value, store: 'least' },
      );
    return builder.build();
  };
  const offer = (name, value) =>
    rig.append(
      'in',
      PARTITIONS.map((partition) => ({ key: name + partition, value, partition })),
    );
  await offer('old', '{"price":30}');
  await rig.run(define(json));
  await offer('new', '{}');
  expect(await rig.failureOf(define(json))).toEqual(
    failure('SERIALIZATION_FAILED', 'the number Infinity in the field min'),
  );
  await rig.run(define(Serdes.structured()));
  fs.rmSync(rig.path(), { recursive: true });
  await offer('new', '{"price":21}');
  const { rows } = await rig.run(define(Serdes.structured()), { stores: ['least'] });
  const expected = PARTITIONS.flatMap((at) => [
    [`old${at}`, { min: 30 }],
    [`new${at}`, { min: 21 }],
  ]);
  expect(rows.least).toEqual(Object.fromEntries(expected));
});
