'use strict';
const { StreamsBuilder } = require('streambed');
const { TopologyTestDriver } = require('streambed/testing');
const { text } = require('../support');

const pair = (left, right) => `${left}+${right}`;

function build(define) {
  const builder = new StreamsBuilder();
  define(builder);
  return builder.build();
}

const drivers = [];
afterEach(() => Promise.all(drivers.splice(0).map((driver) => driver.close())));

/** A test driver that also has `pipe`, and `read`, which gives `key=value@time` from `out`. */
function drive(define, options) {
  const driver = new TopologyTestDriver(build(define), options);
  drivers.push(driver);
  return Object.assign(driver, {
    pipe: (topic, key, value, timestamp = 1) =>
      driver.input(topic, text).pipe(key, value, timestamp),
    read: () =>
      driver
        .output('out', text)
        .read()
        .map(({ key, value, timestamp }) => `${key}=${value}@${timestamp}`),
  });
}

async function send(app, records) {
  await Promise.all(
    records.map(({ topic, key, value, timestamp }) =>
      app.input(topic, text).send(key, value, { timestamp }),
    ),
  );
}

/** The committed text records of a topic in the rig's cluster, partition after partition. */
function recordsOf(rig, topic) {
  return rig.cluster.records(topic).map(({ key, value, timestamp }) => ({
    key: key?.toString() ?? null,
    value: value?.toString() ?? null,
    timestamp,
  }));
}

/** A table as a consumer of its changes has it. */
function tableOf(records) {
  const rows = Object.fromEntries(records.map(({ key, value }) => [key, value]));
  return Object.fromEntries(Object.entries(rows).filter(([, row]) => row !== null));
}

module.exports = { build, drive, pair, recordsOf, send, tableOf };
