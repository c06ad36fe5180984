// At-least-once at its weakest: a commit that spans many windows, and a crash after some of its
// changelog records, or after all but one. CUTS=100 tries more places.
const { KafkaStreams, StreamsBuilder, Windows } = require('streambed');
const { HANG_MS } = require('../support/rig');
const { text } = require('../unit/runtime/topologies');
const { seededRandom, temporaryDirectory } = require('../support');
const { MemoryCluster } = require('../support/memory-log');
const { pack } = require('../support/records');
const { SimulatedClock } = require('../support/simulated-clock');
const { FAMILIES, Families, cannotMendGap } = require('./families');

jest.setTimeout(HANG_MS);

const CUTS = Number(process.env.CUTS ?? 3);
const logger = { info: () => undefined, warn: () => undefined };

/** Runs the input so far. The process dies at changelog record `cutAt`, or with `isGap` loses it. */
async function runApp({ cluster, topology }, cutAt = Infinity, isGap = false) {
  let logged = 0;
  let die;
  const death = new Promise((resolve) => (die = resolve));
  const log = cluster.connect({
    applicationId: 'cut',
    intercept({ name, args }, proceed) {
      const isLogged = name === 'deliver' && args[0].topic.endsWith('-changelog');
      const isLastChance = name === 'commitOffsets' && cutAt !== Infinity && logged > 0;
      const isCut = isLogged && logged++ === cutAt;
      if (isCut && isGap && !cannotMendGap(args[0])) throw new Error('Refused');
      if (isCut || isLastChance) die(log.crash());
      return proceed();
    },
  });
  const options = {
    applicationId: 'cut',
    guarantee: 'at-least-once',
    stateDir: temporaryDirectory(),
    logger,
  };
  const app = new KafkaStreams(topology, options, async () => log, cluster.clock).on('error', die);
  const stores = {};
  try {
    const draining = app.start().then(() => app.drain());
    await (cutAt === Infinity ? draining : Promise.race([death, draining.catch(die)]));
    for (const name of cutAt < Infinity ? [] : ['ttl-rows', 'ttl-copies'])
      if (topology.describe().includes(name)) stores[name] = [...app.store(name).all()];
  } finally {
    await app.close().catch(() => undefined);
  }
  return { logged, stores };
}

async function cutAndJudge(name, seed, clock) {
  const random = seededRandom(seed);
  const cluster = new MemoryCluster({ clock, random });
  const families = new Families([name], random, cluster, { persistentShare: 0 });
  const { input } = families;
  const builder = new StreamsBuilder();
  families.addTo(builder);
  const setting = { cluster, topology: builder.build() };
  const feed = async () => {
    for (let turn = 0; turn < 3; turn++) await input.feed();
  };
  await input.prepare();
  await feed();
  const { logged } = await runApp(setting);
  await feed();
  await runApp(setting, random.int(1.2 * logged), seed % 3 === 2);
  await feed();
  const { stores } = await runApp(setting);
  await input.closeWindows();
  await runApp(setting);
  families.judge(stores, false);
}

const cases = Object.keys(FAMILIES).flatMap((name) =>
  Array.from({ length: CUTS }, (_, seed) => [name, seed]),
);

test.each(cases)('%s loses nothing, cut %i', async (name, seed) => {
  const clock = new SimulatedClock(seed);
  await clock.run(() => cutAndJudge(name, seed, clock));
});

test('a merge of sessions that is cut short keeps their totals, once', async () => {
  const cluster = new MemoryCluster();
  cluster.createTopic({ name: 'in' });
  const builder = new StreamsBuilder();
  builder
    .stream('in', text)
    .groupByKey()
    .windowedBy(Windows.session({ gapMs: 10, graceMs: 100 }), { emit: 'final' })
    .reduce((total, value) => total + value, { store: { name: 'sessions', persistent: false } })
    .toStream()
    .to('out');
  const setting = { cluster, topology: builder.build() };
  const feeder = cluster.connect({ applicationId: 'feeder' });
  const feed = (value, timestamp) => feeder.append('in', pack([{ key: 'k', value, timestamp }]));
  await feed('a', 100);
  await feed('c', 120);
  await runApp(setting);
  await feed('b', 110);
  await runApp(setting, 1);
  await feed('z', 1000);
  await runApp(setting);
  expect(cluster.records('out').map(({ value }) => String(value))).toEqual(['acbb']);
});
