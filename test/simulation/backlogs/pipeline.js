// A random chain of stages, its input, and what the stages' models say must come out.
const { StreamsBuilder } = require('streambed');
const { partitionForKey } = require('../../../dist/log/partitioner');
const { CLOSING, STAGES, TICK_MS, numbers } = require('./stages');

const START_MS = 1_680_000_000_000;
const RECORDS = 120;
const KEYS = ['k0', 'k1', 'k2', 'k3', 'k4'];
/** No window or join of any stage reaches this far. */
const CLOSING_STEP_MS = 100 * TICK_MS;
const BY_TIME = Object.keys(STAGES).filter((kind) => /window|join/.test(kind));

const named = ({ key, value, timestamp }) => `${timestamp - START_MS} ${key}=${value}`;
const comparable = (records) =>
  records
    .filter(({ key }) => !key.startsWith(CLOSING))
    .map(named)
    .sort();

class Pipeline {
  /** `{ topic, partition, key, value, timestamp }`, in the order of their timestamps. */
  records = [];

  constructor(random) {
    this.partitions = 2 + random.int(3);
    const kinds = Array.from({ length: 1 + random.int(3) }, () => random.pick(Object.keys(STAGES)));
    this.stages = [...kinds, random.pick(BY_TIME)].map((kind, index) => ({
      kind,
      ...STAGES[kind](random, `s${index}`),
    }));
    this.sources = ['in', ...this.stages.flatMap(({ source }) => source ?? [])];
    this.topics = [...this.sources, ...this.stages.flatMap(({ topic }) => topic ?? []), 'out'];
    this.#drawInput(random);
  }

  build(clock) {
    const builder = new StreamsBuilder();
    this.stages
      .reduce((stream, { build }) => build(stream, builder, clock), builder.stream('in', numbers))
      .to('out', numbers);
    return builder.build();
  }

  get expected() {
    const input = Object.fromEntries(
      this.sources.map((name) => [name, this.records.filter(({ topic }) => topic === name)]),
    );
    return comparable(this.stages.reduce((records, { model }) => model(records, input), input.in));
  }

  describe() {
    const stages = this.stages.map(({ kind, facts }) => `${kind} ${JSON.stringify(facts ?? {})}`);
    return [`${this.partitions} partitions`, ...stages].join('\n');
  }

  #drawInput(random) {
    const tables = this.stages.filter(({ isTable }) => isTable).map(({ source }) => source);
    let clock = START_MS;
    for (let count = 0; count < RECORDS; count++) {
      // Equal timestamps, and ones on a window's edge, are common. A table's row has a time of its own.
      clock += random.int(30) === 0 ? 20 * TICK_MS : random.pick([0, TICK_MS / 2, TICK_MS]);
      const topic = random() < 0.3 ? 'in' : random.pick(this.sources);
      if (tables.includes(topic)) clock += TICK_MS / 2;
      const timestamp = tables.includes(topic) ? clock - 1 : clock;
      this.#add(topic, random.pick(KEYS), random.int(100), timestamp);
    }
    // Each stage holds one round of these back, and passes the earlier ones on.
    for (let round = 0; round <= this.stages.length; round++) {
      clock += CLOSING_STEP_MS;
      for (const topic of this.sources)
        for (const key of this.#closingKeys()) this.#add(topic, key, 0, clock);
    }
  }

  /** One for each partition. */
  #closingKeys() {
    const keys = Array.from({ length: 40 }, (_, index) => `${CLOSING}${index}`);
    return [...new Map(keys.map((key) => [this.#partitionOf(key), key])).values()];
  }

  #partitionOf(key) {
    return partitionForKey(Buffer.from(key), 0, key.length, this.partitions);
  }

  #add(topic, key, value, timestamp) {
    this.records.push({ topic, partition: this.#partitionOf(key), key, value, timestamp });
  }
}

module.exports = { Pipeline, comparable };
