const { text } = require('../dsl/support');
const { testOnEmbeddedLog } = require('../../support/rig');
const { CONTENTS, contentsOf, everyKind } = require('../state/every-kind');
const { unpackState } = require('./packing');
const { FILE, options } = require('./state-v2');

testOnEmbeddedLog('every kind of store opens with no replay, and goes on', async (rig) => {
  unpackState(FILE, rig.stateDir);
  const app = await rig.start(everyKind('in'), options);
  expect(contentsOf(app)).toEqual(CONTENTS);
  expect(app.restores.filter(({ startOffset, endOffset }) => startOffset < endOffset)).toEqual([]);
  expect(app.warnings).toEqual([]);

  await app.input('in', text).send('a', 'again', { timestamp: 1_000_000 });
  await app.input('in', text).send('b', 'later', { timestamp: 1_100_000 });
  await app.drain();
  expect(contentsOf(app)).toMatchObject({
    ttl: ['a again', 'b later'],
    duplicates: ['a 1000000 second', 'a 1000000 again', 'b 1100000 later'],
  });
});
