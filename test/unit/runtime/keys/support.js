// Writes records as other producers would: in the partitions that another hash gives their keys.
'use strict';
const { createHash } = require('node:crypto');
const { Serdes } = require('streambed');
const { PARTITIONERS } = require('../../../../dist/log/partitioner');
const { collect } = require('../../queries/support');

const PARTITIONS = 4;
const text = { key: Serdes.string, value: Serdes.string };

const [murmur2, crc32, fnv1a] = PARTITIONERS.map(({ partitionOf }) => (key) => {
  const bytes = Buffer.from(key);
  return partitionOf(bytes, 0, bytes.length, PARTITIONS);
});
/** A hash that no Kafka client has. */
const sha = (key) => createHash('sha256').update(key).digest()[0] % PARTITIONS;

function topicsOf(...names) {
  return Object.fromEntries(names.map((name) => [name, { partitions: PARTITIONS }]));
}

function keysOf(count, prefix = 'k') {
  return Array.from({ length: count }, (_, at) => `${prefix}${String(at).padStart(3, '0')}`);
}

/** Takes keys, whose value is the key itself, or `[key, value]` pairs. */
async function place(app, topic, hash, records, options) {
  const input = app.input(topic, text);
  const pairs = records.map((record) => (Array.isArray(record) ? record : [record, record]));
  await Promise.all(
    pairs.map(([key, value]) => input.send(key, value, { partition: hash(key), ...options })),
  );
}

/** The last value of each key of a topic. */
async function latest(app, topic) {
  const records = await collect(app.output(topic, text, { follow: false }));
  return Object.fromEntries(records.map(({ key, value }) => [key, value]));
}

module.exports = { crc32, fnv1a, keysOf, latest, murmur2, place, sha, text, topicsOf };
