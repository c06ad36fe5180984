// Writes the input and reads the output with plain node-rdkafka, so that the app is not its own judge.
'use strict';
const { promisify } = require('node:util');
const { KafkaConsumer, Producer } = require('node-rdkafka');
const { OUTPUTS, PARTITIONS, SIDES } = require('./topology');

const TICK_MS = 20;
const EVENTS_PER_TICK = 5;
const ACCOUNTS = 120;
const TIMEOUT_MS = 120_000;

const call = (client, method, ...args) => promisify(client[method]).apply(client, args);

const OUTPUT_PARTITIONS = OUTPUTS.flatMap((topic) =>
  Array.from({ length: PARTITIONS }, (_, partition) => ({ topic, partition, offset: 0 })),
);

class Traffic {
  #feeding;
  #reading;
  #closed = false;
  #ticks = 0;
  #endsSeen = 0;

  constructor(address, model, random, run) {
    Object.assign(this, { model, random, run });
    const settings = { 'bootstrap.servers': address, 'reconnect.backoff.max.ms': 500 };
    this.producer = new Producer(
      { ...settings, 'enable.idempotence': true, dr_cb: true },
      { 'message.timeout.ms': 0, partitioner: 'murmur2' },
    );
    this.producer.on('delivery-report', (error) => {
      if (error) run.fail(`an input was not written: ${error.message}`);
    });
    this.consumer = new KafkaConsumer(
      {
        ...settings,
        'group.id': 'judge',
        'enable.auto.commit': false,
        'isolation.level': 'read_committed',
        'fetch.wait.max.ms': 100,
      },
      { 'auto.offset.reset': 'error' },
    );
  }

  /** The topics must exist. */
  async start() {
    await call(this.producer, 'connect', { timeout: TIMEOUT_MS });
    await call(this.consumer, 'connect', { timeout: TIMEOUT_MS });
    this.producer.setPollInterval(100);
    this.consumer.setDefaultConsumeTimeout(10);
    this.consumer.assign(OUTPUT_PARTITIONS);
    this.#reading = this.#read().catch((error) => this.run.fail(`the reader: ${error.message}`));
    this.#feeding = setInterval(() => this.#feed(), TICK_MS);
  }

  stopInput() {
    clearInterval(this.#feeding);
  }

  /** Puts a mark behind all output so far. */
  markEnds() {
    for (const { topic, partition } of OUTPUT_PARTITIONS)
      this.producer.produce(topic, partition, null, 'end');
  }

  get hasReadToEnds() {
    return this.#endsSeen === OUTPUT_PARTITIONS.length;
  }

  async close() {
    this.stopInput();
    this.#closed = true;
    await this.#reading;
    for (const client of [this.producer, this.consumer]) await call(client, 'disconnect');
  }

  #feed() {
    const { model, random } = this;
    const send = (topic, key, value) =>
      this.producer.produce(topic, null, value && Buffer.from(JSON.stringify(value)), key);
    for (let count = 0; count < EVENTS_PER_TICK; count++) {
      // Skewed, so that some accounts are always cached and others lie in old files.
      const account = String(Math.floor(ACCOUNTS * random() ** 3));
      const side = random.pick(SIDES);
      send(side, account, model.nextEvent(account, side));
    }
    // The keys keep spreading, so that later writes seldom hide a row that went wrong.
    const key = `row-${random.int(++this.#ticks)}`;
    const row = random.int(4) === 0 ? null : { tick: this.#ticks };
    model.setRow(key, row);
    send('rows', key, row);
  }

  async #read() {
    while (!this.#closed) {
      for (const { topic, key, value } of await call(this.consumer, 'consume', 5000)) {
        if (value === null) this.#endsSeen++;
        else this.model.see(topic, String(key), JSON.parse(value));
      }
    }
  }
}

module.exports = { Traffic };
