// What a task does between records: committed numbers, resumable work, idleness and waiting.
'use strict';
const { setTimeout: sleep } = require('node:timers/promises');
const { TopologyTestDriver } = require('streambed/testing');
const {
  decodeEntries,
  encodeOffsetMetadata,
} = require('../../../dist/runtime/offsets/offset-metadata');
const { text, topologyOf } = require('../dsl/support');
const { cluster, readAll, sendAll } = require('./instances');
const { eventually } = require('../../support');
const { operating, stall } = require('./operating');

const topics = { in: { partitions: 1 }, other: { partitions: 1 }, out: { partitions: 1 } };
/** Only at-least-once shows output before a commit. */
const RARE_COMMITS = { guarantee: 'at-least-once', commitIntervalMs: 600_000 };
const valuesIn = async (app) => (await readAll(app, 'out')).map(({ value }) => value);

test("saved numbers have Java's bytes, and damaged ones read as none", () => {
  const java = 'AgAAAAAAAO5IAAAAAQAAAAFzAAAAAAAA6mA=';
  expect(encodeOffsetMetadata(61_000, [['s', 60_000]])).toBe(java);
  expect([...decodeEntries(java)]).toEqual([['s', 60_000]]);
  for (let length = 0; length < java.length - 1; length++)
    expect(decodeEntries(java.slice(0, length)).size).toBe(0);
});

test('stream time and saved numbers move with the task, and late records are counted', async () => {
  const timing = { clock: { name: 'own', scope: 'task' } };
  const topology = operating((task, forward) => {
    const time = task.committedNumber('x'.repeat(249));
    const lateness = { store: 'own', time: 500, consequence: 'so it is left out' };
    return (key, _value, record) => {
      if (record.timestamp < time.value) task.handleLate(record, lateness, 1);
      time.value = Math.max(time.value, record.timestamp);
      forward(key, `${time.value} ${task.clock('own').time}`, record);
    };
  }, timing);
  const { start } = cluster();
  let app;
  for (const timestamp of [500, 100]) {
    await app?.close();
    app = await start(topology, { topics });
    await app.input('in', text).send('a', 'x', { timestamp });
    await app.drain();
  }
  expect(await valuesIn(app)).toEqual(['500 500', '500 500']);
  expect(app.metrics().tasks).toMatchObject([{ recordsLateTotal: 1, recordsDroppedTotal: 1 }]);
  const [{ metadata }] = await app.log.committed([{ topic: 'in', partition: 0 }]);
  expect(metadata.length).toBeLessThan(50);
});

describe('resumable work', () => {
  const STEPS = 30;
  const expected = [...Array(2 * STEPS).keys()].map(String);

  /** Each record adds STEPS outputs to be made. `onStep` is told of each. */
  function counting(options, onStep = stall) {
    return operating((task, forward) => {
      const [wanted, made] = [task.committedEntry('wanted'), task.committedEntry('made')];
      const step = (record) => {
        if (made.value === wanted.value) return false;
        forward(null, String(++made.value), record);
        onStep(made.value, task);
        return true;
      };
      task.onInit((record) => task.resume(record, step, options));
      return (_key, _value, record) => {
        expect(made.value).toBe(wanted.value);
        wanted.value += STEPS;
        task.resume(record, step, options);
      };
    });
  }

  test('is picked up after a stop in its middle, and drain() waits for it', async () => {
    const { start } = cluster();
    const options = { topics, guarantee: 'exactly-once' };
    let closed;
    const first = await start(
      counting({}, (made) => {
        stall();
        if (made === STEPS + 2) closed = first.close();
      }),
      options,
    );
    await sendAll(first, 'in', Array(2).fill(['a', 'x']));
    await eventually(() => closed !== undefined);
    await closed;
    const resumed = [];
    const second = await start(
      counting({}, (made) => stall(resumed.push(made))),
      options,
    );
    await second.drain();
    expect(resumed[0]).toBeGreaterThan(STEPS + 2);
    expect(await valuesIn(second)).toEqual(expected);
  });

  test('that holds commits is never cut by one', async () => {
    const madeAtCommits = new Set();
    const intercept = ({ name, args }, proceed) => {
      if (name === 'commit') madeAtCommits.add(decodeEntries(args[0][0].metadata).get('made'));
      return proceed();
    };
    const options = { topics, intercept, commitIntervalMs: 1 };
    const app = await cluster().start(counting({ holdsCommits: true }), options);
    await sendAll(app, 'in', Array(2).fill(['a', 'x']));
    await app.drain();
    expect([...madeAtCommits].filter((made) => made % STEPS < STEPS - 1)).toEqual([]);
    expect(await valuesIn(app)).toEqual(expected);
  });
});

describe('an idle hook', () => {
  const idling = (afterMs) =>
    operating((task, forward) => {
      task.onIdle(afterMs, (record, quietMs) => {
        forward(null, `quiet for ${quietMs}`, record);
        return quietMs < 2 * afterMs;
      });
      return forward;
    });

  test('runs for as long as it asks to, and anew after input', async () => {
    const driver = new TopologyTestDriver(idling(10));
    for (const ms of [9, 0, 9, 1, 10, 10, 0, 50]) {
      if (ms === 0) driver.input('in', text).pipe('a', 'input');
      else driver.advanceWallClock(ms);
    }
    const output = driver.output('out', text).read();
    expect(output.map(({ value }) => value.replace('quiet for ', '')).join()).toBe(
      'input,10,20,input,50',
    );
    await driver.close();
  });

  test('wakes an app whose next commit is far off', async () => {
    const { memory, start } = cluster();
    await start(idling(5), { topics, ...RARE_COMMITS });
    await eventually(() => memory.records('out').length > 0, { timeoutMs: 20_000 });
  });
});

describe('maxTaskIdleMs', () => {
  const merging = topologyOf((stream, builder) =>
    stream.merge(builder.stream('other', text)).to('out'),
  );
  const send = (app, topic, timestamp) =>
    app.input(topic, text).send('a', String(timestamp), { timestamp });

  test('waits for an empty input, so that its older record comes first', async () => {
    const app = await cluster().start(merging, { topics, maxTaskIdleMs: 600_000 });
    await send(app, 'in', 20);
    await sleep(50);
    await Promise.all([send(app, 'other', 10), send(app, 'other', 30)]);
    await eventually(async () => expect(await valuesIn(app)).toEqual(['10', '20']));
  });

  test('goes on once the time is up', async () => {
    const { memory, start } = cluster();
    const app = await start(merging, { topics, maxTaskIdleMs: 100, ...RARE_COMMITS });
    await send(app, 'in', 20);
    await eventually(() => memory.records('out').length > 0, { timeoutMs: 20_000 });
  });

  test.each([
    [-1, ['20']],
    [0, []],
  ])('of %i gives %j while an input has not answered', async (maxTaskIdleMs, values) => {
    const intercept = ({ name, args }, proceed) =>
      name === 'fetch' && args[0].topic === 'other' ? new Promise(() => undefined) : proceed();
    const { memory, start } = cluster();
    const app = await start(merging, { topics, maxTaskIdleMs, intercept });
    await send(app, 'in', 20);
    await sleep(50);
    await eventually(() =>
      expect(memory.records('out').map(({ value }) => String(value))).toEqual(values),
    );
  });
});
