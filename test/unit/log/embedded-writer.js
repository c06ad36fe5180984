// Appends and commits until it is killed, and prints each number once it is acknowledged.
// Commit n stores the offset n, and the value n under every key of both partitions of "state".
const { writeSync } = require('node:fs');
const { openEmbeddedLog } = require('../../../dist/log/embedded');
const { pack } = require('../../support/records');

const KEYS = 100;

async function appendForEver(log) {
  const [{ end }] = await log.offsetRanges([{ topic: 'appended', partition: 0 }]);
  for (let next = end; ; next++) {
    await log.append('appended', pack([{ value: String(next) }]));
    writeSync(1, `appended ${next + 1}\n`);
  }
}

async function commitForEver(log) {
  const input = { topic: 'appended', partition: 0 };
  const member = await log.join({ electionTopic: 'appended' }, { joined: () => undefined });
  const [committed] = await log.committed([input]);
  for (let offset = (committed?.offset ?? 0) + 1; ; offset++) {
    for (const partition of [0, 1]) {
      const value = String(offset).padEnd(1000);
      const keys = Array.from({ length: KEYS }, (_, key) => String(key));
      member.send('state', pack(keys.map((key) => ({ key, value, partition }))));
    }
    await member.commit([{ ...input, offset, metadata: '' }]);
    writeSync(1, `committed ${offset}\n`);
  }
}

async function main(directory) {
  // With no backlog allowed, most kills land in the middle of a compaction pass.
  const cleaner = { minDirtyBytes: 1, backlogBytes: 0, idleMs: 1 };
  const log = await openEmbeddedLog({ directory, applicationId: 'app', logger: console, cleaner });
  await log.createTopics([
    { name: 'appended', config: {} },
    { name: 'state', partitions: 2, config: { 'cleanup.policy': 'compact' } },
  ]);
  await Promise.all([appendForEver(log), commitForEver(log)]);
}

if (require.main === module) void main(process.argv[2]);

module.exports = { KEYS };
