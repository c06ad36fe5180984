const { latest } = require('../runtime/keys/support');
const { testOnEmbeddedLog } = require('../../support/rig');
const { FILE, options, text, topology } = require('./global-v1');
const { unpackState } = require('./packing');

const ROWS = [...[...'abcdefgh'].map((key) => [key, key]), ['replaced', 'new']];

testOnEmbeddedLog('a global table opens whole, and reads its topic again once', async (rig) => {
  unpackState(FILE, rig.stateDir);
  for (const replayed of [12, 0]) {
    const app = await rig.start(topology(), options);
    expect([...app.store('rows').all()]).toEqual(ROWS);
    for (const key of ['deleted', ...ROWS.map(([key]) => key)])
      await app.input('in', text).send(key, 'asks');
    await app.drain();
    expect(await latest(app, 'out')).toEqual({ ...Object.fromEntries(ROWS), deleted: 'none' });
    const ends = app.restores.filter(({ phase }) => phase === 'end');
    expect(ends.reduce((sum, end) => sum + end.endOffset - end.startOffset, 0)).toBe(replayed);
    expect(app.warnings).toEqual([]);
    await app.close();
  }
});
