// What the group does with the records of members that are gone: twins, those of a deleted group,
// and the last instances of a release.
const { Clock } = require('../../../dist/support/clock');
const { deferred } = require('../../../dist/support/waiting');
const { eventually } = require('../../support');
const { testInMemory } = require('../../support/rig');
const { countsAndCopies, elsewhere, sharing, someRecords, tasksOf, totalOf } = require('./deploys');

const CONTROL = 'streambed-control';

/** It runs as the system's does, but a test can skip time. */
class SkippingClock extends Clock {
  #skippedMs = 0;
  #timers = new Set();

  monotonicMs() {
    return super.monotonicMs() + this.#skippedMs;
  }

  setTimer(delayMs, callback, options) {
    const timer = { dueMs: this.monotonicMs() + delayMs };
    const cancel = () => (this.#timers.delete(timer), cancelReal());
    timer.fire = () => (cancel(), callback());
    const cancelReal = super.setTimer(delayMs, timer.fire, options);
    this.#timers.add(timer);
    return cancel;
  }

  skip(ms) {
    this.#skippedMs += ms;
    for (const timer of [...this.#timers])
      if (this.#timers.has(timer) && timer.dueMs <= this.monotonicMs()) timer.fire();
  }
}

async function groupOf(rig) {
  await rig.createTopics({ in: { partitions: 4 }, other: {}, out: {} });
  return rig.cluster.group(rig.id);
}

const start = (rig, options) => rig.start(countsAndCopies(rig, false), elsewhere(options));
const startNext = (rig, options) => rig.start(countsAndCopies(rig, true), elsewhere(options));
const memberAt = (group, index) => [...group.members.keys()].at(index);

const controlRecords = (rig, prefix) =>
  rig.cluster
    .records(rig.topic(CONTROL))
    .filter(({ key }) => String(key).startsWith(prefix))
    .map(({ value }) => value && JSON.parse(value));
const assignmentOf = (rig) => controlRecords(rig, 'assignment').at(-1);

/** Holds up every step of a member until the result is called, and its fetches until `canFetch`. */
function cutOff({ log }) {
  const mended = deferred();
  log.intercept = async ({ name }, proceed) => {
    const { canFetch } = await mended.promise;
    if (name === 'fetch') await canFetch;
    return proceed();
  };
  log.expireSession();
  return (canFetch) => mended.resolve({ canFetch });
}

/** While an instance is cut off, another takes its tasks and dies, and the group is deleted. */
async function outliveGroup(rig, options) {
  const group = await groupOf(rig);
  const app = await start(rig, options);
  const mend = cutOff(memberAt(group, 0));
  await sharing([await start(rig)], 4);
  const dead = controlRecords(rig, 'member/').at(-1);
  memberAt(group, 0).log.crash();
  await eventually(() => group.members.size === 0);
  group.generation = 0;
  return { group, app, dead, mend };
}

const claimsAll = (rig, group) =>
  eventually(() =>
    expect(controlRecords(rig, `member/${[...group.members.values()][0]}`).at(-1)).toMatchObject({
      generation: group.generation,
      claims: ['0_0', '0_1', '0_2', '0_3'],
    }),
  );

testInMemory('an instance that outlives its group takes the tasks of a dead one', async (rig) => {
  const { group, app, mend } = await outliveGroup(rig);
  // It reads the old group's last assignment only when it already leads the new one.
  mend(eventually(() => memberAt(group, 0)?.membership !== undefined));
  await claimsAll(rig, group);
  await rig.append('in', someRecords(20));
  expect(await totalOf(app)).toBe(20);
});

testInMemory('it gives those tasks up in the generation of the claim on them', async (rig) => {
  const { group, app, dead, mend } = await outliveGroup(rig);
  mend();
  await claimsAll(rig, group);
  await sharing([app], 4);

  group.generation = dead.generation - 1;
  group.rebalance();
  await eventually(() => tasksOf(app).length === 0);
  group.rebalance();
  await sharing([app], 4);
});

testInMemory('of twins that start together, the second takes over from the first', async (rig) => {
  const group = await groupOf(rig);
  const consumer = { 'group.instance.id': 'a' };
  const [isJoining, mayJoin] = [deferred(), deferred()];
  const join = (proceed) => (isJoining.resolve(), mayJoin.promise.then(() => proceed()));
  const second = rig.app(countsAndCopies(rig, false), elsewhere({ consumer, hooks: { join } }));
  second.start().catch(() => undefined);
  await isJoining.promise;
  const first = await start(rig, { consumer });
  await sharing([first], 4);

  const old = memberAt(group, 0);
  group.add = (member) => {
    group.members.delete(old);
    group.members.set(member, 'second');
    member.rebalance({ ...old.membership, memberId: 'second' });
  };
  mayJoin.resolve();
  // The coordinator's list could be stale, so the claims stand until the first has stopped.
  await eventually(() => expect(Object.keys(assignmentOf(rig).members)).toEqual(['second']));
  expect(tasksOf(second)).toEqual([]);
  old.replace();
  await sharing([second], 4);
});

testInMemory('the leader warns of tasks that wait for a member that is gone', async (rig) => {
  const clock = new SkippingClock();
  const { group, app, dead, mend } = await outliveGroup(rig, { clock });
  group.generation = dead.generation - 1;
  mend();
  await eventually(() => assignmentOf(rig).members[memberAt(group, 0).membership.memberId].active);
  await eventually(() => {
    clock.skip(5000);
    expect(app.warnings).toContainEqual(expect.stringMatching(`${dead.memberId}.*Restart`));
  });
});

/** The superseded instance is the last member, and takes the app back only after a minute. */
async function expectWait(rig, old, clock) {
  const group = rig.cluster.group(rig.id);
  await eventually(() => group.members.size === 1);
  await eventually(() => assignmentOf(rig).generation === group.generation);
  group.rebalance();
  await eventually(() => assignmentOf(rig).generation === group.generation);
  expect(assignmentOf(rig)).toMatchObject({ manifestVersion: 2, isAbandoned: false });
  clock.skip(60_000);
  await sharing([old], 4);
}

testInMemory('superseded instances wait for one that died beside one that closed', async (rig) => {
  const [group, clock] = [await groupOf(rig), new SkippingClock()];
  const old = await start(rig, { clock });
  const next = [await startNext(rig), await startNext(rig)];
  await eventually(() => next.every((app) => tasksOf(app).length >= 2));

  // The session of the one ends only when the other has left.
  const dying = memberAt(group, 1);
  dying.log.intercept = () => deferred().promise;
  await next[1].close();
  dying.log.crash();
  await expectWait(rig, old, clock);
});

testInMemory('superseded instances wait for one whose last record is old', async (rig) => {
  const [group, clock] = [await groupOf(rig), new SkippingClock()];
  const first = [await start(rig), await start(rig)];
  const next = await startNext(rig);
  // Only a member that started later can tell that another has left for good.
  const old = await start(rig, { clock });
  for (const app of first) await app.close();
  await sharing([old, next], 0, 5);

  jest.spyOn(clock, 'wallMs').mockImplementation(() => Date.now() + 3_600_000);
  memberAt(group, 0).log.crash();
  await expectWait(rig, old, clock);
});
