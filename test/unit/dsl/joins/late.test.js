'use strict';
const { KafkaStreams } = require('streambed');
const { temporaryDirectory } = require('../../../support');
const { text } = require('../support');
const { build, pair, send } = require('./support');

test('a join of streams counts the records that may lack matches, and names the first', async () => {
  const window = { beforeMs: 10, afterMs: 20, graceMs: 5 };
  const topology = build((builder) =>
    builder
      .stream('left', text)
      .join(builder.stream('right', text), pair, { window, store: 'paid' })
      .to('out', text),
  );
  const warn = jest.fn();
  const app = new KafkaStreams(topology, {
    applicationId: 'late',
    stateDir: temporaryDirectory(),
    topics: { left: {}, right: {}, out: {} },
    logger: { debug() {}, info() {}, warn, error() {} },
  });
  await app.start();
  const lateAfter = async (topic, timestamp) => {
    await send(app, [{ topic, key: 'k', value: 'v', timestamp }]);
    await app.drain();
    return app.metrics().tasks[0].recordsLateTotal;
  };
  try {
    expect(await lateAfter('left', 100)).toBe(0);
    expect(await lateAfter('left', 75)).toBe(0);
    expect(await lateAfter('right', 85)).toBe(0);
    expect(await lateAfter('right', 84)).toBe(1);
    expect(await lateAfter('right', 1)).toBe(2);
    expect(app.metrics().tasks[0].recordsDroppedTotal).toBe(0);
    expect(warn.mock.calls[0]).toEqual([
      expect.stringMatching(/"paid-other-join-store".*graceMs.*"right", partition 0, offset 1/),
    ]);
  } finally {
    await app.close();
  }
});
