'use strict';
const { spawn } = require('node:child_process');
const { once } = require('node:events');
const path = require('node:path');
const { brokers, eventually, run, temporaryDirectory, uniqueName } = require('../support');

const EXAMPLE = path.join(__dirname, '..', '..', 'out', 'examples', 'table-server.js');

async function call(url, method, body) {
  const response = await fetch(url, { method, body });
  return [response.status, await response.json()];
}

test('two instances serve the whole table, and one does once the other stops', async () => {
  const example = spawn(
    process.execPath,
    [
      EXAMPLE,
      `--brokers=${brokers().join()}`,
      `--application-id=${uniqueName('table-server')}`,
      `--state-dir=${temporaryDirectory()}`,
      '--port=0',
    ],
    { stdio: ['ignore', 'pipe', 'inherit'] },
  );
  const ended = once(example, 'exit');
  try {
    let output = '';
    example.stdout.on('data', (chunk) => (output += chunk));
    const instances = await eventually(() => {
      const found = [...output.matchAll(/\(process (\d+)\) serves (\S+)\/rows\n/g)];
      return found.length === 2 && found.map(([, pid, url]) => ({ pid: Number(pid), url }));
    });
    const [one, two] = instances;
    const rows = [...'abcdefghé'].map((letter) => [`fruit/${letter}`, `price of ${letter}`]);
    const pathOf = (key) => encodeURIComponent(key);
    for (const [key, value] of [...rows, ['other', '']])
      expect(await call(`${one.url}/rows/${pathOf(key)}`, 'PUT', value)).toEqual([
        202,
        { key, value },
      ]);
    const listsAll = ({ url }) =>
      eventually(async () => expect(await call(`${url}/rows?prefix=fruit`)).toEqual([200, rows]));

    await eventually(async () => {
      const owners = await Promise.all(
        rows.map(([key]) => call(`${one.url}/owners/${pathOf(key)}`)),
      );
      expect(new Set(owners.map(([, { active }]) => active?.address))).toEqual(
        new Set(instances.map(({ url }) => `${url}/streambed`)),
      );
    });
    for (const instance of instances) {
      await listsAll(instance);
      for (const [key, value] of rows)
        expect(await call(`${instance.url}/rows/${pathOf(key)}`)).toEqual([200, { key, value }]);
    }
    await call(`${two.url}/rows/other`, 'DELETE');
    await eventually(async () => (await call(`${one.url}/rows/other`))[0] === 404);
    expect(await call(`${one.url}/rows?after=fruit/h`)).toEqual([200, rows.slice(-1)]);
    expect((await call(`${one.url}/rows/%`))[0]).toBe(400);

    process.kill(one.pid);
    await eventually(() => expect(() => process.kill(one.pid, 0)).toThrow());
    await listsAll(two);
  } finally {
    example.kill();
  }
  expect(await ended).toEqual([0, null]);
});

test('without brokers it says how to get one', async () => {
  expect(await run(process.execPath, [EXAMPLE])).toMatchObject({
    status: 1,
    stderr: expect.stringMatching(/--brokers is needed.*npm run kafka/s),
  });
});
