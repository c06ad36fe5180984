// Drives our test driver as HandDriver.java drives Java's, and commits only when asked.
//
// A flush sends many records through several repartition topics at once, and neither engine
// promises their order. So both sides hold them here, and return them one at a time: always the
// first record of the first topic, by name, that has any.
'use strict';
const { Serdes } = require('streambed');

const bytes = { key: Serdes.bytes, value: Serdes.bytes };

class HandDriver {
  #driver;
  #commit;
  #routes;

  /** `onWritten(topic, record)` is given what is taken from the `repartitionTopics`. */
  constructor(driver, repartitionTopics, onWritten) {
    this.#driver = driver;
    this.#commit = driver.driveByHand();
    this.#routes = repartitionTopics.toSorted().map((topic) => ({
      input: driver.input(topic, bytes),
      output: driver.output(topic, bytes),
      inFlight: [],
      note: (record) => onWritten(topic, record),
    }));
  }

  pipe(topic, { key, value, timestamp, headers }) {
    this.#driver.input(topic, bytes).pipe(key, value, timestamp, headers);
    this.#deliver();
  }

  advanceWallClock(ms) {
    this.#driver.advanceWallClock(ms);
    this.#deliver();
  }

  /** Commits again for as long as a flush sends records through a repartition topic. */
  commit() {
    do this.#commit();
    while (this.#deliver() > 0);
  }

  /** Returns how many records it delivered. */
  #deliver() {
    for (let count = 0; ; count++) {
      for (const { output, inFlight, note } of this.#routes) {
        for (const record of output.read()) {
          note(record);
          inFlight.push(record);
        }
      }
      const route = this.#routes.find(({ inFlight }) => inFlight.length > 0);
      if (!route) return count;
      const { key, value, timestamp, headers } = route.inFlight.shift();
      route.input.pipe(key, value, timestamp, headers);
    }
  }
}

module.exports = { HandDriver };
