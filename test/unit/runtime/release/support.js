// Runs one release after another on the same topics.
const { Serdes, StreamsBuilder, Windows } = require('streambed');
const { partitionForKey } = require('../../../../dist/log/partitioner');
const { manifestsIn } = require('../../../../dist/runtime/release/manifest');
const { ControlReader } = require('../../../../dist/runtime/topics/control-topic');
const { Clock } = require('../../../../dist/support/clock');
const { temporaryDirectory } = require('../../../support');
const { testInMemory, testOnEmbeddedLog } = require('../../../support/rig');

const PARTITIONS = 3;
const MINUTE = 60_000;
/** A whole number of hours, so that windows start at it. */
const T0 = 1_700_002_800_000;
const KEYS = ['a', 'b', 'c', 'd', 'e', 'f', 'g', 'h'];
const text = { key: Serdes.string, value: Serdes.string };

const minutes = (count, graceMs) => Windows.tumbling({ sizeMs: count * MINUTE, graceMs });
const unnamed = (index) => `KSTREAM-AGGREGATE-STATE-STORE-${String(index).padStart(10, '0')}`;
const each = (value) => Object.fromEntries(KEYS.map((key) => [key, value]));
const partitionOf = (key, count) => partitionForKey(Buffer.from(key), 0, key.length, count);

/** `define` gets the stream of the topic "in", and the builder. */
function topologyOf(rig, define) {
  const builder = new StreamsBuilder();
  define(builder.stream(rig.topic('in'), text), builder);
  return builder.build();
}

/** Sends one record for each key, placed as Java would unless `place` says otherwise. */
async function send(rig, { topic = 'in', keys = KEYS, value = 'x', timestamp, place } = {}) {
  const name = rig.topic(topic);
  const { partitions } = (await (await rig.log()).describeTopics([name])).get(name);
  const partition = (key) => (place ?? partitionOf)(key, partitions);
  await rig.append(
    topic,
    keys.map((key) => ({ key, value, timestamp, partition: partition(key) })),
  );
}

async function readAll(rig, topic) {
  const partitions = Array.from({ length: PARTITIONS }, (_, partition) => partition);
  return (await Promise.all(partitions.map((partition) => rig.read(topic, partition)))).flat();
}

async function manifestsOf(rig) {
  const control = new ControlReader(await rig.log(), rig.id);
  await control.catchUp();
  await control.close();
  return manifestsIn(control.records.values(), rig.id);
}

/** Options for an instance without files. The embedded log cannot be without its directory. */
function elsewhere(rig) {
  return rig.cluster ? { stateDir: temporaryDirectory() } : {};
}

/** Every topic with the ends of its partitions. */
async function contentsOf(rig) {
  const log = await rig.log();
  const topics = await log.describeTopics((await log.listTopics()).sort());
  const asked = [...topics].flatMap(([topic, { partitions }]) =>
    Array.from({ length: partitions }, (_, partition) => ({ topic, partition })),
  );
  return (await log.offsetRanges(asked)).map(({ end }, index) => ({ ...asked[index], end }));
}

/** The message with which `start()` rejects, having created and written nothing. */
async function refusalOf(rig, topology, options) {
  const before = await contentsOf(rig);
  const error = await rig
    .app(topology, options)
    .start()
    .then(
      () => ({ code: 'none' }),
      (thrown) => thrown,
    );
  expect(error).toMatchObject({ code: 'INCOMPATIBLE_STATE' });
  expect(await contentsOf(rig)).toEqual(before);
  return error.message;
}

/** The option that a refusal suggests, evaluated as if it were pasted into the code. */
function pasted(message) {
  const [, code] =
    /add up to: (.*)$/.exec(message) ?? /(stateChanges: .*? })\.(?: |$)/.exec(message);
  return new Function(`return { ${code} }`)();
}

const withTopics = (body) => async (rig) => {
  const topic = { partitions: PARTITIONS };
  await rig.createTopics({ in: topic, other: topic, out: topic });
  await body(rig);
};

const inMemory = (name, body) => testInMemory(name, withTopics(body));

function onBothLogs(name, body) {
  testOnEmbeddedLog(`${name}, on the embedded log`, withTopics(body));
  inMemory(`${name}, on a cluster`, body);
}

/** Gives a topic of the memory cluster more partitions. */
function grow(rig, name, count) {
  const { partitions, config } = rig.cluster.topics.get(rig.topic(name));
  const Partition = partitions[0].constructor;
  while (partitions.length < count)
    partitions.push(new Partition(rig.topic(name), partitions.length, config));
}

/** Makes the app look for new partitions after each `pauseMs`, and not every five minutes. */
class HastyClock extends Clock {
  constructor(pauseMs) {
    super();
    this.pauseMs = pauseMs;
  }

  setTimer(delayMs, ...rest) {
    return super.setTimer(delayMs === 5 * MINUTE ? this.pauseMs : delayMs, ...rest);
  }
}

module.exports = {
  HastyClock,
  KEYS,
  MINUTE,
  PARTITIONS,
  T0,
  each,
  elsewhere,
  grow,
  inMemory,
  manifestsOf,
  minutes,
  onBothLogs,
  partitionOf,
  pasted,
  readAll,
  refusalOf,
  send,
  text,
  topologyOf,
  unnamed,
};
