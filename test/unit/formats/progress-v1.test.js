// The records of an app's progress in its control topic, and origin.json, as format 1 has them.
const fs = require('node:fs');
const path = require('node:path');
const { originIn, progressIn } = require('../../../dist/runtime/offsets/progress-records');
const { readOriginFile } = require('../../../dist/state/files/origin-file');
const { temporaryDirectory } = require('../../support');

const RECORDS = {
  origin:
    '{"format":1,"isFresh":false,"hadOffsets":true,"inherited":[{"topic":"in","topicId":"t","stores":["c"]}]}',
  'running/in/0': '{"format":1,"run":"a","topicId":"t","stores":["c"],"offset":2,"metadata":""}',
  'stopped/in/0': '{"format":1,"run":"a","offset":5,"metadata":"AgAAAAAAAAAH"}',
  'running/in/1': '{"format":1,"run":"c","topicId":"t","stores":["c"],"offset":3,"metadata":""}',
  'stopped/in/1': '{"format":1,"run":"b","offset":3,"metadata":""}',
};

test('the records say how far each partition was read', () => {
  const records = new Map(
    Object.entries(RECORDS).map(([key, text]) => [key, { value: JSON.parse(text) }]),
  );
  expect(originIn(records)).toMatchObject({ isFresh: false, hadOffsets: true });
  const feed = { topicId: 't', stores: ['c'] };
  expect(
    [0, 1, 2].map((partition) => progressIn(records, { topic: 'in', partition })),
  ).toMatchObject([
    { ...feed, offset: 5, metadata: 'AgAAAAAAAAAH', isExact: true },
    { ...feed, offset: 3, isExact: false },
    { ...feed, offset: 0, isExact: false },
  ]);
});

test('the file is read, and a newer one is refused', () => {
  const directory = temporaryDirectory();
  const read = (format) => {
    const text = `{"format":${format},"controlTopicId":"t","storedNames":{"sums":"counts"}}\n`;
    fs.writeFileSync(path.join(directory, 'origin.json'), text);
    return readOriginFile(directory);
  };
  expect(read(1)).toEqual({ controlTopicId: 't', storedNames: { sums: 'counts' } });
  expect(() => read(2)).toThrow('Upgrade Streambed');
});
