// Apps wait out an outage that is longer than any of their limits. The broker is this file's own.
const { setTimeout: sleep } = require('node:timers/promises');
const { Rig, rowsOf } = require('../support/rig');
const { heldRestores } = require('../support/tampering');
const { windowing } = require('../unit/runtime/topologies');
const { eventually, startBroker } = require('../support');

const TIMEOUT_MS = 400_000;
const LIMITS = { requestTimeoutMs: 2000, transactionTimeoutMs: 3000 };
const OUTAGE_MS = 10_000;
const RECORDS = 2000;
const rigs = [];
let broker;

beforeAll(async () => (broker = await startBroker()), TIMEOUT_MS);
afterAll(async () => {
  await Promise.all(rigs.map((rig) => rig.end()));
  await broker?.destroy();
});

async function newRig(guarantee) {
  const rig = new Rig({ brokers: [broker.address], connectTimeoutMs: 60_000 });
  rigs.push(rig);
  // The records' timestamps are from 1970, so the broker's retention would delete them.
  const config = { 'retention.ms': '-1' };
  await rig.createTopics({ in: { partitions: 2, config }, out: { config } });
  let timestamp = 0;
  // Each call fills a window of its own.
  rig.feed = () => {
    timestamp += 1000;
    return rig.append(
      'in',
      Array.from({ length: RECORDS }, (_, index) => ({
        partition: index % 2,
        key: 'k',
        value: `${index % 2}`,
        timestamp,
      })),
    );
  };
  await rig.feed();
  // This creates the topics, which can take longer than the limits allow.
  await rig.run(windowing(rig.id), { guarantee });
  return rig;
}

test(
  'busy, idle and restoring apps are alive but not ready in an outage, and exact after it',
  async () => {
    let endBroker;
    const brokerEnded = new Promise((resolve) => (endBroker = resolve));
    const held = new Set();
    /** Once `isArmed`, a call waits until the broker is gone. */
    let isArmed = false;
    const holding = (name) => (proceed) => {
      if (!isArmed) return proceed();
      held.add(name);
      return brokerEnded.then(() => proceed());
    };
    const longSession = {
      consumer: { 'session.timeout.ms': TIMEOUT_MS, 'max.poll.interval.ms': TIMEOUT_MS },
    };
    const gate = heldRestores();
    const scenes = {
      busy: { hooks: { commit: holding('busy') }, consumer: { 'session.timeout.ms': 6000 } },
      busyInItsGroup: { hooks: { commit: holding('busyInItsGroup') }, ...longSession },
      atLeastOnce: {
        hooks: { commit: holding('atLeastOnce') },
        guarantee: 'at-least-once',
        ...longSession,
      },
      idle: longSession,
      closing: { hooks: { commit: holding('closing') } },
    };
    const lateNames = ['lookingUp', 'restoring', 'opening'];
    const apps = {};
    const rigOf = {};
    await Promise.all(
      [...Object.keys(scenes), ...lateNames].map(async (name) => {
        rigOf[name] = await newRig(name === 'opening' ? 'at-least-once' : undefined);
      }),
    );
    for (const [name, options] of Object.entries(scenes))
      apps[name] = await rigOf[name].start(windowing(rigOf[name].id), { ...LIMITS, ...options });
    await Promise.all(Object.values(apps).map((app) => app.drain()));
    await Promise.all(['idle', ...lateNames].map((name) => rigOf[name].feed()));
    await apps.idle.drain();

    isArmed = true;
    const late = {
      lookingUp: { hooks: { committed: holding('lookingUp') } },
      restoring: { hooks: gate.hooks, stateDir: rigOf.restoring.path('empty') },
      // Its tasks commit before they start.
      opening: { hooks: { commit: holding('opening') }, guarantee: 'at-least-once' },
    };
    const starts = Object.entries(late).map(([name, options]) => {
      apps[name] = rigOf[name].app(windowing(rigOf[name].id), { ...LIMITS, ...options });
      return apps[name].start().catch((error) => apps[name].errors.push(error));
    });
    await Promise.all(
      ['busy', 'busyInItsGroup', 'atLeastOnce', 'closing'].map((name) => rigOf[name].feed()),
    );
    await eventually(() => held.size === 6 && gate.waiting.size > 0);
    await broker.kill();
    const outage = sleep(OUTAGE_MS);
    isArmed = false;
    endBroker();
    gate.release();

    const { closing, ...waiting } = apps;
    await eventually(() => Object.values(apps).every((app) => !app.isReady()));
    await expect(closing.close({ timeoutMs: 1000 })).rejects.toMatchObject({
      code: expect.stringMatching(/TIMEOUT|UNREACHABLE|COMMIT_REFUSED/),
    });
    // Connecting without a backoff would take a whole core for each app.
    const [before, sinceMs] = [process.cpuUsage(), performance.now()];
    await Promise.all([outage, sleep(3000)]);
    const { user, system } = process.cpuUsage(before);
    expect((user + system) / 1000 / (performance.now() - sinceMs)).toBeLessThan(0.25);
    const each = (pick) =>
      Object.fromEntries(Object.entries(waiting).map(([name, app]) => [name, pick(app)]));
    expect(each((app) => [app.errors, app.isAlive(), app.isReady()])).toEqual(
      each(() => [[], true, false]),
    );

    await broker.restart();
    await Promise.all(starts);
    await eventually(() => Object.values(waiting).every((app) => app.isReady() || !app.isAlive()), {
      timeoutMs: 120_000,
    });
    expect(each((app) => app.errors)).toEqual(each(() => []));
    await eventually(() => Promise.all(Object.values(waiting).map((app) => app.drain())));
    const { atLeastOnce, ...exact } = await eventually(() => each((app) => rowsOf(app, 'counts')));
    for (const rows of Object.values(exact)) expect(rows).toEqual({ 0: RECORDS, 1: RECORDS });
    expect(Math.min(atLeastOnce[0], atLeastOnce[1])).toBeGreaterThanOrEqual(RECORDS);

    // Watermarks move again.
    await Promise.all(
      ['busy', 'idle'].map(async (name) => {
        await rigOf[name].feed();
        await apps[name].drain();
        const finals = (await rigOf[name].read('out')).map(({ key, value }) => `${key} ${value}`);
        expect(finals.sort()).toEqual(
          ['0@1000', '0@2000', '1@1000', '1@2000'].map((window) => `${window} ${RECORDS / 2}`),
        );
      }),
    );
  },
  TIMEOUT_MS,
);
