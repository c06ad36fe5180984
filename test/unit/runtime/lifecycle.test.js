const { setImmediate: nextTurn } = require('node:timers/promises');
const { StreamsBuilder } = require('streambed');
const { StreambedError } = require('../../../dist/support/errors');
const { deferred } = require('../../../dist/support/waiting');
const { eventually, run } = require('../../support');
const { rowsOf, testInMemory, testOnEmbeddedLog } = require('../../support/rig');
const { heldRestores } = require('../../support/tampering');
const { counting, text } = require('./topologies');

const withCode = (code) => expect.objectContaining({ code });
const send = (rig, app, key) => app.input(rig.topic('in'), text).send(key, '');

/** Throws on the key "bad". */
const touchy = (rig) =>
  counting(rig.id, {
    onRecord(key) {
      if (key === 'bad') throw new Error('no good');
    },
  });

testOnEmbeddedLog('an app goes through its states once', async (rig) => {
  const app = rig.app(counting(rig.id));
  const states = [];
  app.on('state', (state) => states.push(state));
  await expect(app.drain()).rejects.toEqual(withCode('INVALID_STATE'));
  await expect(send(rig, app, 'a')).rejects.toEqual(withCode('INVALID_STATE'));
  expect(() => app.store('counts').get('a')).toThrow(withCode('STORE_NOT_READY'));
  await app.start();
  await expect(app.start()).rejects.toEqual(withCode('INVALID_STATE'));
  await Promise.all([app.close(), app.close()]);
  await expect(app.start()).rejects.toEqual(withCode('INVALID_STATE'));
  await expect(app.drain()).rejects.toEqual(withCode('CLOSED'));
  await expect(send(rig, app, 'a')).rejects.toEqual(withCode('CLOSED'));
  expect(() => app.store('counts').get('a')).toThrow(withCode('CLOSED'));
  expect(states).toEqual(['starting', 'restoring', 'running', 'closing', 'closed']);
  expect(app.errors).toEqual([]);
});

testOnEmbeddedLog('close() commits what was processed', async (rig) => {
  const options = { guarantee: 'at-least-once', commitIntervalMs: 600_000 };
  const app = await rig.start(counting(rig.id), options);
  await send(rig, app, 'a');
  await eventually(() => app.store('counts').get('a') === 1);
  await app.close();
  expect(await rig.committed('in')).toBe(1);
  expect(await rig.read('out')).toHaveLength(1);
});

testOnEmbeddedLog('close() at any turn of start() gives everything back', async (rig) => {
  await rig.createTopics({ in: {} });
  await rig.append('in', [{ key: 'a', value: '' }]);
  for (let turns = 0, outcome; outcome !== 'started'; turns = Math.ceil(turns * 1.5 + 1)) {
    const app = rig.app(counting(rig.id));
    const starting = app.start().then(
      () => 'started',
      (error) => error.code,
    );
    for (let turn = 0; turn < turns && app.state !== 'running'; turn++) await nextTurn();
    await app.close();
    outcome = await starting;
    expect(['started', 'CLOSED']).toContain(outcome);
    expect([app.state, app.errors]).toEqual(['closed', []]);
  }
  expect((await rig.run(counting(rig.id), { stores: ['counts'] })).rows.counts).toEqual({ a: 1 });
});

testOnEmbeddedLog('a failure is one error event, after all is given back', async (rig) => {
  const app = await rig.start(touchy(rig));
  const heard = new Promise((resolve) => app.once('error', () => resolve(app.state)));
  await send(rig, app, 'bad');
  const draining = app.drain().catch((error) => error);
  expect(await heard).toBe('failed');
  expect(app.errors).toEqual([withCode('PROCESSING_FAILED')]);
  expect(await draining).toBe(app.errors[0]);
  await expect(send(rig, app, 'a')).rejects.toBe(app.errors[0]);
  await app.close();
  expect(app.state).toBe('failed');
  expect((await rig.run(counting(rig.id), { stores: ['counts'] })).rows.counts).toEqual({ bad: 1 });
});

testOnEmbeddedLog('a failed start() rejects, and is no error event', async (rig) => {
  const createTopics = () => Promise.reject(new StreambedError('KAFKA_ERROR', 'Not allowed'));
  const app = rig.app(counting(rig.id), { hooks: { createTopics } });
  await expect(app.start()).rejects.toEqual(withCode('KAFKA_ERROR'));
  await app.close();
  expect([app.state, app.errors]).toEqual(['failed', []]);
});

testOnEmbeddedLog('close() rejects if its last commit fails', async (rig) => {
  const refusal = new StreambedError('COMMIT_REFUSED', 'Not now');
  const commit = () => Promise.reject(refusal);
  const processed = deferred();
  const topology = counting(rig.id, { onRecord: processed.resolve });
  const app = await rig.start(topology, { commitIntervalMs: 600_000, hooks: { commit } });
  await send(rig, app, 'a');
  await processed.promise;
  await expect(app.close()).rejects.toBe(refusal);
  expect([app.state, app.errors]).toEqual(['failed', []]);
  expect((await rig.run(counting(rig.id), { stores: ['counts'] })).rows.counts).toEqual({ a: 1 });
});

testOnEmbeddedLog('close() rejects once its timeout has passed', async (rig) => {
  const [reached, stuck] = [deferred(), deferred()];
  const commit = (proceed) => {
    reached.resolve();
    return stuck.promise.then(() => proceed());
  };
  const app = await rig.start(counting(rig.id), { hooks: { commit } });
  await reached.promise;
  await expect(app.close({ timeoutMs: 20 })).rejects.toEqual(withCode('TIMEOUT'));
  stuck.resolve();
  await eventually(() => rig.start(counting(rig.id)));
});

testInMemory('commits that are refused for requestTimeoutMs stop the app', async (rig) => {
  const commit = () => Promise.reject(new StreambedError('COMMIT_REFUSED', 'Never'));
  const options = { hooks: { commit }, requestTimeoutMs: 50 };
  expect(await rig.failureOf(counting(rig.id), options)).toEqual(withCode('COMMIT_REFUSED'));
});

testInMemory('a store that is being restored is not read as empty', async (rig) => {
  await rig.createTopics({ in: {} });
  await rig.append('in', [{ key: 'a', value: '' }]);
  const topology = counting(rig.id, { store: { persistent: false } });
  await rig.run(topology);
  const gate = heldRestores();
  const app = rig.app(topology, { hooks: gate.hooks });
  const starting = app.start();
  await eventually(() => gate.waiting.size > 0);
  expect(() => rowsOf(app, 'counts')).toThrow(withCode('STORE_NOT_READY'));
  gate.release();
  await starting;
  expect(rowsOf(app, 'counts')).toEqual({ a: 1 });
});

testInMemory('a closing instance keeps its tasks until its last commit has ended', async (rig) => {
  await rig.createTopics({ in: { partitions: 2 } });
  const events = [];
  const [reached, held] = [deferred(), deferred()];
  const hooks = {
    async commit(proceed) {
      reached.resolve();
      await held.promise;
      return proceed().finally(() => events.push('committed'));
    },
  };
  const leaving = await rig.start(counting(rig.id), { hooks, commitIntervalMs: 600_000 });
  const closing = leaving.close();
  await reached.promise;
  const second = await rig.start(counting(rig.id), { stateDir: rig.path('second') });
  second.on('restore', () => events.push('restoring'));
  await eventually(() => second.metrics().stores.length === 1);
  held.resolve();
  await closing;
  await eventually(() => events.length > 1);
  expect(events.slice(0, 2)).toEqual(['committed', 'restoring']);
});

testInMemory('a row that a failed attempt sent on is deleted by the next one', async (rig) => {
  await rig.createTopics({ in: {} });
  const builder = new StreamsBuilder();
  builder
    .table(rig.topic('in'), { ...text, store: 'rows' })
    .toStream()
    .to(rig.topic('out'));
  const topology = builder.build();
  await rig.append('in', [{ key: 'a', value: '1' }]);
  // The commit with which the task opens goes through.
  const commit = (proceed, [{ offset }]) =>
    offset === 0 ? proceed() : proceed([]).then(() => Promise.reject(new Error('Down')));
  const options = { guarantee: 'at-least-once', commitIntervalMs: 600_000 };
  const first = await rig.start(topology, { ...options, hooks: { commit } });
  await expect(first.drain()).rejects.toThrow('Down');

  await rig.append('in', [{ key: 'a', value: null }]);
  const second = await rig.start(topology, options);
  await second.drain();
  // Past what the first attempt could have seen, a row that comes and goes is no change.
  await rig.append('in', [
    { key: 'b', value: '2' },
    { key: 'b', value: null },
  ]);
  await second.drain();
  expect((await rig.read('out')).map(({ key, value }) => `${key}=${value}`)).toEqual([
    'a=1',
    'a=null',
  ]);
});

describe('the process', () => {
  testOnEmbeddedLog('stays while the app runs, and exits by itself after close()', async (rig) => {
    const child = await rig.spawn({ topology: 'counting' });
    await child.until('drained');
    expect(await child.kill('SIGTERM')).toBe(0);
    expect(child.events.at(-1)).toEqual({ type: 'closed' });
  });

  testOnEmbeddedLog('exits by itself after a failed start()', async (rig) => {
    await rig.createTopics({ 'counts-changelog': { partitions: 3 } });
    const child = await rig.spawn({ topology: 'counting' });
    expect(await child.exited).toBe(0);
    expect(child.told('rejected')).toEqual([withCode('PARTITION_MISMATCH')]);
  });

  testOnEmbeddedLog('dies of a failure that nobody listens for', async (rig) => {
    const program = `
      const { KafkaStreams } = require('streambed');
      const { counting, text } = require('./test/unit/runtime/topologies');
      const onRecord = () => { throw new Error('no good'); };
      const app = new KafkaStreams(counting('a', { onRecord }), ${JSON.stringify(rig.options())});
      app.start().then(() => app.input('a-in', text).send('key', ''));`;
    const { status, stderr } = await run(process.execPath, ['-e', program]);
    expect(status).toBe(1);
    expect(stderr).toContain('PROCESSING_FAILED');
  });
});
