'use strict';
const { InstanceRegistry } = require('../../../dist/runtime/group/instance-registry');
const { resolveOptions } = require('../../../dist/runtime/config/options');
const { eventually } = require('../../support');
const { MemoryCluster } = require('../../support/memory-log');

const TOPIC = 'app-streambed-instances';
let cluster;
let opened;

beforeEach(() => {
  cluster = new MemoryCluster();
  opened = [];
});
afterEach(() => Promise.all(opened.map((registry) => registry.close())));

async function open(processId, { options, intercept, ...environment } = {}) {
  const logger = { info: jest.fn(), warn: jest.fn() };
  const config = resolveOptions({ applicationId: 'app', logger, ...options });
  const log = cluster.connect({ ...config, intercept });
  const calls = { onChange: jest.fn(), onFailure: jest.fn() };
  const registry = await InstanceRegistry.open({
    log,
    config,
    processId,
    ...calls,
    ...environment,
  });
  opened.push(registry);
  const ids = () => registry.live().map((instance) => instance.processId);
  return { registry, log, ids, warn: logger.warn, ...calls };
}

const partition = () => cluster.partition({ topic: TOPIC, partition: 0 });
const beatsOf = (id) => cluster.records(TOPIC).filter(({ key }) => String(key) === id).length;

function plant(key, fields, timestamp = Date.now()) {
  cluster.createTopic({ name: TOPIC });
  const entry = { format: 1, run: 'r', beat: 0, active: [], standby: [], wantsStandbys: false };
  const value = typeof fields === 'string' ? fields : JSON.stringify({ ...entry, ...fields });
  partition().append({ key: Buffer.from(key), value: Buffer.from(value), timestamp, partition: 0 });
}

test('instances see each other come, change and go', async () => {
  const a = await open('a', { address: 'http://127.0.0.1:1', options: { standbyReplicas: 1 } });
  const b = await open('b');
  expect(b.ids()).toEqual(['b', 'a']);
  a.registry.publish({ active: ['0_1'], standby: [] });
  a.registry.publish({ active: ['0_1', '0_0'], standby: ['0_2'] });
  const expected = {
    processId: 'a',
    address: 'http://127.0.0.1:1',
    active: ['0_0', '0_1'],
    standby: ['0_2'],
    wantsStandbys: true,
  };
  expect(a.registry.live()[0]).toEqual(expected);
  await eventually(() => expect(b.registry.live()[1]).toEqual(expected));
  expect(beatsOf('a')).toBe(2);
  await a.registry.close();
  await eventually(() => expect(b.ids()).toEqual(['b']));
  expect(b.onChange).toHaveBeenCalledTimes(2);
});

test('the topic is compacted, expires, and takes the settings of internal topics', async () => {
  await open('a', { options: { internalTopics: { config: { 'min.insync.replicas': 2 } } } });
  expect(cluster.topics.get(TOPIC).partitions).toHaveLength(1);
  expect(cluster.topics.get(TOPIC).config).toMatchObject({
    'cleanup.policy': 'compact,delete',
    'retention.ms': '3600000',
    'min.insync.replicas': '2',
  });
});

test('old entries are dead at the start, and later ones live whatever their clock says', async () => {
  plant('old', {}, Date.now() - 600_000);
  plant('recent', {});
  const a = await open('a');
  expect(a.ids()).toEqual(['a', 'recent']);
  plant('slow-clock', {}, 1);
  await eventually(() => expect(a.ids()).toEqual(['a', 'slow-clock', 'recent']));
});

test('a silent instance is dropped, even if its clock ran ahead', async () => {
  plant('fast-clock', {}, Date.now() + 3_600_000);
  const a = await open('a', { heartbeatMs: 10 });
  expect(a.ids()).toEqual(['a', 'fast-clock']);
  await eventually(() => expect(a.ids()).toEqual(['a']));
  expect(a.onChange).toHaveBeenCalledTimes(1);
});

test('while writes fail nobody is dropped, and there is one warning', async () => {
  let refused = -1;
  const intercept = ({ name }, proceed) =>
    name === 'append' && refused >= 0 ? Promise.reject(new Error(`down ${refused++}`)) : proceed();
  const a = await open('a', { heartbeatMs: 5, intercept });
  refused = 0;
  plant('b', {});
  await eventually(() => refused > 20);
  expect(a.ids()).toEqual(['a', 'b']);
  expect(a.warn.mock.calls).toEqual([[expect.stringContaining('cannot be written')]]);
  expect(a.onFailure).not.toHaveBeenCalled();
});

test('garbage and newer formats are skipped with one warning', async () => {
  plant('text', 'not json');
  plant('null', 'null');
  plant('newer', { format: 2 });
  plant('tasks', { active: [1] });
  plant('address', { address: 'file:///x' });
  plant('good', {});
  const a = await open('a');
  expect(a.ids()).toEqual(['a', 'good']);
  expect(a.warn.mock.calls).toEqual([[expect.stringContaining('newer or unknown format')]]);
});

test('its own earlier run is ignored, but a live twin is reported', async () => {
  plant('a', { active: ['0_0'] });
  const a = await open('a');
  expect(a.registry.live()).toMatchObject([{ active: [] }]);
  expect(a.warn).not.toHaveBeenCalled();
  plant('a', {});
  await eventually(() => expect(a.warn).toHaveBeenCalledWith(expect.stringContaining('copied')));
});

test('reading goes on after retention overtakes it, and fails once the topic is gone', async () => {
  const a = await open('a');
  plant('lost', {});
  partition().deleteBefore(partition().end);
  plant('b', {});
  await eventually(() => expect(a.ids()).toEqual(['a', 'b']));
  cluster.deleteTopic(TOPIC);
  await eventually(() => expect(a.onFailure.mock.calls[0][0].code).toBe('MISSING_TOPIC'));
});

test('close settles although the tombstone hangs', async () => {
  const a = await open('a');
  a.log.intercept = () => new Promise(() => undefined);
  await a.registry.close();
  expect(beatsOf('a')).toBe(1);
});
