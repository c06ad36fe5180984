// What the group does when its control topic or its coordinator holds something unusual.
const { assignMembers } = require('../../../dist/runtime/group/release-plan');
const { ControlReader } = require('../../../dist/runtime/topics/control-topic');
const { eventually } = require('../../support');
const { pack } = require('../../support/records');
const { testInMemory } = require('../../support/rig');
const { elsewhere, sharing, someRecords, totalOf } = require('./deploys');
const { counting } = require('./topologies');

const CONTROL = 'streambed-control';

const createTopics = (rig) => rig.createTopics({ in: { partitions: 4 }, out: {} });

/** The members' records in the control topic, oldest first. */
async function memberRecords(rig) {
  const records = await rig.read(CONTROL);
  return records
    .filter(({ key, value }) => String(key).startsWith('member/') && value)
    .map(({ value }) => JSON.parse(value));
}

const writeMember = (rig, record) =>
  rig.append(CONTROL, [{ key: `member/${record.memberId}`, value: JSON.stringify(record) }]);

/** Makes the next member take the place of this one with no rebalance, as a static member does. */
function replaceNext(group, old) {
  group.add = (member) => {
    delete group.add;
    group.members.delete(old);
    group.members.set(member, 'replacement');
    member.rebalance({ ...old.membership, memberId: 'replacement' });
  };
}

const staticMember = (id, options) =>
  elsewhere({ consumer: { 'group.instance.id': id }, ...options });

testInMemory(
  'a replaced static member gets no task for a record that it writes late',
  async (rig) => {
    await createTopics(rig);
    const group = rig.cluster.group(rig.id);
    await rig.start(counting(rig.id), staticMember('a'));
    const [old] = group.members.keys();
    const last = (await memberRecords(rig)).at(-1);
    old.log.crash();
    replaceNext(group, old);
    const join = async (proceed) => {
      await writeMember(rig, { ...last, sequence: last.sequence + 100, claims: [] });
      return proceed();
    };
    const next = rig.app(counting(rig.id), staticMember('a', { hooks: { join } }));
    next.start().catch(() => undefined);
    await sharing([next], 4);
  },
);

testInMemory('a new reader does not take a record that came late for the latest', async (rig) => {
  await rig.createTopics({ [CONTROL]: {} });
  await writeMember(rig, { format: 1, memberId: 'a', sequence: 2, claims: ['0_0'] });
  await writeMember(rig, { format: 1, memberId: 'a', sequence: 1, claims: [] });
  const reader = new ControlReader(await rig.log(), rig.id);
  await reader.catchUp();
  await reader.close();
  expect(reader.records.get('member/a').value.claims).toEqual(['0_0']);
});

testInMemory('a member writes its record again after a late one, or a tombstone', async (rig) => {
  await createTopics(rig);
  const app = await rig.start(counting(rig.id));
  const [first] = await memberRecords(rig);
  const key = `member/${first.memberId}`;
  for (const value of [JSON.stringify(first), null]) {
    await rig.append(CONTROL, [{ key, value }]);
    await eventually(async () => {
      const last = (await rig.read(CONTROL)).findLast((record) => String(record.key) === key);
      expect(JSON.parse(last.value).claims).toHaveLength(4);
    });
  }
  await rig.append('in', someRecords(20));
  expect(await totalOf(app)).toBe(20);
});

testInMemory('the leader goes on if a record follows its tombstone at once', async (rig) => {
  await createTopics(rig);
  const place = elsewhere();
  await (await rig.start(counting(rig.id), place)).close();
  const last = (await memberRecords(rig)).at(-1);
  let tombstones = 0;
  const append = (proceed, topic, batch) => {
    if (!batch.includes(`member/${last.memberId}`) || tombstones++ > 0) return proceed();
    const late = pack([{ key: `member/${last.memberId}`, value: JSON.stringify(last) }]);
    return proceed(topic, Buffer.concat([batch, late]));
  };
  await rig.start(counting(rig.id), { ...place, hooks: { append } });
  await eventually(() => tombstones > 1);
});

testInMemory('records of another program in the control topic stop nothing', async (rig) => {
  await createTopics(rig);
  const first = await rig.start(counting(rig.id));
  const [own] = await memberRecords(rig);
  const foreign = (key, value) => ({ key, value: JSON.stringify({ format: 1, ...value }) });
  await rig.append(CONTROL, [
    { key: 'note', value: 'text' },
    foreign('member/a', {}),
    foreign('member/b', { ...own, memberId: 'b', subtopologies: [{}] }),
    foreign('member/c', { ...own, memberId: 'd', claims: ['0_0'], generation: 99 }),
    foreign('assignment', { generation: own.generation, members: { [own.memberId]: {} } }),
    foreign('assignment', {}),
  ]);
  const second = await rig.start(counting(rig.id), elsewhere());
  await sharing([first, second], 2, 2);
  expect([first.errors, second.errors]).toEqual([[], []]);
});

test('the assignment stays as it is while two releases switch', () => {
  const subtopologies = [{ id: 0, partitions: 5, isLogged: true }];
  const lists = { claims: [], following: [], warm: [], files: [], previous: [] };
  const instances = (release) =>
    [0, 1, 2].map((at) => {
      const memberId = `${release}${at}`;
      return {
        ...lists,
        memberId,
        processId: memberId,
        release,
        standbyReplicas: 1,
        subtopologies,
      };
    });
  const releases = { current: instances('old'), successors: instances('new') };
  const all = [...releases.current, ...releases.successors];
  const next = (last, isSwitching) => ({
    members: assignMembers(all, releases, last, isSwitching),
  });
  const switching = next(next(undefined, false), true);
  expect(next(switching, true)).toEqual(switching);
});

testInMemory('a list that leaves out a live member is asked for again', async (rig) => {
  await createTopics(rig);
  let isWrong = false;
  let lists = 0;
  const listMembers = async (proceed) => {
    const ids = await proceed();
    return isWrong && lists++ < 2 ? ids.filter((_, at) => at !== 1) : ids;
  };
  const apps = [await rig.start(counting(rig.id), { hooks: { listMembers } })];
  apps.push(await rig.start(counting(rig.id), elsewhere()));
  await sharing(apps, 2, 2);
  isWrong = true;
  apps.push(await rig.start(counting(rig.id), elsewhere()));
  await eventually(() => lists > 2);
  await eventually(() =>
    expect(apps.map((app) => app.metrics().tasks.length).sort()).toEqual([1, 1, 2]),
  );
});
