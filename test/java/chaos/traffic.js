// Writes the input and reads the output with plain node-rdkafka, so that the app is not its own judge.
'use strict';
const { promisify } = require('node:util');
const { KafkaConsumer, Producer } = require('node-rdkafka');
const { CLOSING, SECOND } = require('./results');
const { OUTPUTS, PARTITIONS, SIDES } = require('./topology');

/** Three brokers leave the instances so little of two cores that faster input would pile up. */
const TICK_MS = { onOneBroker: 20, onCluster: 60 };
/** Each write wakes the fetches of every instance, and requests cost far more than their records. */
const LINGER_MS = 150;
const EVENTS_PER_TICK = 5;
const TICKS_PER_PAYMENT = 4;
const ACCOUNTS = 120;
/** The time of `timed` runs fast. It starts at a full minute, in a past that no retention takes. */
const START_MS = Math.floor(Date.now() / 60_000 - 20 * 60) * 60_000;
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
  #positions = new Map(OUTPUT_PARTITIONS.map((at) => [`${at.topic} ${at.partition}`, at]));
  #readerIsStale = false;

  constructor(address, model, random, run) {
    Object.assign(this, { model, random, run });
    this.settings = { 'bootstrap.servers': address, 'reconnect.backoff.max.ms': 500 };
    this.producer = new Producer(
      // With more requests in flight, a change of leader can write an input twice.
      {
        ...this.settings,
        'linger.ms': LINGER_MS,
        'enable.idempotence': true,
        'max.in.flight': 1,
        dr_cb: true,
      },
      { 'message.timeout.ms': 0, partitioner: 'murmur2' },
    );
    this.producer.on('delivery-report', (error) => {
      if (error) run.fail(`an input was not written: ${error.message}`);
    });
  }

  /** The topics must exist. */
  async start() {
    await call(this.producer, 'connect', { timeout: TIMEOUT_MS });
    this.producer.setPollInterval(100);
    this.#sendAll(this.model.payments.holders());
    await this.#openReader();
    this.#reading = this.#read().catch((error) => this.run.fail(`the reader: ${error.message}`));
    const tickMs = this.run.settings.isCluster ? TICK_MS.onCluster : TICK_MS.onOneBroker;
    this.#feeding = setInterval(() => this.#feed(), tickMs);
  }

  /** Call it after a broker's restart, when librdkafka may have stopped fetching a partition. */
  renewReader() {
    this.#readerIsStale = true;
  }

  endInput() {
    clearInterval(this.#feeding);
    const second = Math.floor(this.#ticks / PARTITIONS) + 60;
    for (let lane = 0; lane < PARTITIONS; lane++) this.#sendTimed(lane, CLOSING, 0, second);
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
    clearInterval(this.#feeding);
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
    const [lane, number] = [this.#ticks % PARTITIONS, Math.floor(this.#ticks / PARTITIONS)];
    model.results.expect(`lane-${lane}`, number);
    this.#sendTimed(lane, `lane-${lane}`, number, number);

    const tick = ++this.#ticks;
    if (tick % TICKS_PER_PAYMENT === 0) this.#sendAll(model.payments.tick());
    const change = (table, key, fields) => {
      const row = random.int(4) === 0 ? null : { tick, ...fields };
      model.setRow(table, key, row);
      send(table, key, row);
    };
    // The keys keep spreading, so that later writes seldom hide a row that went wrong.
    const anOwner = () => `owner-${random.int(10 + tick / 50)}`;
    change('rows', `row-${random.int(tick)}`, { owner: tick % 4 === 0 ? anOwner() : null });
    if (tick % 10 === 0) change('owners', anOwner());
  }

  #sendAll(records) {
    for (const { topic, partition, key, value, timestamp } of records)
      this.producer.produce(topic, partition, Buffer.from(value), key, timestamp);
  }

  #sendTimed(lane, key, number, second) {
    const value = Buffer.from(String(number));
    this.producer.produce('timed', lane, value, key, START_MS + second * SECOND);
  }

  async #openReader() {
    this.consumer = new KafkaConsumer(
      {
        ...this.settings,
        'group.id': 'judge',
        'enable.auto.commit': false,
        'isolation.level': 'read_committed',
        'fetch.wait.max.ms': 100,
      },
      { 'auto.offset.reset': 'error' },
    );
    await call(this.consumer, 'connect', { timeout: TIMEOUT_MS });
    this.consumer.setDefaultConsumeTimeout(10);
    this.consumer.assign([...this.#positions.values()]);
  }

  async #read() {
    while (!this.#closed) {
      if (this.#readerIsStale) {
        this.#readerIsStale = false;
        await call(this.consumer, 'disconnect');
        await this.#openReader();
      }
      const records = await call(this.consumer, 'consume', 5000);
      for (const { topic, partition, offset, key, value } of records) {
        this.#positions.set(`${topic} ${partition}`, { topic, partition, offset: offset + 1 });
        if (value === null) this.#endsSeen++;
        else if (topic === 'results') this.model.results.see(String(key), JSON.parse(value));
        else if (topic === 'receipts') this.model.payments.see(String(key), JSON.parse(value));
        else this.model.see(topic, String(key), JSON.parse(value));
      }
    }
  }
}

module.exports = { START_MS, Traffic };
