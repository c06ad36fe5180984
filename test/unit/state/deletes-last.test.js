// How a session store's changelog is split, so that a crash cannot lose a merged total.
'use strict';
const { splitOffDeletes } = require('../../../dist/state/changelog/deletes-last');
const { pack, unpack } = require('../../support/records');

test("keeps each key's last record, in order and in its own batch", () => {
  const batches = [
    ['a=1', 'b=1', 'c', 'd=1'],
    ['a', 'c=2', 'e=2', 'c=3'],
    ['e', 'e=4', 'f'],
  ].map((texts) =>
    pack(texts.map((text) => text.split('=')).map(([key, value = null]) => ({ key, value }))),
  );
  const textsOf = (batch) =>
    unpack(batch).map(({ key, value }) => (value ? `${key}=${value}` : `${key}`));
  const { puts, deletes } = splitOffDeletes(batches);
  expect(puts.map(textsOf)).toEqual([['b=1', 'd=1'], ['c=3'], ['e=4']]);
  expect(deletes.map(textsOf)).toEqual([['a'], ['f']]);
});
