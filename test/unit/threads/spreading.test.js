// How an instance's tasks move between its threads, on threads that answer when the test says so.
const { ThreadTasks } = require('../../../dist/runtime/group/thread-tasks');
const { deferred } = require('../../../dist/support/waiting');

const subtopology = { id: 0, stores: [] };
const running = (id) => ({ id, subtopology, partition: Number(id.slice(2)), state: 'running' });
const idsOf = (tasks) => tasks.owned.map(({ id }) => id);

function threadWith(ids, answer) {
  const tasks = { owned: ids.map(running), standbys: [], globals: [] };
  return {
    tasks,
    take: (taken) => tasks.owned.push(...taken.map(running)),
    async release(released) {
      await answer;
      tasks.owned = tasks.owned.filter(({ id }) => !released.includes(id));
    },
  };
}

test('a task that is being given up is not moved to another thread', async () => {
  const answer = deferred();
  const threads = [['0_0', '0_1', '0_2'], []].map((ids) => threadWith(ids, answer.promise));
  const tasks = new ThreadTasks(threads, () => subtopology);
  const released = tasks.release(['0_2']);
  tasks.balance();
  answer.resolve();
  await released;
  await new Promise(setImmediate);
  expect(idsOf(tasks)).toEqual(['0_0', '0_1']);

  tasks.balance();
  await new Promise(setImmediate);
  expect(threads.map((thread) => idsOf(thread.tasks))).toEqual([['0_0'], ['0_1']]);
});

test('a moving task is never missing while all are said to run', async () => {
  const threads = [['0_0', '0_1', '0_2', '0_3'], []].map((ids) => threadWith(ids));
  const tasks = new ThreadTasks(threads, () => subtopology);
  const reported = [];
  for (const thread of threads) {
    const { take } = thread;
    thread.take = (ids) => {
      take(ids);
      reported.push(idsOf(tasks).length);
    };
  }
  tasks.balance();
  await new Promise(setImmediate);
  expect(reported).toEqual([4, 4]);
});
