const bad = require('./bad-records');
const { testInMemory, testOnEmbeddedLog } = require('../../support/rig');

const { build, expectStop, feed, isBad } = bad;
const fault = new RangeError('no good');

function refuse(value) {
  if (isBad(value)) throw fault;
  return value;
}

const failsToRead = {
  serialize: (value) => Buffer.from(value),
  deserialize: (bytes) => refuse(`${bytes}`),
};
const failsToWrite = { serialize: (value) => Buffer.from(refuse(value)), deserialize: String };
const stored = (stream, options) => stream.toTable({ store: 'rows', ...options });

describe('a bad record stops the app, and nothing is committed past it:', () => {
  const cases = {
    'a key that cannot be decoded': ['DESERIALIZATION_FAILED', stored, { key: failsToRead }],
    'a value that cannot be decoded': ['DESERIALIZATION_FAILED', stored, { value: failsToRead }],
    'a value that a store cannot encode': [
      'SERIALIZATION_FAILED',
      (stream) => stored(stream, { value: failsToWrite }),
    ],
    'a value that a sink cannot encode': [
      'SERIALIZATION_FAILED',
      (stream) => stream.to('sink', { value: failsToWrite }),
    ],
    'a callback that throws': ['PROCESSING_FAILED', (stream) => stream.mapValues(refuse)],
    'a callback that throws after a store has taken the record': [
      'PROCESSING_FAILED',
      (stream) =>
        stored(stream, { store: { name: 'rows', caching: false } })
          .toStream()
          .foreach(refuse),
    ],
    'a callback that throws when the cache is flushed': [
      'PROCESSING_FAILED',
      (stream) => stored(stream).toStream().foreach(refuse),
    ],
    'a timestamp extractor that throws': [
      'PROCESSING_FAILED',
      stored,
      { timestamp: (key) => Number(refuse(key)) },
    ],
  };
  for (const [name, [code, describe, source]] of Object.entries(cases)) {
    testOnEmbeddedLog(name, async (rig) => {
      await feed(rig);
      const error = await expectStop(rig, build(rig, describe, source), code);
      expect(error.cause).toBe(fault);
    });
  }

  const misuses = {
    'a callback that returns a promise': [
      'ASYNC_CALLBACK',
      (stream) => stream.mapValues((value) => (isBad(value) ? Promise.resolve(value) : value)),
    ],
    'a callback that throws something other than an error': [
      'PROCESSING_FAILED',
      (stream) =>
        stream.foreach((key) => {
          if (isBad(key)) throw Object.create(null);
        }),
    ],
    'a timestamp that is no number': [
      'INVALID_TIMESTAMP',
      stored,
      { timestamp: (key) => (isBad(key) ? NaN : 1) },
    ],
    'a partition that does not exist': [
      'INVALID_ARGUMENT',
      (stream) => stream.to('sink', { partitioner: (key) => (isBad(key) ? 1 : 0) }),
    ],
  };
  for (const [name, [code, describe, source]] of Object.entries(misuses)) {
    testOnEmbeddedLog(name, async (rig) => {
      await feed(rig);
      await expectStop(rig, build(rig, describe, source), code);
    });
  }
});

testOnEmbeddedLog('once the fault is mended, every record counts once', async (rig) => {
  await feed(rig);
  const counting = (check) => (stream) => {
    stream.groupByKey().count({ store: 'counts' });
    stream.foreach(check);
  };
  await expectStop(rig, build(rig, counting(refuse)), 'PROCESSING_FAILED', { commitIntervalMs: 0 });
  const { rows } = await rig.run(build(rig, counting(String)), { stores: ['counts'] });
  expect(Object.values(rows.counts)).toEqual(Array(10).fill(1));
});

describe('on the embedded log', () => bad.testUndeliveredOutput(testOnEmbeddedLog));
describe('on the in-memory cluster', () => bad.testUndeliveredOutput(testInMemory));
