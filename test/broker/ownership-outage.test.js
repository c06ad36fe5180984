// Apps whose broker goes away. The broker is this file's own.
const fs = require('node:fs/promises');
const { GUARANTEES, Rig } = require('../support/rig');
const { counting, text } = require('../unit/runtime/topologies');
const { eventually, startBroker } = require('../support');

const TIMEOUT_MS = 300_000;
const rigs = [];
let broker;

beforeAll(async () => (broker = await startBroker()), TIMEOUT_MS);
afterEach(() => Promise.all(rigs.splice(0).map((rig) => rig.end())));
afterAll(() => broker?.destroy());

async function newRig(guarantee, options) {
  const rig = new Rig({
    brokers: [broker.address],
    guarantee,
    connectTimeoutMs: 60_000,
    requestTimeoutMs: TIMEOUT_MS,
    ...options,
  });
  rigs.push(rig);
  await rig.createTopics({ in: {}, out: {}, global: {} });
  await rig.append('in', [{ key: 'a', value: '' }]);
  return rig;
}

const newRigs = (options) => Promise.all(GUARANTEES.map((guarantee) => newRig(guarantee, options)));

test(
  "Kafka clients starve Node's thread pool",
  async () => {
    // Once its session has timed out, an instance owns no store to read.
    const consumer = { 'session.timeout.ms': TIMEOUT_MS };
    const apps = await Promise.all(
      (await newRigs({ consumer })).map((rig) =>
        rig.start(counting(rig.id, { globalTopic: rig.topic('global') })),
      ),
    );
    await Promise.all(apps.map((app) => app.drain()));
    // Were the pool's threads parked on polls or requests, so many reads in a row would time out.
    const readOften = async () => {
      for (let read = 0; read < 1000; read++) await fs.stat(__filename);
    };
    await readOften();
    expect(apps.map((app) => app.store('counts').get('a'))).toEqual([1, 1]);

    await broker.kill();
    const waiting = apps.flatMap((app, index) => [
      app.input(rigs[index].topic('in'), text).send('a', ''),
      app.drain(),
    ]);
    await readOften();
    expect(apps.map((app) => app.store('counts').get('a'))).toEqual([1, 1]);

    await broker.restart();
    await Promise.all(waiting);
    await eventually(() => apps.every((app) => app.store('counts').get('a') >= 2));
    expect(apps[1].store('counts').get('a')).toBe(2);
    expect(apps.flatMap(({ errors }) => errors)).toEqual([]);
  },
  TIMEOUT_MS,
);

test(
  'close() with a commit under way and no broker ends at its timeout, and so does the process',
  async () => {
    const children = await Promise.all(
      (await newRigs()).map(async (rig) => {
        const child = await rig.spawn({ topology: 'counting', closeTimeoutMs: 500 });
        await child.until('drained');
        return child;
      }),
    );
    await Promise.all(rigs.map((rig) => rig.append('in', [{ key: 'a', value: 'stop' }])));
    await Promise.all(children.map((child) => child.until('stopping')));
    await broker.kill();
    for (const child of children) child.process.kill('SIGCONT');
    expect(await Promise.all(children.map((child) => child.kill('SIGTERM')))).toEqual([0, 0]);
    for (const child of children)
      expect(child.told('unclean')).toMatchObject([{ code: 'TIMEOUT' }]);
  },
  TIMEOUT_MS,
);
