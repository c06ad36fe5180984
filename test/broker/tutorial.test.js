// Follows docs/tutorial.md: takes its files and changes from the page, compiles the project as it
// stands after each step, and runs it.
'use strict';
const { spawn } = require('node:child_process');
const { once } = require('node:events');
const fs = require('node:fs');
const net = require('node:net');
const path = require('node:path');
const { root } = require('../../scripts/lib/system');
const { brokers, eventually, run, temporaryDirectory, uniqueName } = require('../support');

// The broker is shared, so the application and its topics get names of their own.
const id = uniqueName('bank');
const page = fs
  .readFileSync(path.join(root, 'docs', 'tutorial.md'), 'utf8')
  .replace(/(?<=['"/ ])bank(?=['"/]|-balances)/g, id)
  .replace(/(['"])(payments|account-balances)\1/g, `$1${id}-$2$1`)
  .replace('{ payments:', `{ '${id}-payments':`);
const steps = page.split(/^## (?=\d+\.)/m);

/** Applies each hunk of a `diff` block, whose old lines must occur exactly once in the file. */
function patched(text, diff) {
  for (const hunk of diff.split(/^@@\n/m).slice(1)) {
    const before = hunk.replace(/^\+.*\n/gm, '').replace(/^./gm, '');
    const after = hunk.replace(/^-.*\n/gm, '').replace(/^./gm, '');
    expect([before, text.split(before).length - 1]).toEqual([before, 1]);
    text = text.replace(before, () => after);
  }
  return text;
}

/** The reader's files by path, after a step. A block names its file in its first line. */
function filesAfter(step) {
  const files = new Map();
  const read = steps.slice(0, step + 1).join('');
  for (const [, language, block] of read.matchAll(/^```(ts|jsonc|diff)\n([^]*?)^```/gm)) {
    const [, name] = /^ ?\/\/ (\S+)\n/.exec(block);
    files.set(name, language === 'diff' ? patched(files.get(name), block) : block);
  }
  return files;
}

/** Each `$ command` that a step shows with output, as `[command, output]`. */
function shownIn(step) {
  const shown = steps[step].matchAll(/^\$ (.*)\n((?:[^$`].*\n)+)/gm);
  return Array.from(shown, ([, command, output]) => [command, output]);
}

let project;
const instances = [];

function write(name, text) {
  fs.mkdirSync(path.dirname(path.join(project, name)), { recursive: true });
  fs.writeFileSync(path.join(project, name), text);
}

const node = (...args) => run(process.execPath, args, { cwd: project });

async function freePort() {
  const server = net.createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}

/** Starts the finished service, and resolves once it serves. */
async function startInstance(port) {
  const child = spawn(process.execPath, ['dist/main.js'], {
    cwd: project,
    env: { ...process.env, BROKERS: brokers().join(), PORT: String(port) },
  });
  const ended = once(child, 'exit');
  const instance = {
    port,
    child,
    output: '',
    async call(route, body) {
      const method = body === undefined ? 'GET' : 'POST';
      const response = await fetch(`http://127.0.0.1:${port}${route}`, { method, body });
      return response.text();
    },
    async stop() {
      child.kill('SIGINT');
      expect(await ended).toEqual([0, null]);
    },
  };
  instances.push(instance);
  for (const stream of [child.stdout, child.stderr])
    stream.on('data', (chunk) => (instance.output += chunk));
  await eventually(() => expect(instance.output).toContain('runs tasks'));
  await eventually(() => instance.call('/'));
  return instance;
}

/** Makes a step's requests of the form `curl [-d CENTS] localhost:PORT/accounts/NAME`. */
async function followRequests(step, byShownPort) {
  const requests = shownIn(step).filter(([command]) => command.includes('/accounts/'));
  expect(requests).not.toEqual([]);
  for (const [command, output] of requests) {
    const [, cents, port, route] = /^curl (?:-d (\S+) )?localhost:(\d+)(\S+)$/.exec(command);
    const check = async () => expect(await byShownPort[port].call(route, cents)).toBe(output);
    // A balance shows only once it is committed, and a payment must not be repeated.
    await (cents === undefined ? eventually(check) : check());
  }
}

beforeAll(async () => {
  project = temporaryDirectory();
  write('package.json', '{ "type": "module" }');
  for (const [name, text] of filesAfter(steps.length)) write(name, text);
  for (let step = 5; step < steps.length - 1; step++) {
    for (const [name, text] of filesAfter(step)) write(`src/step-${step}/${name}`, text);
  }
  const modules = path.join(project, 'node_modules');
  fs.mkdirSync(modules);
  fs.symlinkSync(root, path.join(modules, 'streambed'));
  for (const name of ['@types', 'prom-client'])
    fs.symlinkSync(path.join(root, 'node_modules', name), path.join(modules, name));
  const compiled = await node(require.resolve('typescript/bin/tsc'), '--skipLibCheck');
  expect(compiled).toMatchObject({ stdout: '', status: 0 });
});

afterAll(() => {
  for (const { child } of instances) child.kill('SIGKILL');
});

test('its unit test passes', async () => {
  expect(await node('--test', 'dist/topology.test.js')).toMatchObject({
    stdout: expect.stringMatching(/pass 1\n.*fail 0\n/),
    status: 0,
  });
});

test('a second run on the embedded log adds to the balance', async () => {
  expect(shownIn(4)).toHaveLength(2);
  for (const [, stdout] of shownIn(4))
    expect(await node('dist/local.js')).toMatchObject({ stdout, status: 0 });
});

test('on Kafka, balances survive a second instance and a lost disk, and metrics show', async () => {
  const first = await startInstance(await freePort());
  expect(first.output).toContain('runs tasks [0_0, 0_1, 0_2, 0_3]');
  await followRequests(5, { 8080: first });
  await followRequests(6, { 8080: first });
  expect(await first.call('/accounts/alice', '12.5')).toBe('not cents\n');

  const second = await startInstance(await freePort());
  await eventually(() => expect(second.output).toMatch(/runs tasks \[0_\d, 0_\d\]/));
  for (const instance of [first, second]) await followRequests(6, { 8080: instance });
  expect(await second.call('/accounts/alice', '250')).toBe('accepted\n');
  await second.stop();
  await followRequests(8, { 8080: first });
  await first.stop();

  const stateDir = path.join(project, 'state', String(first.port));
  fs.rmSync(stateDir, { recursive: true });
  const restarted = await startInstance(first.port);
  expect(restarted.output).toMatch(new RegExp(`restored ${id}-balances-changelog/1: 0\\.\\.[1-9]`));
  await followRequests(8, { 8080: restarted });

  const [[grep, setting]] = shownIn(9);
  const command = grep.replace('state/8080', `state/${first.port}`);
  expect(await run('sh', ['-c', command], { cwd: project })).toMatchObject({ stdout: setting });

  await followRequests(10, { 8080: restarted });
  const [, series] = shownIn(10).at(-1);
  await eventually(async () => {
    const scraped = (await restarted.call('/metrics')).split('\n');
    expect(scraped).toEqual(expect.arrayContaining(series.trimEnd().split('\n')));
  });
  await restarted.stop();
});
