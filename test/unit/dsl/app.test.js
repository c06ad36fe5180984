// The test driver commits after each record. Here many changes to a row meet in one cache flush.
'use strict';
const { KafkaStreams, Serdes, StreamsBuilder } = require('streambed');
const { seededRandom, temporaryDirectory } = require('../../support');

const amounts = { key: Serdes.string, value: Serdes.long };
const GROUPS = ['0', '1', '2', '3', '4'];
const groupOf = (amount) => GROUPS[amount % GROUPS.length];

test.each([true, false])(
  'a regrouped table equals a model across partitions and restarts, caching %p',
  async (caching) => {
    const builder = new StreamsBuilder();
    const totals = builder
      .table('accounts', { ...amounts, store: { name: 'accounts', caching } })
      .filter((_account, amount) => amount >= 10)
      .groupBy((_account, amount) => [groupOf(amount), amount], amounts)
      .reduce(
        (total, amount) => total + amount,
        (total, amount) => total - amount,
        { store: { name: 'totals', caching } },
      );
    const options = {
      applicationId: 'sums',
      logger: { info: jest.fn(), warn: jest.fn() },
      stateDir: temporaryDirectory(),
      topics: { accounts: { partitions: 3 } },
    };
    const random = seededRandom(7);
    const model = new Map();

    for (let life = 0; life < 2; life++) {
      const app = new KafkaStreams(builder.build(), options);
      await app.start();
      try {
        const input = app.input('accounts', amounts);
        const sends = Array.from({ length: 500 }, () => {
          const account = `a${random.int(60)}`;
          model.set(account, random() < 0.2 ? null : random.int(100));
          return input.send(account, model.get(account));
        });
        await Promise.all(sends);
        await app.drain();
        const kept = [...model.values()].filter((amount) => amount >= 10);
        expect(GROUPS.map((group) => app.store(totals).get(group))).toEqual(
          GROUPS.map((group) =>
            kept.filter((amount) => groupOf(amount) === group).reduce((a, b) => a + b, 0),
          ),
        );
      } finally {
        await app.close();
      }
    }
  },
);
