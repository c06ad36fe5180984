// A Java app stops, ours goes on under its id from its changelogs and offsets, and hands back.
'use strict';
const { spawn } = require('node:child_process');
const { EventEmitter, once } = require('node:events');
const readline = require('node:readline');
const { Serdes, StreamsBuilder, Windows } = require('streambed');
const { partitionForKey } = require('../../dist/log/partitioner');
const { javaArguments } = require('../../scripts/lib/java');
const { GUARANTEES, testOnKafka } = require('../support/rig');
const { brokers, seededRandom, temporaryDirectory } = require('../support');

const MINUTE = 60_000;
const PARTITIONS = 2;
const OUTPUTS = ['counts', 'windows', 'sessions', 'joined', 'sums'];
const INPUTS = ['orders', 'payments', 'stock'];
const amounts = { key: Serdes.string, value: Serdes.long };

/** As in java-interop/Takeover.java. */
function topologyOf(id, see) {
  const builder = new StreamsBuilder();
  const orders = builder.stream(`${id}-orders`, amounts).peek(see);
  const payments = builder.stream(`${id}-payments`, amounts).peek(see);
  const add = (_key, left, right) => left + right;
  const graceMs = MINUTE;
  orders
    .selectKey((_key, amount) => `size-${amount % 7}`)
    .repartition(amounts)
    .peek(see)
    .groupByKey()
    .count()
    .toStream()
    .to(`${id}-counts`);
  orders
    .groupByKey()
    .windowedBy(Windows.hopping({ sizeMs: 2 * MINUTE, advanceMs: MINUTE, graceMs }))
    .aggregate(() => 0, add, amounts)
    .toStream()
    .to(`${id}-windows`);
  orders
    .groupByKey()
    .windowedBy(Windows.session({ gapMs: 30_000, graceMs }))
    .aggregate(() => 0, add, add, amounts)
    .toStream()
    .to(`${id}-sessions`);
  orders
    .leftJoin(payments, (order, payment) => `${order}+${payment}`, {
      window: { beforeMs: 20_000, afterMs: 20_000, graceMs },
    })
    .to(`${id}-joined`, { value: Serdes.string });
  builder
    .table(`${id}-stock`, { ...amounts, store: { name: 'stock', caching: false } })
    .groupBy((_key, amount) => ['all', amount], { ...amounts, name: 'all' })
    .aggregate(
      () => 0,
      (_key, amount, sum) => (see(), sum + amount),
      (_key, amount, sum) => sum - amount,
      { value: Serdes.long, store: 'sums' },
    )
    .toStream()
    .to(`${id}-sums`);
  return builder.build();
}

/** Three turns of ten minutes, out of order within the grace. The last ends every window. */
function drawTurns() {
  const random = seededRandom(5);
  const start = Math.floor(Date.now() / 3_600_000 - 2) * 3_600_000 + 25_000;
  let amount = 0;
  const record = (key, timestamp) => ({
    key,
    timestamp,
    value: Serdes.long.serialize(++amount),
    partition: partitionForKey(Buffer.from(key), 0, key.length, PARTITIONS),
  });
  const keys = Array.from({ length: 12 }, (_, index) => `k${index}`);
  const draw = (turn) =>
    Array.from({ length: 300 }, (_, index) =>
      record(random.pick(keys), start + (turn * 300 + index) * 2000 - random.int(15_000)),
    );
  const turns = [0, 1, 2].map((turn) => ({ orders: draw(turn), payments: draw(turn) }));
  turns[2].payments.push(...keys.map((key) => record(key, start + 45 * MINUTE)));
  // Each turn deletes one row, and then replaces half of the others.
  for (const [index, turn] of turns.entries()) {
    const written = keys.filter((_, at) => index === 0 || (at > 2 && at % 2 === index % 2));
    turn.stock = [
      { ...record(keys[index], start + index), value: null },
      ...written.map((key) => record(key, start + index)),
    ];
  }
  return turns;
}

/** An order is seen before and after its repartition, and a delete of stock is not seen. */
const sightingsOf = ({ orders, payments, stock }) =>
  2 * orders.length + payments.length + stock.length - 1;

let jvm;
const answers = new EventEmitter();

async function runJavaApp(id, ...words) {
  jvm ??= javaArguments('test/broker/java-interop', 'Takeover').then((args) => {
    const child = spawn('java', [...args, brokers().join()], {
      stdio: ['pipe', 'pipe', 'inherit'],
    });
    readline.createInterface(child.stdout).on('line', (line) => answers.emit(...line.split(' ')));
    child.on('exit', (status) => status && answers.emit('error', new Error('Java failed')));
    return child;
  });
  (await jvm).stdin.write(`${[id, ...words].join('\t')}\n`);
  return Number(await once(answers, id));
}

afterAll(async () => (await jvm)?.kill('SIGKILL'));

/** Each table's live rows, and every result of the join. */
async function resultsOf(rig, prefix) {
  const results = {};
  for (const name of OUTPUTS) {
    const parts = await Promise.all([0, 1].map((at) => rig.read(prefix + name, at)));
    const show = ({ key, value, timestamp, partition }) =>
      `${partition} ${key.toString('hex')} ${value.toString('hex')} ${timestamp}`;
    const records = parts.flatMap((part, partition) => part.map((one) => ({ ...one, partition })));
    const latest = new Map(records.map((one) => [one.key.toString('hex'), one]));
    const kept = name === 'joined' ? records : [...latest.values()].filter(({ value }) => value);
    results[name] = kept.map(show).sort();
  }
  return results;
}

for (const guarantee of GUARANTEES) {
  testOnKafka(`${guarantee}: Java, Streambed and Java in turn equal Java alone`, async (rig) => {
    const names = [...INPUTS, ...OUTPUTS, ...OUTPUTS.map((name) => `alone-${name}`)];
    await rig.createTopics(
      Object.fromEntries(names.map((name) => [name, { partitions: PARTITIONS }])),
    );
    const [stateDir, turns] = [temporaryDirectory(), drawTurns()];
    const theirGuarantee = guarantee === 'exactly-once' ? 'exactly_once_v2' : 'at_least_once';
    const java = (id, count) => runJavaApp(id, rig.id, theirGuarantee, stateDir, count);
    const feed = async (turn) => {
      for (const name of INPUTS) await rig.append(name, turn[name]);
      return sightingsOf(turn);
    };

    const first = await feed(turns[0]);
    expect(await java(rig.id, first)).toBe(first);

    const second = await feed(turns[1]);
    let seen = 0;
    const topology = topologyOf(rig.id, () => void seen++);
    const { warnings } = await rig.run(topology, { guarantee });
    expect({ seen, warnings }).toEqual({ seen: second, warnings: [] });

    const third = await feed(turns[2]);
    const all = first + second + third;
    expect(await Promise.all([java(rig.id, third), java(rig.topic('alone'), all)])).toEqual([
      third,
      all,
    ]);

    const alone = await resultsOf(rig, 'alone-');
    expect(await resultsOf(rig, '')).toEqual(alone);
    expect(alone.counts).toHaveLength(7);
    const stock = new Map(
      turns.flatMap((turn) => turn.stock.map(({ key, value }) => [key, value])),
    );
    const sum = [...stock.values()].reduce(
      (all, value) => all + (value?.readBigInt64BE() ?? 0n),
      0n,
    );
    expect(alone.sums).toEqual([
      expect.stringContaining(` ${sum.toString(16).padStart(16, '0')} `),
    ]);
    for (const name of OUTPUTS.slice(1, -1)) expect(alone[name].length).toBeGreaterThan(100);
    const unmatched = alone.joined.filter((line) =>
      line.includes(Buffer.from('+null').toString('hex')),
    );
    expect(unmatched.length).toBeGreaterThan(50);
  });
}
