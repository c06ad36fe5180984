// A Kafka cluster in memory, for tests. Its only sources of chance are `random` and two timers.
const { systemClock } = require('../../../dist/support/clock');
const { StreambedError } = require('../../../dist/support/errors');
const { Group } = require('./group');
const { MemoryLog } = require('./log');
const { Partition } = require('./partition');

const DEFAULT_CONFIG = {
  'cleanup.policy': 'delete',
  'retention.ms': '604800000',
  'delete.retention.ms': '86400000',
  'max.message.bytes': '1048588',
};

class MemoryCluster {
  topics = new Map();
  /** The newest writer with each transactional id. */
  producers = new Map();
  #groups = new Map();
  #topicsCreated = 0;

  /**
   * `random`, like Math.random, picks the partition that gets its record next, and the size of each
   * fetch. The session timeout runs from a crash. A timeout of Infinity leaves it to the test.
   */
  constructor({
    clock = systemClock,
    random = () => 0.999,
    maxFetchRecords = 500,
    sessionTimeoutMs = 0,
    transactionTimeoutMs = 10_000,
  } = {}) {
    Object.assign(this, { clock, random, maxFetchRecords, sessionTimeoutMs, transactionTimeoutMs });
  }

  /**
   * Returns a Log. `intercept({ name, args, log }, proceed)`, also a field of that Log, stands round
   * every step and returns its result: it may wait, throw or call `log.crash()`, before or after
   * `proceed()`. The steps are the asynchronous methods of Log and Member but `close`, and:
   *
   *   deliver            one record reaches its partition; a plain Error becomes a DeliveryError
   *   commitOffsets      within `commit`; in a transaction the offsets are then pending
   *   commitTransaction  within `commit`, last
   *   fetch              a partition reader gets its next batch
   *   rebalance, lost, fenced   the member learns of it, and calls its listener
   */
  connect({ applicationId, intercept = (_step, proceed) => proceed() }) {
    return new MemoryLog(this, applicationId, intercept);
  }

  createTopic({ name, partitions = 1, config: given }) {
    if (this.topics.has(name)) return;
    const config = { ...DEFAULT_CONFIG, ...given };
    this.topics.set(name, {
      id: `topic-${++this.#topicsCreated}`,
      config,
      partitions: Array.from({ length: partitions }, (_, at) => new Partition(name, at, config)),
    });
  }

  /** Also forgets the offsets committed for it. Its open readers fail. */
  deleteTopic(name) {
    const { partitions } = this.topics.get(name);
    this.topics.delete(name);
    for (const { offsets } of this.#groups.values()) {
      for (const [key, { topic }] of offsets) if (topic === name) offsets.delete(key);
    }
    for (const partition of partitions) partition.changed();
  }

  /** Keeps the last record of each key, below any open transaction. */
  compact(topic, { dropTombstones = false } = {}) {
    for (const partition of this.topics.get(topic).partitions) partition.compact(dropTombstones);
  }

  /** What a read-committed consumer would see, partition after partition. */
  records(topic) {
    return this.topics.get(topic).partitions.flatMap((partition) => partition.visible());
  }

  partition({ topic, partition }) {
    const found = this.topics.get(topic)?.partitions[partition];
    if (!found) throw new StreambedError('MISSING_TOPIC', `There is no ${topic}/${partition}`);
    return found;
  }

  group(applicationId) {
    if (!this.#groups.has(applicationId)) this.#groups.set(applicationId, new Group(this));
    return this.#groups.get(applicationId);
  }

  groupsWithOffsets() {
    return [...this.#groups].flatMap(([id, { offsets }]) => (offsets.size > 0 ? id : []));
  }

  /** Sets a broker's timer, which holds no process open, and returns what cancels it. */
  after(delayMs, action) {
    if (delayMs === Infinity) return () => undefined;
    return this.clock.setTimer(delayMs, action, { keepsAlive: false });
  }

  choose(count) {
    return Math.floor(this.random() * count);
  }
}

module.exports = { MemoryCluster };
