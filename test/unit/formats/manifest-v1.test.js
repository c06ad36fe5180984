const { Serdes } = require('streambed');
const { text } = require('../dsl/support');
const { rowsOf, testOnEmbeddedLog } = require('../../support/rig');
const { FILE, options, releaseOf, stateChanges } = require('./manifest-v1');
const { unpackState } = require('./packing');

for (const [name, declared] of Object.entries({ with: stateChanges, without: undefined })) {
  testOnEmbeddedLog(`the last release goes on, ${name} its declarations`, async (rig) => {
    unpackState(FILE, rig.stateDir);
    const app = await rig.start(releaseOf(), { ...options, stateChanges: declared });
    for (const key of ['a', 'd'])
      await app.input('in', text).send(key, 'x', { timestamp: 600_001 });
    await app.drain();
    expect(rowsOf(app, 'counts')).toEqual({ a: 1, d: 2 });
    const minutes = [...app.store('minutes').all()].map(([{ key }, count]) => [key, count]);
    expect(Object.fromEntries(minutes)).toEqual({ a: 2, d: 2 });
    expect(app.warnings).toEqual([]);
  });
}

testOnEmbeddedLog('its windows, serdes and earlier release are known', async (rig) => {
  unpackState(FILE, rig.stateDir);
  const starting = (edit) => rig.app(releaseOf(edit), options).start();
  await expect(starting({ sizeMs: 1000 })).rejects.toThrow('it had windows of 60000 ms');
  await expect(starting({ value: Serdes.int })).rejects.toThrow('its value serde was long');
  await expect(starting({ isFirst: true })).rejects.toThrow(
    '"gone" is back from an earlier release',
  );
});
