'use strict';
const { spawn } = require('node:child_process');
const { once } = require('node:events');
const fs = require('node:fs');
const net = require('node:net');
const { eventually, temporaryDirectory } = require('../../support');

function accepts(address) {
  const [host, port] = address.split(':');
  const socket = net.connect(Number(port), host);
  return once(socket, 'connect')
    .then(
      () => true,
      () => false,
    )
    .finally(() => socket.destroy());
}

test('`npm run kafka` prints an address, and leaves nothing behind even when killed', async () => {
  const directory = temporaryDirectory();
  const parent = spawn(process.execPath, [require.resolve('../../../scripts/kafka.js')], {
    env: { ...process.env, TMPDIR: directory },
    stdio: ['ignore', 'pipe', 'ignore'],
  });
  let address;
  try {
    address = String((await once(parent.stdout, 'data'))[0]).trim();
    expect(address).toMatch(/^127\.0\.0\.1:\d+$/);
    expect(await accepts(address)).toBe(true);
    expect(fs.readdirSync(directory)).toHaveLength(1);
  } finally {
    parent.kill('SIGKILL');
  }
  await eventually(async () => !(await accepts(address)));
  expect(fs.readdirSync(directory)).toEqual([]);
});
