// Records that stop an app, on any log. Each must be named, with nothing committed past it.
const { Serdes, StreamsBuilder } = require('streambed');
const { GUARANTEES } = require('../../support/rig');
const { noise, text } = require('./topologies');

const BAD_OFFSET = 5;
const isBad = (value) => value === String(BAD_OFFSET);
const tooLarge = (value) => noise(value, isBad(value) ? 20_000 : 10);

/** Ten records in partition 1, whose keys and values are their offsets. */
async function feed(rig, out = {}) {
  await rig.createTopics({ in: { partitions: 2 }, out });
  const values = Array.from({ length: 10 }, (_, offset) => String(offset));
  await rig.append(
    'in',
    values.map((value) => ({ key: value, value, partition: 1 })),
  );
}

function build(rig, describe, source) {
  const builder = new StreamsBuilder();
  describe(builder.stream(rig.topic('in'), { ...text, ...source }));
  return builder.build();
}

async function expectStop(rig, topology, code, options) {
  const error = await rig.failureOf(topology, options);
  const at = { topic: rig.topic('in'), partition: 1, offset: BAD_OFFSET };
  expect(error).toMatchObject({ name: 'StreambedError', code, ...at });
  expect(error.message).toContain(`(topic "${at.topic}", partition 1, offset ${BAD_OFFSET})`);
  expect(await rig.committed('in', 1)).toBeLessThanOrEqual(BAD_OFFSET);
  return error;
}

function testUndeliveredOutput(testOnLog) {
  const limit = { 'max.message.bytes': '2048' };
  const enlarged = (stream) => stream.mapValues(tooLarge, { value: Serdes.bytes });
  const cases = {
    'an output topic': (rig) => (stream) => enlarged(stream).to(rig.topic('out')),
    'a changelog': () => (stream) =>
      enlarged(stream).toTable({ store: { name: 'rows', logging: limit } }),
  };
  for (const guarantee of GUARANTEES) {
    for (const [capped, describe] of Object.entries(cases)) {
      testOnLog(
        `Offsets are committed although output was not delivered: ${capped}, ${guarantee}`,
        async (rig) => {
          await feed(rig, { config: limit });
          await expectStop(rig, build(rig, describe(rig)), 'DELIVERY_FAILED', { guarantee });
        },
      );
    }
  }
}

module.exports = { BAD_OFFSET, build, expectStop, feed, isBad, testUndeliveredOutput };
