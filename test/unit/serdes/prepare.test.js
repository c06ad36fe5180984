// A user's own serde with `prepare`, written the plain way: always async, and with no preloading.
'use strict';
const { Serdes, StreamsBuilder } = require('streambed');
const { testInMemory } = require('../../support/rig');
const { eventually } = require('../../support');

/** Its text is `<version>:<body>`, and the body "bad" can never be read. */
function versioned(own, unreadable = 'bad') {
  const known = new Set([own]);
  const fetched = [];
  return {
    fetched,
    serialize: (body) => Buffer.from(`${own}:${body}`),
    deserialize(bytes) {
      const [version, body] = String(bytes).split(':');
      if (!known.has(version) || body === unreadable) throw new Error(`cannot read ${bytes}`);
      return body;
    },
    async prepare(bytes) {
      if (!bytes) return;
      fetched.push(String(bytes));
      await new Promise(setImmediate);
      known.add(String(bytes).split(':')[0]);
    },
  };
}

function joined(rig, serde) {
  const builder = new StreamsBuilder();
  builder
    .stream(rig.topic('in'), { key: serde, value: serde })
    .selectKey((key) => key, { key: Serdes.string })
    .groupByKey()
    .reduce((total, value) => total + value, { store: 'joined' });
  return builder.build();
}

testInMemory(
  "it is called only for what failed, and a second failure is the record's",
  async (rig) => {
    await rig.createTopics({ in: {} });
    const records = [
      ['x:k', 'y:a'],
      ['x:k', 'z:bad'],
      ['x:k', 'y:b'],
    ];
    await rig.append(
      'in',
      records.map(([key, value]) => ({ key, value })),
    );
    const serde = versioned('1');
    const errorHandlers = { deserialization: 'skip' };
    const app = await rig.run(joined(rig, serde), { errorHandlers, stores: ['joined'] });
    expect(app.rows.joined).toEqual({ k: 'ab' });
    expect(serde.fetched).toEqual(['x:k', 'y:a', 'z:bad', 'z:bad']);
    expect(app.warnings).toEqual([expect.stringContaining('cannot read z:bad')]);
  },
);

/** Rows of version 1 that a task looks at as it starts, and then those named, which it does not. */
async function writeOldRows(rig, rows) {
  await rig.createTopics({ in: {} });
  const first = Array.from({ length: 12 }, (_, index) => ({
    key: `1:a${index}`,
    value: `1:${index === 0 ? 'x' : '.'.repeat(800_000)}`,
  }));
  await rig.append('in', first);
  await rig.run(joined(rig, versioned('1')));
  for (const [key, [version, value]] of Object.entries(rows)) {
    await rig.append('in', [{ key: `${version}:${key}`, value: `${version}:${value}` }]);
    await rig.run(joined(rig, versioned(version, null)));
  }
}

testInMemory('a query waits for an old row, and a local read says that it cannot', async (rig) => {
  await writeOldRows(rig, { y: ['2', 'two'], z: ['3', 'three'] });
  const serde = versioned('4');
  const app = await rig.start(joined(rig, serde));
  expect(app.store('joined').get('a0')).toBe('x');
  expect(() => app.store('joined').get('y')).toThrow(
    expect.objectContaining({ code: 'SERDE_NOT_READY' }),
  );
  await eventually(() => app.store('joined').get('y') === 'two');
  expect(await app.query('joined').get('z')).toBe('three');
  expect([...new Set(serde.fetched)]).toEqual(['1:x', '2:two', '3:three']);
});

testInMemory(
  'an operator goes back for an old row, and stops at an unreadable one',
  async (rig) => {
    await writeOldRows(rig, { y: ['2', 'two'], z: ['3', 'bad'] });
    const options = { guarantee: 'exactly-once', errorHandlers: { processing: 'skip' } };
    await rig.append(
      'in',
      ['a0', 'y'].map((key) => ({ key: `4:${key}`, value: '4:!' })),
    );
    const app = await rig.start(joined(rig, versioned('4')), options);
    await app.drain();
    expect(['a0', 'y'].map((key) => app.store('joined').get(key))).toEqual(['x!', 'two!']);
    expect(app.warnings).toEqual([expect.stringContaining('last commit, after SERDE_NOT_READY')]);
    await rig.append('in', [{ key: '4:z', value: '4:!' }]);
    await eventually(() => app.errors.length > 0);
    expect(app.errors[0].message).toContain('cannot read 3:bad');
  },
);

/** A started app, and a `send` to a topic for which the serde has not prepared to write yet. */
async function sender(rig, prepare) {
  await rig.createTopics({ in: {}, other: {} });
  const app = await rig.start(joined(rig, versioned('1')));
  const serdes = { key: Serdes.string, value: { ...versioned('1'), prepare } };
  const input = app.input(rig.topic('other'), serdes);
  const written = async () => {
    const values = [];
    for await (const { value } of app.output(rig.topic('other'), serdes, { follow: false }))
      values.push(value);
    return values;
  };
  return { send: (value) => input.send('k', value), written };
}

testInMemory('held sends fail with their prepare, and a retry prepares anew', async (rig) => {
  const prepare = jest.fn(async () => {}).mockRejectedValueOnce(new Error('down'));
  const { send, written } = await sender(rig, prepare);
  const codes = [];
  const values = Array.from({ length: 50 }, (_, index) => String(index));
  await Promise.all(
    values.map((value) =>
      send(value).catch((error) => {
        codes.push(error.code);
        return send(value);
      }),
    ),
  );
  expect(codes).toEqual(values.map(() => 'PREPARE_FAILED'));
  expect(prepare).toHaveBeenCalledTimes(2);
  expect(await written()).toEqual(values);
});

testInMemory('100,000 sends can wait, and one more is refused', async (rig) => {
  const { send } = await sender(rig, () => new Promise(setImmediate));
  let last;
  for (let count = 0; count < 100_000; count++) last = send('held');
  await expect(send('refused')).rejects.toMatchObject({ code: 'TOO_LARGE' });
  await last;
  await send('accepted');
});

test('prepare must be a function', () => {
  const value = { ...versioned('1'), prepare: true };
  expect(() => new StreamsBuilder().stream('in', { key: Serdes.string, value })).toThrow(
    'prepare must be a function',
  );
});
