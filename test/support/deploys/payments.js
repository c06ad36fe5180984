// The input of the releases, and the judge of the receipts that they commit. Each account numbers
// its records from 1, so a receipt shows at once if one was lost, repeated or overtaken.
'use strict';
const { partitionForKey } = require('../../../dist/log/partitioner');
const { WINDOW_MS, branchOf } = require('./releases');

/** With their settings. */
const PAYMENT_TOPICS = {
  payments: {},
  fees: {},
  audits: {},
  holders: { 'cleanup.policy': 'compact' },
  receipts: {},
};
const ACCOUNTS = 12;
const TICK_MS = 1000;

class Payments {
  /** By kind of receipt and account: the number of the last record that was sent, or was seen. */
  #sent = new Map();
  #seen = new Map();
  /** By the key of a window's receipt: `{ count, endMs, isSeen }`. */
  #windows = new Map();
  /** The accounts of each partition. */
  #accounts;
  #nowMs;

  /** Records are `{ topic, partition, key, value, timestamp }`. `fail` is given each wrong result. */
  constructor({ partitions, startMs, exactlyOnce, random, fail }) {
    Object.assign(this, { exactlyOnce, random, fail });
    this.#nowMs = startMs;
    this.#accounts = Array.from({ length: partitions }, () => []);
    for (let account = 0; account < ACCOUNTS; account++) {
      const key = Buffer.from(String(account));
      this.#accounts[partitionForKey(key, 0, key.length, partitions)].push(String(account));
    }
  }

  /** The rows of the table, which are older than every payment. */
  holders() {
    return this.#accounts.flatMap((accounts, partition) =>
      accounts.map((key) => this.#record('holders', partition, key, `holder of ${key}`)),
    );
  }

  /** A second of event time: a payment in each partition, and sometimes a fee or an audit. */
  tick() {
    const { random } = this;
    this.#nowMs += TICK_MS;
    return this.#accounts.flatMap((accounts, partition) => {
      const key = random.pick(accounts);
      const kinds = ['payment', ...(random.int(4) === 0 ? [random.pick(['fee', 'audit'])] : [])];
      this.#countInWindow(key);
      return kinds.map((kind) => {
        const number = (this.#sent.get(`${kind} ${key}`) ?? 0) + 1;
        this.#sent.set(`${kind} ${key}`, number);
        if (kind === 'payment') this.#sent.set(`balance ${key}`, number);
        return this.#record(`${kind}s`, partition, key, { number });
      });
    });
  }

  /** Judges a committed receipt. */
  see(key, receipt) {
    const [kind] = key.split(' ');
    const problem =
      kind === 'window' ? this.#judgeWindow(key, receipt) : this.#judge(kind, key, receipt);
    if (problem) this.fail(`${problem}: receipts has ${key} = ${JSON.stringify(receipt)}`);
  }

  /** Gives a function that names a missing receipt for the input so far, if there is one. */
  lacking(kinds = ['payment', 'balance']) {
    const series = [...this.#sent].filter(([name]) => kinds.includes(name.split(' ')[0]));
    const windows = [...this.#windows].filter(
      ([, { endMs, isSeen }]) => !isSeen && endMs < this.#nowMs,
    );
    return () =>
      series.find(([name, number]) => (this.#seen.get(name) ?? 0) < number)?.join(' number ') ??
      windows.find(([, { isSeen }]) => !isSeen)?.[0];
  }

  #judge(kind, key, { number, first, reached, applied, holder }) {
    const before = this.#seen.get(key) ?? 0;
    this.#seen.set(key, Math.max(before, number));
    if (this.exactlyOnce && number <= before) return 'a receipt was committed twice';
    // The store of recent payments comes and goes with the releases, and starts empty each time.
    if (kind !== 'recent' && number > before + 1) return `receipt ${before + 1} is missing`;
    if (holder === null) return 'a join missed its row';
    if (kind === 'balance' && first !== 1) return 'a store lost its rows';
    if (reached < number) return 'a store missed a payment';
    if (this.exactlyOnce && applied > number - first + 1) return 'a store applied a payment twice';
    return undefined;
  }

  #judgeWindow(key, { count }) {
    const window = this.#windows.get(key);
    if (!window) return 'a window was invented';
    if (this.exactlyOnce && window.isSeen) return 'a window was committed twice';
    window.isSeen = true;
    const isRight = this.exactlyOnce ? count === window.count : count >= window.count;
    return isRight ? undefined : `a window should count ${window.count}`;
  }

  #countInWindow(account) {
    const startMs = this.#nowMs - (this.#nowMs % WINDOW_MS);
    const key = `window ${branchOf(account)} ${startMs}`;
    if (!this.#windows.has(key)) this.#windows.set(key, { count: 0, endMs: startMs + WINDOW_MS });
    this.#windows.get(key).count++;
  }

  #record(topic, partition, key, value) {
    return { topic, partition, key, value: JSON.stringify(value), timestamp: this.#nowMs };
  }
}

module.exports = { PAYMENT_TOPICS, Payments };
