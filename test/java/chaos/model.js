// What was put in, and whether what comes out keeps the guarantee.
'use strict';
const { isDeepStrictEqual } = require('node:util');
const { Results } = require('./results');
const { bucketOf } = require('./topology');

const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const show = (value) => JSON.stringify(value) ?? 'nothing';

class Model {
  inputs = 0;
  repeats = 0;
  /** By store and key: the number of the last event of each series. */
  #sent = { accounts: new Map(), totals: new Map() };
  #tables = { rows: new Map(), owners: new Map() };
  /** By topic and series: how far the output has come. */
  #seen = { effects: new Map(), totals: new Map() };

  constructor(exactlyOnce, payments, fail) {
    Object.assign(this, { exactlyOnce, payments, fail, results: new Results(exactlyOnce, fail) });
  }

  nextEvent(account, side) {
    const series = `${account} ${side}`;
    const number = (this.#sent.accounts.get(account)?.[series] ?? 0) + 1;
    for (const [store, key] of Object.entries({ accounts: account, totals: bucketOf(account) }))
      this.#sent[store].set(key, { ...this.#sent[store].get(key), [series]: number });
    this.inputs++;
    return { series, number };
  }

  setRow(table, key, row) {
    if (row === null) this.#tables[table].delete(key);
    else this.#tables[table].set(key, row);
    this.inputs++;
  }

  /** Judges a committed output record. */
  see(topic, key, tally) {
    const { series, number } = tally.event;
    const seen = this.#seen[topic];
    const before = seen.get(series) ?? 0;
    const wrong = (problem) => this.fail(`${problem}: ${topic} has ${key} = ${show(tally)}`);
    if ((tally.reached[series] ?? 0) < number) wrong('a store missed an input');
    if (this.exactlyOnce && !this.#addsUp(tally)) wrong('a store applied an input twice');
    if (this.exactlyOnce && number <= before) wrong('an effect was committed twice');
    if (topic === 'effects' && number > before + 1) wrong(`effect ${before + 1} is missing`);
    if (topic === 'effects' && number <= before) this.repeats++;
    // A cached store's record stands for all the events before it.
    const shown = topic === 'effects' ? { [series]: number } : tally.reached;
    for (const [each, reached] of Object.entries(shown))
      seen.set(each, Math.max(seen.get(each) ?? 0, reached));
  }

  /** Gives a check that throws until the outputs show every event that was sent before this call. */
  outputCheck(kindsOfReceipt) {
    const sent = [...this.#sent.accounts.values()].flatMap(Object.entries);
    const checkResults = this.results.check();
    const lacking = this.payments.lacking(kindsOfReceipt);
    return () => {
      checkResults();
      if (lacking()) throw new Error(`receipts lacks ${lacking()}`);
      for (const [topic, seen] of Object.entries(this.#seen)) {
        const [series, number] = sent.find(([each, last]) => (seen.get(each) ?? 0) < last) ?? [];
        if (series) throw new Error(`${topic} is at ${seen.get(series)} of ${number} in ${series}`);
      }
    };
  }

  /** Throws unless the instances together hold each row once, with the right value. */
  checkStores(instances) {
    const { rows, owners } = this.#tables;
    const owned = [...rows]
      .filter(([, { owner }]) => owners.has(owner))
      .map(([key, row]) => [key, [row, owners.get(row.owner)]]);
    const expected = { ...this.#sent, rows, copies: rows, owned: new Map(owned) };
    for (const [store, wanted] of Object.entries(expected)) {
      const entries = instances.flatMap((stores) => stores[store]);
      const found = new Map(entries);
      if (found.size < entries.length) throw new Error(`a key of ${store} has two owners`);
      for (const key of new Set([...wanted.keys(), ...found.keys()])) {
        const [value, right] = [found.get(key), wanted.get(key)];
        const isRight =
          store in this.#sent
            ? isDeepStrictEqual(value?.reached, right) && this.#addsUp(value)
            : isDeepStrictEqual(value, right);
        if (!isRight) throw new Error(`${store} has ${key} = ${show(value)}, for ${show(right)}`);
      }
    }
  }

  #addsUp({ applied, reached }) {
    const events = sum(Object.values(reached));
    return this.exactlyOnce ? applied === events : applied >= events;
  }
}

module.exports = { Model };
