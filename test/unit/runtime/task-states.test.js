// The states of a task, as an app's task manager takes its tasks through them.
'use strict';
const { StreambedError } = require('streambed');
const { Task } = require('../../../dist/runtime/task/task');
const { eventually } = require('../../support');
const { topologyOf } = require('../dsl/support');
const { cluster, sendAll } = require('./instances');

const subtopology = { id: 0, nodes: [], stores: [] };
const newTask = (state) => new Task(subtopology, 3, {}, state);

test('a follower does not run, and a closing task never comes back', () => {
  expect(() => newTask('following').start({ starts: [] })).toThrow('from following to running');
  const task = newTask('restoring');
  task.enter('closing');
  expect(() => task.enter('restoring')).toThrow('Task 0_3 cannot go from closing to restoring');
  expect(() => task.start({ starts: [] })).toThrow('from closing to running');
});

test("a follower's store is readable once it has caught up, until it is replaced or promoted", () => {
  const task = newTask('following');
  const open = () => task.stores.add({ spec: { name: 'rows' } });
  const first = open();
  expect(task.readableStore('rows')).toBeUndefined();
  expect([task.markCaughtUp(first), task.markCaughtUp(first)]).toEqual([true, false]);
  expect(task.readableStore('rows')).toBe(first);

  const rebuilt = open();
  expect(task.readableStore('rows')).toBeUndefined();
  task.markCaughtUp(rebuilt);
  const { signal } = task;
  task.enter('restoring');
  expect([signal.aborted, task.signal.aborted]).toEqual([true, false]);
  expect(task.readableStore('rows')).toBeUndefined();
  expect(task.stores.get('rows')).toBe(rebuilt);
});

test('a rollback makes a new run on the same open stores, and a stop closes them', async () => {
  const starts = jest.spyOn(Task.prototype, 'start');
  let refusals = 0;
  const intercept = ({ name }, proceed) => {
    if (name !== 'commit' || refusals-- <= 0) return proceed();
    throw new StreambedError('COMMIT_REFUSED', 'Refused by the test');
  };
  const topology = topologyOf((stream) => stream.groupByKey().count({ store: 'counts' }));
  const app = await cluster().start(topology, { topics: { in: { partitions: 1 } }, intercept });
  const [task] = starts.mock.contexts;
  starts.mockRestore();
  const { run } = task;
  const [store] = task.stores.all;

  refusals = 1;
  await sendAll(app, 'in', [['a', 'x']]);
  await eventually(() => task.run !== undefined && task.run !== run);
  await app.drain();
  expect(task.stores.get('counts')).toBe(store);
  expect(app.store('counts').get('a')).toBe(1);

  await app.close();
  expect([task.state, task.run, task.stores.all]).toEqual(['closing', undefined, []]);
});
