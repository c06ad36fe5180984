// AssignedGroup checks every call for one owner, warm moves and warm standbys, and every settled
// assignment for balance, zones and a fixed point. The tests add what holds for one kind of change.
'use strict';
const { assignTasks } = require('../../../dist/runtime/group/assignor');
const { seededRandom } = require('../../support');
const { AssignedGroup, spread } = require('./assigned-group');

const times = (length, make) => Array.from({ length }, (_, at) => make(at));

/** Runs `check` on settled groups of random shapes, with a maker of their instances' options. */
function forGroups(seeds, check, { instances = 9, partitions = 14, subtopologies = 4 } = {}) {
  for (let seed = 1; seed <= seeds; seed++) {
    const random = seededRandom(seed);
    const group = new AssignedGroup(
      random,
      times(1 + random.int(subtopologies), (id) => ({
        id,
        partitions: 1 + random.int(partitions),
        isLogged: random() < 0.7,
      })),
    );
    const zones = random.pick([[undefined], ['a', 'b'], ['a', 'b', 'c'], ['a', 'b', undefined]]);
    const replicas = random.pick([[0], [1], [1], [2], [0, 1, 2]]);
    const options = () => ({ zone: random.pick(zones), standbyReplicas: random.pick(replicas) });
    try {
      times(2 + random.int(instances - 1), () => group.join(options()));
      group.settle();
      group.moves = [];
      check(group, options, random);
    } catch (error) {
      error.message = `Seed ${seed}: ${error.message}`;
      throw error;
    }
  }
}

function changeMembers(group, options, random) {
  const change = group.instances.size === 1 ? 'join' : random.pick(['join', 'leave', 'restart']);
  const stopped = change === 'join' ? options() : group.leave(random.pick(group.all).id);
  if (change !== 'leave') group.join(stopped);
}

/** The fewest tasks that must leave their owners for a balanced assignment, by trying all. */
function fewestMoves(group) {
  const { all, subtopologies } = group;
  const search = ([subtopology, ...rest], totals, logged) => {
    if (!subtopology) return spread(totals) <= 1 && spread(logged) <= 1 ? 0 : Infinity;
    const { id, partitions, isLogged } = subtopology;
    const owned = all.map(({ active }) => active.filter((t) => t.startsWith(`${id}_`)).length);
    let fewest = Infinity;
    for (let extras = 0; extras < 2 ** all.length; extras++) {
      const counts = all.map((_, at) => Math.floor(partitions / all.length) + ((extras >> at) & 1));
      if (counts.reduce((sum, count) => sum + count) !== partitions) continue;
      const moves = counts.reduce((sum, count, at) => sum + Math.max(0, owned[at] - count), 0);
      const plus = (sums) => sums.map((sum, at) => sum + counts[at]);
      fewest = Math.min(
        fewest,
        moves + search(rest, plus(totals), isLogged ? plus(logged) : logged),
      );
    }
    return fewest;
  };
  const zeros = all.map(() => 0);
  return search(subtopologies, zeros, zeros);
}

describe('random groups', () => {
  test('settle after instances join, leave and restart, also in the middle of moves', () => {
    forGroups(200, (group, options, random) => {
      for (let change = 0; change < 12; change++) {
        changeMembers(group, options, random);
        if (random() < 0.4) group.settle();
        else group.assign();
        group.warmUp(0.5);
      }
      group.settle();
    });
  });

  test('get the same answer in any order, and the arguments stay as they were', () => {
    forGroups(100, (group, options, random) => {
      times(3, () => changeMembers(group, options, random));
      const shuffle = (items) => items.toSorted(() => random() - 0.5);
      const shuffled = shuffle(group.all).map((candidate) => ({
        ...candidate,
        active: shuffle(candidate.active),
        following: shuffle(candidate.following),
        warm: shuffle(candidate.warm),
      }));
      const given = JSON.stringify(shuffled);
      const result = assignTasks(shuffle(group.subtopologies), shuffled);
      expect([...result]).toEqual([...assignTasks(group.subtopologies, group.all)]);
      expect(JSON.stringify(shuffled)).toBe(given);
    });
  });

  test('move as few tasks as balance allows at a join or a leave', () => {
    const check = (group, options, random) => {
      const left = random() < 0.5 ? random.pick(group.all).id : undefined;
      const orphans = left ? group.leave(left).previous : [];
      if (!left) group.join(options());
      const fewest = fewestMoves(group);
      group.settle();
      expect(group.moves.filter(({ task }) => !orphans.includes(task))).toHaveLength(fewest);
    };
    forGroups(300, check, { instances: 4 });
  });

  test.each([
    ['before the leader has noticed', () => undefined],
    ['during the moves that its leave began', (group) => group.assign()],
    ['after the others have settled', (group) => group.settle()],
  ])('give an instance its tasks back when it restarts %s', (_, meanwhile) => {
    let exact = 0;
    forGroups(200, (group, _options, random) => {
      const owners = new Map(group.tasks.map((task) => [task, group.ownerOf(task)]));
      const stopped = group.leave(random.pick(group.all).id);
      group.moves = [];
      meanwhile(group);
      // Now and then, no balance without the instance leaves the others all their tasks.
      const isOthers = (task) => !stopped.previous.includes(task);
      const arriving = group.all.flatMap((instance) => instance.arriving ?? []);
      if ([...group.moves.map(({ task }) => task), ...arriving].some(isOthers)) return;
      const id = group.join(stopped);
      group.settle();
      for (const task of stopped.previous) owners.set(task, id);
      expect(group.tasks.map((task) => group.ownerOf(task))).toEqual([...owners.values()]);
      exact++;
    });
    expect(exact).toBeGreaterThan(180);
  });

  test('give every instance its tasks back when all restart', () => {
    forGroups(100, (group) => {
      for (const { id } of group.all) group.join(group.leave(id));
      group.settle();
      for (const { active, previous } of group.all) expect(active).toEqual(previous);
    });
  });

  test('of a release that does not run yet keep their copies, and run on them', () => {
    forGroups(200, (group, options, random) => {
      for (const { id } of group.all) group.leave(id);
      group.isRunning = false;
      for (let joins = 1 + random.int(6); joins > 0; joins--) {
        group.join(options());
        group.assign();
        group.warmUp(0.5);
      }
      group.settle();
      group.isRunning = true;
      group.copies = [];
      group.settle();
      expect(group.copies).toEqual([]);
    });
  });
});

describe('1,000 instances with 10,000 tasks', () => {
  test.each([
    ['no standbys', 0, [undefined]],
    ['two standbys in three zones', 2, ['a', 'b', 'c']],
  ])('settle with %s, and move only what they must', (_, standbyReplicas, zones) => {
    const sizes = [4000, 2500, 1500, 1000, 700, 200, 64, 32, 3, 1];
    const group = new AssignedGroup(
      seededRandom(1),
      sizes.map((partitions, id) => ({ id, partitions, isLogged: id % 3 !== 1 })),
    );
    times(999, (at) => group.join({ standbyReplicas, zone: zones[at % zones.length] }));
    group.settle(0);

    group.moves = [];
    const joined = group.join({ standbyReplicas, zone: zones[0] });
    group.settle(1);
    expect(group.moves.filter(({ to }) => to === joined)).toHaveLength(10);
    // Balance fixes the sub-topologies of eight, and an instance that gives one may need another.
    expect(group.moves.length).toBeLessThanOrEqual(18);

    group.moves = [];
    const stopped = group.leave(group.all[500].id);
    group.assign();
    group.warmUp(0.5);
    const restarted = group.join(stopped);
    group.settle(1);
    expect(group.instances.get(restarted).active).toEqual(stopped.previous);
    expect(group.moves.filter(({ task }) => !stopped.previous.includes(task))).toEqual([]);
  });
});

describe('choices', () => {
  const NOTHING = { active: [], following: [], warm: [], files: [], previous: [] };
  const logged = (partitions, id = 0) => ({ id, partitions, isLogged: true });
  const unlogged = (partitions, id = 0) => ({ id, partitions, isLogged: false });
  const assign = (subtopologies, candidates) =>
    Object.fromEntries(
      assignTasks(
        subtopologies,
        Object.entries(candidates).map(([id, has]) => ({
          id,
          standbyReplicas: 0,
          ...NOTHING,
          ...has,
        })),
      ),
    );

  test.each([
    ['warm', 'previous'],
    ['previous', 'following'],
    ['following', 'files'],
    ['files', 'nothing'],
  ])('a task with no owner prefers %s to %s', (better, worse) => {
    for (const [a, b] of [
      [better, worse],
      [worse, better],
    ]) {
      const result = assign([logged(3)], {
        a: { active: ['0_0'], [a]: ['0_2'] },
        b: { active: ['0_1'], [b]: ['0_2'] },
      });
      expect(result[a === better ? 'a' : 'b'].active).toContain('0_2');
    }
  });

  test('a task with no changelog moves at once, to an instance with its files', () => {
    expect(assign([unlogged(2)], { a: { active: ['0_0', '0_1'] }, b: { files: ['0_0'] } })).toEqual(
      {
        a: { active: ['0_1'], following: [] },
        b: { active: ['0_0'], following: [] },
      },
    );
  });

  test('a logged task moves in place of one with no changelog', () => {
    const result = assign([unlogged(1), logged(1, 1)], {
      a: { active: ['0_0', '1_0'] },
      b: { files: ['0_0'] },
    });
    expect(result.b).toEqual({ active: [], following: ['1_0'], arriving: ['1_0'] });
  });

  test('spare instances do not take turns at a task that both once ran', () => {
    const result = assign([unlogged(1)], {
      a: { previous: ['0_0'] },
      b: { previous: ['0_0'], active: ['0_0'] },
    });
    expect(result.b.active).toEqual(['0_0']);
  });

  test('an old owner stands by for the task that it gave up', () => {
    const result = assign([logged(2)], {
      a: { standbyReplicas: 1, active: ['0_0', '0_1'], warm: ['0_0', '0_1'] },
      b: { standbyReplicas: 1, following: ['0_1'], warm: ['0_1'] },
      c: { standbyReplicas: 1, following: ['0_0'] },
    });
    expect(result.b.active).toEqual(['0_1']);
    expect(result.a).toEqual({ active: ['0_0'], following: ['0_1'] });
  });

  test("one instance's standbys are spread over the others", () => {
    const group = new AssignedGroup(seededRandom(1), [logged(100)]);
    times(10, () => group.join({ standbyReplicas: 1 }));
    group.settle();
    for (const { active } of group.all) {
      const shared = group.all.map(({ following }) => following.filter((t) => active.includes(t)));
      expect(Math.max(...shared.map(({ length }) => length))).toBeLessThanOrEqual(2);
    }
  });

  test('unknown tasks are ignored, a task with two owners keeps one, and no instance gets nothing', () => {
    expect(assign([logged(1)], { a: { active: ['0_0', '7_0'] }, b: { active: ['0_0'] } })).toEqual({
      a: { active: ['0_0'], following: [] },
      b: { active: [], following: [] },
    });
    expect(assign([logged(1)], {})).toEqual({});
  });
});
