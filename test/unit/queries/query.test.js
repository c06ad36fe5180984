'use strict';
const { Serdes } = require('streambed');
const { eventually, seededRandom } = require('../../support');
const support = require('./support');

const { Fleet, TOKEN, addressOf, collect, failure, fill, localPartitions } = support;
const { rowOn, settled, someRows, text } = support;
const fleet = new Fleet();
const restoreOf = ({ name, args }) => name === 'fetch' && args[0].topic === 'in';

describe('one instance', () => {
  test('needs no queries option', async () => {
    const [app] = await fleet.start({ queries: undefined });
    const rows = someRows(20);
    await fill([app], rows, { timestamp: 77 });
    const query = app.query('rows');
    expect(await query.get('k00003')).toBe('v3');
    expect(await query.getTimestamped('k00003')).toEqual({ value: 'v3', timestamp: 77 });
    expect(await query.get('k0000')).toBeUndefined();
    expect(await collect(query.all())).toEqual(rows);
    expect(app.metadataForKey('rows', 'k00003')).toMatchObject({
      active: { address: undefined, isLocal: true },
      standbys: [],
    });
  });

  test('a query waits for the start, and fails once the app is closed', async () => {
    const app = fleet.create();
    await expect(app.query('rows', { timeoutMs: 20 }).get('a')).rejects.toEqual(
      failure('STORE_NOT_READY', 'has not started'),
    );
    expect(() => app.metadataForStore('rows')).toThrow(failure('STORE_NOT_READY'));
    const early = app.query('rows').get('a');
    await app.start();
    expect(await early).toBeUndefined();
    await fill([app], someRows(3));
    const entries = app.query('rows').all();
    await entries.next();
    await app.close();
    await expect(entries.next()).rejects.toEqual(failure('CLOSED'));
    await expect(app.query('rows').get('a')).rejects.toEqual(failure('CLOSED'));
  });

  test('bad arguments are named', async () => {
    const [app] = await fleet.start({});
    const query = app.query('rows');
    expect(() => app.query('row')).toThrow(failure('UNKNOWN_STORE', '"rows"'));
    expect(() => app.query('rows', { timeout: 1 })).toThrow(failure('INVALID_OPTION', 'timeoutMs'));
    expect(() => app.query('rows', { signal: {} })).toThrow(failure('INVALID_OPTION', 'Abort'));
    expect(() => query.range({ from: 'a' })).toThrow(failure('INVALID_OPTION'));
    expect(() => app.metadataForKey('rows', null)).toThrow(failure('INVALID_ARGUMENT'));
    await expect(query.get(undefined)).rejects.toEqual(failure('INVALID_ARGUMENT'));
    await expect(query.get(5)).rejects.toEqual(failure('SERIALIZATION_FAILED'));
    for (const partition of [4, -1, 'all'])
      await expect(query.get('a', { partition })).rejects.toEqual(failure('INVALID_OPTION'));
  });
});

describe('several instances', () => {
  test('each finds every key, and they agree on who has it', async () => {
    const apps = await fleet.start({}, {}, {});
    const rows = someRows(24);
    await fill(apps, rows, { timestamp: 5 });
    await fill(apps, [[rows.pop()[0], null]]);
    for (const app of apps) {
      for (const [key, value] of rows) {
        expect(await app.query('rows').getTimestamped(key)).toEqual({ value, timestamp: 5 });
        const owner = apps.find((other) => other.store('rows').get(key) !== undefined);
        const { partition } = fleet.cluster.records('in').find((sent) => `${sent.key}` === key);
        const active = { address: addressOf(owner), isLocal: owner === app };
        await eventually(() =>
          expect(app.metadataForKey('rows', key)).toEqual({ partition, active, standbys: [] }),
        );
      }
      expect(await app.query('rows').get('k00023')).toBeUndefined();
    }
  });

  test('random ranges of binary keys match a sorted list', async () => {
    const binary = { key: Serdes.bytes, value: Serdes.int };
    const define = (builder) => builder.table('in', { ...binary, store: 'rows' });
    const small = { define, queries: { port: 0, maxReplyBytes: 1024 } };
    const apps = await fleet.start({ define }, small);
    const random = seededRandom(7);
    const someKey = (most) =>
      Buffer.from(Array.from({ length: random.int(most) }, () => random.pick([0, 1, 128, 255])));
    const model = new Map(
      Array.from({ length: 1500 }, (_, at) => [someKey(8).toString('hex'), at]),
    );
    const input = apps[0].input('in', binary);
    await Promise.all([...model].map(([key, value]) => input.send(Buffer.from(key, 'hex'), value)));
    await Promise.all(apps.map((app) => app.drain()));
    const holds = {
      gt: (key, bound) => key > bound,
      gte: (key, bound) => key >= bound,
      lt: (key, bound) => key < bound,
      lte: (key, bound) => key <= bound,
      prefix: (key, bound) => key.startsWith(bound),
    };
    for (let round = 0; round < 40; round++) {
      const names = Object.keys(holds).filter(() => random() < 0.3);
      const range = Object.fromEntries(names.map((name) => [name, someKey(4)]));
      const reverse = random() < 0.5;
      const expected = [...model]
        .filter(([key]) => names.every((name) => holds[name](key, range[name].toString('hex'))))
        .sort(([left], [right]) => (left < right === reverse ? 1 : -1));
      const query = random.pick(apps).query('rows');
      const found = await collect(query.range({ ...range, reverse }));
      expect(found.map(([key, value]) => [key.toString('hex'), value])).toEqual(expected);
    }
    expect(await apps[0].query('rows').get(Buffer.alloc(0))).toBe(model.get(''));
  });

  test('local partitions cost no request, and a range that is left early few', async () => {
    const [here] = await fleet.start({ queries: { port: 0, token: TOKEN } });
    const there = await fleet.mounted();
    await settled([here, there]);
    const rows = someRows(2000);
    await fill([here, there], rows);
    there.front = jest.fn((_request, _response, next) => next());
    const [key, value] = rowOn(there, rows);
    expect(await there.query('rows').get(key)).toBe(value);
    expect(there.front).not.toHaveBeenCalled();
    expect((await here.query('rows').all().next()).value).toEqual(rows[0]);
    expect(there.front).toHaveBeenCalledTimes(2);
  });

  test('without the option, another instance is out of reach and the error says why', async () => {
    const apps = await fleet.start({ queries: undefined }, { queries: undefined });
    await expect(collect(apps[0].query('rows', { timeoutMs: 50 }).all())).rejects.toEqual(
      failure('STORE_NOT_READY', 'store "rows"', 'option queries'),
    );
  });

  test('under exactly-once only committed state shows, and otherwise the latest', async () => {
    for (const guarantee of ['exactly-once', 'at-least-once']) {
      const processed = [];
      const define = (builder) =>
        builder
          .table(guarantee, { ...text, store: { name: 'rows', caching: false } })
          .toStream()
          .foreach((key) => processed.push(key));
      const topics = { [guarantee]: { partitions: 2 } };
      const options = { applicationId: guarantee, guarantee, define, topics };
      const apps = await fleet.start(options, options);
      const holds = apps.map((app) => app.hold(({ name }) => name === 'commit'));
      await apps[0].input(guarantee, text).send('a', 'new');
      await eventually(() => processed.length > 0);
      const answers = () => Promise.all(apps.map((app) => app.query('rows').get('a')));
      const uncommitted = guarantee === 'exactly-once' ? undefined : 'new';
      expect(await answers()).toEqual([uncommitted, uncommitted]);
      for (const hold of holds) hold.release();
      await eventually(async () => expect(await answers()).toEqual(['new', 'new']));
    }
  });
});

describe('where a key is', () => {
  test("a producer's own choice of partition is found, and can be named", async () => {
    const apps = await fleet.start({}, {});
    const partition = (apps[0].metadataForKey('rows', 'odd').partition + 1) % 4;
    await fill(apps, [['odd', 'here']], { partition });
    for (const query of apps.map((app) => app.query('rows'))) {
      expect(await query.get('odd')).toBe('here');
      expect(await query.get('odd', { partition: (partition + 1) % 4 })).toBeUndefined();
      expect(await query.get('odd', { partition })).toBe('here');
      expect(await query.get('odd', { partition: 'any' })).toBe('here');
      expect(await query.get('none', { partition: 'any' })).toBeUndefined();
    }
  });

  test.each([
    [
      "the topology's own partitioner",
      (builder) =>
        builder
          .stream('in', text)
          .repartition({ partitioner: () => 3 })
          .toTable({ store: 'rows' }),
    ],
    [
      'a wider topic in the same sub-topology',
      (builder) => {
        const changes = builder.table('in', { ...text, store: 'rows' }).toStream();
        changes.merge(builder.stream('wide', text)).foreach(() => undefined);
      },
    ],
  ])('%s misleads no lookup', async (_name, define) => {
    const topics = { in: { partitions: 4 }, wide: { partitions: 7 } };
    const [app] = await fleet.start({ define, topics });
    const rows = someRows(12);
    await fill([app], rows);
    for (const [key, value] of rows) expect(await app.query('rows').get(key)).toBe(value);
  });
});

describe('moves and restores', () => {
  async function halfRestored(rows, { beforeMove = false } = {}) {
    const [old, leaver] = await fleet.start({}, {});
    await fill([old, leaver], rows);
    const young = fleet.create();
    const restore = young.hold(restoreOf);
    await young.start();
    const moveCold = async () => {
      await leaver.close();
      await eventually(() => localPartitions(young).length === 2);
    };
    if (!beforeMove) await moveCold();
    return { old, young, restore, moveCold };
  }

  test('a restoring partition gives a retriable error, and then the row', async () => {
    const rows = someRows(40);
    const { old, young, restore } = await halfRestored(rows);
    const [key, value] = rowOn(young, rows);
    for (const app of [old, young]) {
      const query = app.query('rows', { timeoutMs: 100 });
      const notReady = failure('STORE_NOT_READY', 'store "rows"', '100 ms');
      await expect(query.get(key)).rejects.toEqual(notReady);
      await expect(query.get('none', { partition: 'any' })).rejects.toEqual(notReady);
      await expect(query.all().next()).rejects.toEqual(notReady);
      const kept = rowOn(old, rows);
      expect(await app.query('rows').get(kept[0], { partition: 'any' })).toBe(kept[1]);
    }
    const waiting = [old, young].map((app) => app.query('rows').get(key));
    restore.release();
    expect(await Promise.all(waiting)).toEqual([value, value]);
  });

  test('a signal or a close ends the wait', async () => {
    const rows = someRows(40);
    const { old, young } = await halfRestored(rows);
    const [key] = rowOn(young, rows);
    const controller = new AbortController();
    const query = old.query('rows', { signal: controller.signal, timeoutMs: 600_000 });
    const reason = new Error('enough');
    setTimeout(() => controller.abort(reason), 30);
    await expect(query.get(key)).rejects.toBe(reason);
    await expect(query.all().next()).rejects.toBe(reason);
    const waiting = old.query('rows', { timeoutMs: 600_000 }).get(key);
    await Promise.all([expect(waiting).rejects.toEqual(failure('CLOSED')), old.close()]);
  });

  test.each([false, true])(
    'a range (reverse: %s) outlives moves between pages',
    async (reverse) => {
      const rows = someRows(800);
      const smallPages = { queries: { port: 0, maxReplyBytes: 1024 } };
      const [asker, leaver] = await fleet.start(smallPages, smallPages);
      await fill([asker, leaver], rows);
      const found = [];
      for await (const entry of asker.query('rows').range({ reverse })) {
        found.push(entry);
        if (found.length === 10) await leaver.close();
        if (found.length === 100) await fleet.create(smallPages).start();
      }
      expect(found).toEqual(reverse ? rows.toReversed() : rows);
    },
  );

  test('a range whose next page is out of reach fails, and does not end', async () => {
    const { old, moveCold } = await halfRestored(someRows(1000), { beforeMove: true });
    const entries = old.query('rows', { timeoutMs: 100 }).all();
    await entries.next();
    await moveCold();
    await expect(collect(entries)).rejects.toEqual(failure('STORE_NOT_READY'));
  });

  test('an instance that is still thought to own a task does not answer for it', async () => {
    const rows = someRows(40);
    const [giver] = await fleet.start({});
    await fill([giver], rows);
    const [asker, taker] = [fleet.create(), fleet.create()];
    const warmUps = [asker, taker].map((app) => app.hold(restoreOf));
    for (const app of [asker, taker]) await app.start();
    const news = asker.hold(({ name, args }) => name === 'fetch' && args[0].topic !== 'in');
    warmUps[1].release();
    const [partition] = await eventually(
      () => localPartitions(taker).length > 0 && localPartitions(taker),
    );
    const [key, value] = rows.find(
      ([k]) => asker.metadataForKey('rows', k).partition === partition,
    );
    await eventually(() =>
      expect(asker.query('rows', { timeoutMs: 200 }).get(key)).rejects.toEqual(
        failure('STORE_NOT_READY', addressOf(giver), 'does not run'),
      ),
    );
    news.release();
    expect(await asker.query('rows').get(key)).toBe(value);
  });

  test('an owner that hangs is given up for the next one', async () => {
    const [asker] = await fleet.start({ queries: { port: 0, token: TOKEN } });
    const owner = await fleet.mounted();
    await settled([asker, owner]);
    const rows = someRows(20);
    await fill([asker, owner], rows);
    const [key, value] = rowOn(owner, rows);
    owner.front = jest.fn(() => void owner.close());
    expect(await asker.query('rows').get(key)).toBe(value);
    expect(owner.front).toHaveBeenCalled();
  });

  test('many lookups at once share a few connections', async () => {
    const limited = { queries: { port: 0, maxConnections: 8 } };
    const apps = await fleet.start(limited, limited);
    const rows = someRows(400);
    await fill(apps, rows);
    const query = apps[0].query('rows', { timeoutMs: 60_000 });
    expect(await Promise.all(rows.map(async ([key]) => [key, await query.get(key)]))).toEqual(rows);
  });

  test('no answer is wrong while instances come and go', async () => {
    const rows = someRows(600);
    const [asker] = await fleet.start({ guarantee: 'exactly-once' });
    await fill([asker], rows);
    const random = seededRandom(3);
    let churning = true;
    const churn = async () => {
      const others = [];
      for (let step = 0; step < 12; step++) {
        if (others.length > random.int(3)) await others.shift().close();
        else await others[others.push(fleet.create({ guarantee: 'exactly-once' })) - 1].start();
      }
      churning = false;
    };
    const ask = async () => {
      while (churning) {
        const [key, value] = random.pick(rows);
        expect(await asker.query('rows').get(key)).toBe(value);
        expect(await collect(asker.query('rows').all())).toEqual(rows);
      }
    };
    await Promise.all([churn(), ask()]);
  });
});

test('a release that waits its turn reads a renamed store, and no rows of one that starts afresh', async () => {
  const release =
    (...names) =>
    (builder) => {
      const grouped = builder.stream('in', text).groupByKey();
      for (const store of names) grouped.reduce((_old, value) => value, { store });
    };
  const old = await fleet.start(...Array(2).fill({ define: release('rows', 'other') }));
  const rows = someRows(20);
  await fill(old, rows);
  const stateChanges = { renamed: { rows: 'latest' }, afresh: ['other'] };
  const next = fleet.create({ define: release('latest', 'other'), stateChanges });
  await next.start();
  expect(await collect(next.query('latest').all())).toEqual(rows);
  await expect(next.query('other', { timeoutMs: 100 }).get(rows[0][0])).rejects.toEqual(
    failure('STORE_NOT_READY'),
  );
});
