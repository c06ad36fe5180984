// A table of amounts on several partitions, and the operators that tests put below it.
'use strict';
const { StreamsBuilder } = require('streambed');
const { partitionForKey } = require('../../../../dist/log/partitioner');
const { text } = require('../../dsl/support');
const { temporaryDirectory } = require('../../../support');

const PARTITIONS = 2;
const EVERY_PARTITION = [0, 1];
const COMPACTED = { 'cleanup.policy': 'compact' };
/** Earlier releases restored every table from its topic, and wrote the same files and offsets. */
const AS_BEFORE = { reuseSourceTopic: true };

/** The table `rows` of the topic `in`. */
function tableOf(rig, { store, ...options } = {}, below = () => undefined) {
  const builder = new StreamsBuilder();
  const settings = { ...text, ...options, store: { name: 'rows', ...store } };
  below(builder.table(rig.topic('in'), settings), builder);
  return builder.build();
}

/** Also keeps the sum of all rows in the store `sums`, under the key `all`. */
function summing(rig, options) {
  return tableOf(rig, options, (table) =>
    table
      .groupBy((_key, value) => ['all', value], { ...text, name: 'together' })
      .reduce(
        (sum, value) => String(Number(sum) + Number(value)),
        (sum, value) => String(sum - value),
        { store: 'sums' },
      ),
  );
}

const createInput = (rig, config = COMPACTED) =>
  rig.createTopics({ in: { partitions: PARTITIONS, config } });

const partitionOf = (key) => partitionForKey(Buffer.from(key), 0, key.length, PARTITIONS);

/** Writes an object's properties to the topic `in`. */
function write(rig, rows, fields) {
  const record = ([key, value]) => ({ key, value, partition: partitionOf(key), ...fields });
  return rig.append('in', Object.entries(rows).map(record));
}

function numbered(count, valueOf = String) {
  return Object.fromEntries(Array.from({ length: count }, (_, at) => [`k${at}`, valueOf(at)]));
}

/** Does to all of the topic `in` what retention would. */
async function expire(rig) {
  for (const partition of EVERY_PARTITION) {
    const { end: offset } = await rig.range('in', partition);
    await (await rig.log()).deleteRecordsBefore([{ topic: rig.topic('in'), partition, offset }]);
  }
}

const elsewhere = (options) => ({ ...options, stateDir: temporaryDirectory() });

/** Runs a topology of `summing` until it has processed everything. */
async function resultOf(rig, topology, options) {
  const { rows, warnings } = await rig.run(topology, { ...options, stores: ['rows', 'sums'] });
  return { rows: rows.rows, sum: Number(rows.sums.all), warnings };
}

async function hasChangelog(rig) {
  return (await (await rig.log()).describeTopics([rig.changelog('rows')])).size > 0;
}

module.exports = {
  AS_BEFORE,
  COMPACTED,
  EVERY_PARTITION,
  PARTITIONS,
  createInput,
  elsewhere,
  expire,
  hasChangelog,
  numbered,
  partitionOf,
  resultOf,
  summing,
  tableOf,
  write,
};
