const { spawn } = require('node:child_process');
const { once } = require('node:events');
const { setTimeout: sleep } = require('node:timers/promises');
const { openEmbeddedLog } = require('../../../dist/log/embedded');
const { seededRandom, temporaryDirectory } = require('../../support');
const { readToEnd } = require('../../support/records');
const { KEYS } = require('./embedded-writer');
const { until, valuesOf } = require('./helpers');

/** Resolves with the last numbers that the writer saw acknowledged. */
async function killWriter(directory, afterMs) {
  const child = spawn(process.execPath, [require.resolve('./embedded-writer'), directory], {
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  const closed = once(child, 'close');
  let output = '';
  child.stdout.on('data', (text) => (output += text));
  try {
    await until(() => output.includes('committed') && output.includes('appended'));
    await sleep(afterMs);
  } finally {
    child.kill('SIGKILL');
  }
  expect(await closed).toEqual([null, 'SIGKILL']);
  const lines = [...output.matchAll(/(\w+) (\d+)\n/g)];
  return Object.fromEntries(lines.map(([, name, number]) => [name, Number(number)]));
}

test('after SIGKILL, acknowledged appends are there and each commit is whole or absent', async () => {
  const directory = temporaryDirectory();
  const random = seededRandom(1);
  for (let round = 0; round < 10; round++) {
    const acknowledged = await killWriter(directory, random.int(150));
    const cleaner = { idleMs: Infinity, closingMs: 0 };
    const log = await openEmbeddedLog({
      directory,
      applicationId: 'app',
      logger: console,
      cleaner,
    });
    try {
      const appended = await valuesOf(log, 'appended');
      expect(appended).toEqual(appended.map((_, index) => String(index)));
      expect([0, 1]).toContain(appended.length - acknowledged.appended);

      const [{ offset }] = await log.committed([{ topic: 'appended', partition: 0 }]);
      expect([0, 1]).toContain(offset - acknowledged.committed);
      for (const partition of [0, 1]) {
        const read = await readToEnd(log, { topic: 'state', partition, offset: 0 });
        const state = new Map(read.records.map(({ key, value }) => [`${key}`, Number(`${value}`)]));
        expect([...state.values()]).toEqual(Array(KEYS).fill(offset));
        expect(read.nextOffset).toBe(offset * KEYS);
        expect(read.records.length).toBeLessThan(10 * KEYS);
      }
    } finally {
      await log.close();
    }
  }
}, 120_000);
