const { LogEvidence } = require('../../../../dist/runtime/release/log-evidence');
const { MemoryCluster } = require('../../../support/memory-log');
const { SimulatedClock } = require('../../../support/simulated-clock');

test('a check that waits for an open transaction ends when its log closes', async () => {
  const clock = new SimulatedClock(1);
  const cluster = new MemoryCluster({ clock });
  cluster.createTopic({ name: 'held' });
  cluster.partition({ topic: 'held', partition: 0 }).append({}, { state: 'open' });
  const log = cluster.connect({ applicationId: 'app' });
  const evidence = new LogEvidence(log, { clock, requestTimeoutMs: 60_000 }, false);
  const closing = () => clock.sleep(100).then(() => log.close());
  await expect(
    clock.run(() => Promise.all([evidence.hasUnread('held'), closing()])),
  ).rejects.toMatchObject({ code: 'CLOSED' });
});
