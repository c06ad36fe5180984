// A stream-stream join in which one key has very many records.
const { Serdes } = require('streambed');
const { JOIN_STEP_SIZE } = require('../../../../dist/dsl/operators/resumable');
const { testInMemory } = require('../../../support/rig');
const { text } = require('../support');
const { build, drive, pair, recordsOf } = require('./support');

const window = { beforeMs: 10, afterMs: 10 };
const many = (count, make) => Array.from({ length: count }, (_, index) => make(index));
const COUNT = 3 * JOIN_STEP_SIZE + 7;
const spread = (stream) => stream.flatMapValues((value) => value.split(' '), { value: text.value });
const NAMES = many(COUNT, (index) => `l${index}`);

test('the matches of one record come in steps, and in order', () => {
  const events = [];
  const driver = drive((builder) => {
    const right = builder.stream('right', text);
    spread(builder.stream('left', text))
      .join(right, pair, { window })
      .foreach((_key, value) => void events.push(value));
    right.foreach(() => void events.push('end of the first step'));
  });
  driver.pipe('left', 'k', NAMES.join(' '));
  driver.pipe('right', 'k', 'r');
  const pairs = NAMES.map((name) => `${name}+r`);
  expect(events).toEqual(pairs.toSpliced(JOIN_STEP_SIZE, 0, 'end of the first step'));
});

test('records that follow before the last step neither overtake it nor match twice', () => {
  const driver = drive((builder) => {
    const both = spread(builder.stream('in', text));
    const side = (letter) => both.filter((_key, value) => value.startsWith(letter));
    side('l').outerJoin(side('r'), pair, { window, value: text.value }).to('out');
  });
  driver.pipe('in', 'k', [...NAMES, 'r1', 'last', 'r2'].join(' '));
  driver.pipe('in', 'other', 'late', 100);
  const all = [...NAMES, 'last'];
  expect(driver.read()).toEqual(
    ['r1', 'r2'].flatMap((right) => all.map((left) => `k=${left}+${right}@1`)),
  );
});

test('later steps see the value as it was when it reached the join', () => {
  const seen = new Set();
  const driver = drive((builder) => {
    const right = builder
      .stream('right', text)
      .mapValues((name) => ({ name }), { value: Serdes.json() });
    spread(builder.stream('left', text))
      .join(right, (_left, { name }) => name, { window })
      .foreach((_key, name) => void seen.add(name));
    right.foreach((_key, value) => void (value.name = 'changed'));
  });
  driver.pipe('left', 'k', NAMES.join(' '));
  driver.pipe('right', 'k', 'r');
  expect([...seen]).toEqual(['r']);
});

testInMemory('a long list of unmatched records is logged once for each commit', async (rig) => {
  await rig.createTopics({ left: {}, right: {}, out: {} });
  const topology = () =>
    build((builder) =>
      spread(builder.stream(rig.topic('left'), text))
        .leftJoin(builder.stream(rig.topic('right'), text), pair, {
          window,
          store: 'j',
          value: text.value,
        })
        .to(rig.topic('out')),
    );
  await rig.append('left', [{ key: 'k', value: NAMES.join(' '), timestamp: 1 }]);
  await rig.run(topology());
  const lists = rig.cluster.records(rig.changelog('j-left-shared-join-store'));
  const counts = lists.map(({ value }) => value.readInt32BE(1));
  // A short list is logged after each record, as in Java.
  expect(counts.slice(0, 16)).toEqual(many(16, (index) => index + 1));
  expect(counts.at(-1)).toBe(COUNT);
  expect(counts.length).toBeLessThan(16 + 10);

  await rig.append('left', [
    { key: 'k', value: 'after a restart', timestamp: 1 },
    { key: 'other', value: 'late', timestamp: 100 },
  ]);
  await rig.append('right', [{ key: 'none', value: 'late', timestamp: 100 }]);
  await rig.run(topology());
  expect(recordsOf(rig, rig.topic('out')).map(({ value }) => value)).toEqual(
    [...NAMES, 'after', 'a', 'restart'].map((name) => `${name}+null`),
  );
});
