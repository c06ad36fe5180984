// Once an instance has joined its group, it waits out each failure to use the control topic.
const { DeliveryError } = require('../../../dist/log/log');
const { StreambedError } = require('../../../dist/support/errors');
const { rowsOf, testInMemory } = require('../../support/rig');
const { counting } = require('./topologies');

const undelivered = (topic, isRetriable) =>
  new DeliveryError({ topic, partition: 0 }, 'No broker took it', 0, 0, isRetriable);

testInMemory('the first attempt at each write and each lookup times out', async (rig) => {
  await rig.createTopics({ in: { partitions: 2 }, out: {} });
  await rig.append('in', [{ key: 'a', value: 'a' }]);
  const control = rig.topic('streambed-control');
  const failed = new Set();
  const failsOnce = (what) => !failed.has(what) && failed.add(what);
  let hasJoined = false;
  const hooks = {
    join: (proceed) => ((hasJoined = true), proceed()),
    append(proceed, topic, batch) {
      const [kind] = /member\/|assignment|manifest\/|origin|running\//.exec(batch) ?? [];
      return kind && failsOnce(kind) ? Promise.reject(undelivered(topic, true)) : proceed();
    },
    offsetRanges: (proceed, [first]) =>
      hasJoined && first?.topic === control && failsOnce(`lookup after ${failed.has('origin')}`)
        ? Promise.reject(new StreambedError('TIMEOUT', 'No answer'))
        : proceed(),
  };
  const app = await rig.start(counting(rig.id), { hooks });
  await app.drain();
  expect([app.errors, rowsOf(app, 'counts')]).toEqual([[], { a: 1 }]);
  expect(failed.size).toBe(7);
});

testInMemory(
  'a write that the broker refuses stops the start, and names the topic',
  async (rig) => {
    await rig.createTopics({ in: {}, out: {} });
    const append = (_proceed, topic) => Promise.reject(undelivered(topic, false));
    expect(await rig.failureOf(counting(rig.id), { hooks: { append } })).toMatchObject({
      code: 'DELIVERY_FAILED',
      message: expect.stringMatching(/-streambed-control" was not delivered: No broker took it$/),
    });
  },
);
