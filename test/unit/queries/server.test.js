'use strict';
const { execFileSync } = require('node:child_process');
const { once } = require('node:events');
const fs = require('node:fs');
const http = require('node:http');
const net = require('node:net');
const path = require('node:path');
const { eventually, temporaryDirectory } = require('../../support');
const { pack } = require('../../support/records');
const support = require('./support');

const { Fleet, TOKEN, addressOf, collect, failure, fill, rowOn, settled, someRows } = support;
const fleet = new Fleet();
const rows = someRows(20);
const guarded = { queries: { port: 0, token: TOKEN } };
const portOf = (app) => Number(new URL(addressOf(app)).port);
const announcements = () =>
  fleet.cluster
    .records('app-streambed-control')
    .filter(({ key }) => String(key).startsWith('member/'));

/** Asks the first instance that started for partition 0, as another would, but for the changes given. */
async function post(app, { fields, headers, body, route = '/v1/scan', method = 'POST' } = {}) {
  const request = http.request(addressOf(app) + route, {
    method,
    agent: false,
    headers: { 'content-type': 'application/x-streambed-query', ...headers },
  });
  const question = {
    ...{
      applicationId: 'app',
      processId: JSON.parse(announcements()[0].value).processId,
      store: 'rows',
    },
    ...{ partition: 0, partitionCount: 4, lower: '', reverse: false, stale: false },
    ...{ maxRows: 10, maxBytes: 1000, ...fields },
  };
  const [response] = await once(request.end(body ?? JSON.stringify(question)), 'response');
  return `${response.statusCode} ${Buffer.concat(await collect(response))}`;
}

async function connectTo(app) {
  const socket = net.connect(portOf(app), '127.0.0.1').on('error', () => undefined);
  const closed = new Promise((resolve) => socket.resume().on('close', resolve));
  await once(socket, 'connect');
  return { socket, closed };
}

/** The first app's lookup of a row of the second. */
async function crossLookup(apps) {
  await settled(apps);
  await fill(apps, rows);
  const [key, value] = rowOn(apps[1], rows);
  await eventually(() => apps[0].metadataForKey('rows', key).active !== undefined);
  const get = (timeoutMs) => apps[0].query('rows', { timeoutMs }).get(key);
  const fails = (...how) => eventually(() => expect(get(200)).rejects.toEqual(failure(...how)));
  return { key, value, get, fails };
}

describe('options', () => {
  const pem = '-----BEGIN SECRET';
  const refusals = [
    [{}, 'needs a port'],
    [{ port: 1, host: '0.0.0.0' }, 'token is needed'],
    [{ port: 1, host: 'app.example', token: undefined }, 'token is needed'],
    [{ port: 1, host: '127.0.0.1.example' }, 'token is needed'],
    [{ port: 1, address: 'http://app.example' }, 'token is needed'],
    ...['0.0.0.0', '::', '0', '0:0::0'].map((host) => [
      { port: 1, host, token: TOKEN },
      'address is needed',
    ]),
    [{ address: 'http://0.0.0.0:1' }, 'wildcard'],
    [{ address: 'app.example:1' }, 'must be a URL'],
    [{ address: 'http://user:SECRET@app.example' }, 'no credentials'],
    [{ address: 'http://app.example', host: '::1' }, 'no use for host'],
    [{ port: 0, address: 'http://127.0.0.1:1' }, 'cannot be 0'],
    [{ port: 1, host: 'app.example:1' }, 'no port'],
    [{ port: 1, token: 'SECRET' }, '16 to 1024'],
    [{ port: 1, token: '' }, '16 to 1024'],
    [{ port: 1, tls: { key: pem } }, 'both key and cert'],
    [{ port: 1, tls: { key: '/SECRET.pem', cert: pem } }, 'not its path'],
    [{ port: 1, address: 'http://127.0.0.1:1', tls: { key: pem, cert: pem } }, 'https'],
  ];
  test.each(refusals)('%j is refused, and shows no secret', (queries, problem) => {
    expect(() => fleet.create({ queries })).toThrow(failure('INVALID_OPTION', problem));
    expect(() => fleet.create({ queries })).not.toThrow('SECRET');
  });

  test('a mounted handler needs a token', () => {
    for (const queries of [undefined, { address: 'http://app.example' }])
      expect(() => fleet.create({ queries }).queryHandler()).toThrow('needs a token');
  });

  test('a port in use fails the start, and a closed app frees its port at once', async () => {
    const [first] = await fleet.start({});
    const port = portOf(first);
    expect(addressOf(first)).toBe(`http://127.0.0.1:${port}`);
    await expect(fleet.create({ queries: { port } }).start()).rejects.toEqual(
      failure('LISTEN_FAILED', `127.0.0.1:${port}`, 'in use'),
    );
    const { socket, closed } = await connectTo(first);
    socket.write('POST /v1/scan HTTP/1.1\r\n');
    await Promise.all([first.close(), closed]);
    const hasty = fleet.create({ queries: { port } });
    await Promise.all([expect(hasty.start()).rejects.toEqual(failure('CLOSED')), hasty.close()]);
    expect(portOf((await fleet.start({ queries: { port } }))[0])).toBe(port);
  });
});

describe('requests', () => {
  test('only a well-formed question for this instance gets rows', async () => {
    const [app] = await fleet.start({ queries: { port: 0, maxRequestBytes: 1024 } });
    await fill([app], [['key', 'value']], { partition: 0 });
    const long = 'x'.repeat(2000);
    for (const [changes, reply] of [
      [{ headers: { origin: 'http://page.example' } }, /^403 .*web pages/],
      [{ headers: { host: 'page.example' } }, /^403 .*loopback/],
      [{ headers: { host: 'localhost.page.example:80' } }, /^403 .*loopback/],
      [{ headers: { 'content-type': 'text/plain' } }, /^415/],
      [{ method: 'GET', body: '' }, /^405/],
      [{ route: '/v2/scan' }, /^404 .*\/v1\/scan/],
      [{ body: '{' }, /^400/],
      [{ body: 'null' }, /^400/],
      [{ fields: { partition: -1 } }, /^400 .*partition/],
      [{ fields: { lower: '!' } }, /^400 .*lower/],
      [{ body: long }, /^413/],
      [{ body: long, headers: { 'transfer-encoding': 'chunked' } }, /^413/],
      [{ fields: { applicationId: 'other' } }, /^503 .*another application/],
      [{ fields: { processId: 'other' } }, /^503 .*not the instance/],
      [{ fields: { store: 'other' } }, /^503 .*no store "other"/],
      [{ fields: { partition: 4 } }, /^503 .*does not run/],
      [{ fields: { partitionCount: 2 } }, /^503 .*4 partitions/],
      [{ fields: { addedLater: 1 } }, /^200 .*keyvalue$/s],
    ])
      expect(await post(app, changes)).toMatch(reply);
  });

  test('the token is required, and is never logged or published', async () => {
    const other = { queries: { port: 0, token: `${TOKEN}-not` } };
    const apps = await fleet.start(guarded, other);
    expect(await post(apps[0])).toMatch(/^401/);
    const headers = { authorization: `Bearer ${TOKEN}`, host: 'app.example' };
    const { partition } = apps[0].metadataForStore('rows').find(({ active }) => active?.isLocal);
    expect(await post(apps[0], { headers, fields: { partition } })).toMatch(/^200/);
    const { get, fails } = await crossLookup(apps);
    await fails('QUERY_REFUSED', 'same queries.token');
    const texts = [
      (await get(100).catch((error) => error)).stack,
      ...apps.flatMap((app) => app.said),
      ...announcements().map(({ value }) => value),
    ];
    expect(texts.join()).not.toContain(TOKEN);
  });

  test('slow and silent clients are dropped', async () => {
    const [app] = await fleet.start({ queries: { port: 0, requestTimeoutMs: 100 } });
    const head = 'POST /v1/scan HTTP/1.1\r\nhost: localhost\r\n';
    const type = 'content-type: application/x-streambed-query\r\n';
    const [silent, inHead, inBody] = await Promise.all([app, app, app].map(connectTo));
    inHead.socket.write(`${head}x: `);
    inBody.socket.write(`${head}${type}content-length: 100000\r\n\r\n`);
    const drip = setInterval(() => [inHead, inBody].map(({ socket }) => socket.write('x')), 20);
    await Promise.all([silent, inHead, inBody].map(({ closed }) => closed));
    clearInterval(drip);
    await eventually(async () => expect(await post(app)).toMatch(/^200/));
  });

  test('connections past the limit are dropped', async () => {
    const queries = { port: 0, maxConnections: 1, requestTimeoutMs: 600_000 };
    const [app] = await fleet.start({ queries });
    const { socket } = await connectTo(app);
    await expect(post(app)).rejects.toMatchObject({ code: expect.stringMatching(/RESET|PIPE/) });
    socket.destroy();
    await eventually(async () => expect(await post(app)).toMatch(/^200/));
  });

  test.each([0, 1])('a row or key past the limit of instance %i is TOO_LARGE', async (strict) => {
    const limited = { queries: { port: 0, maxReplyBytes: 1024, maxRequestBytes: 1024 } };
    const apps = await fleet.start(...[0, 1].map((at) => (at === strict ? limited : {})));
    const { key, get } = await crossLookup(apps);
    await fill(apps, [[key, 'x'.repeat(2000)]]);
    const query = apps[0].query('rows');
    await expect(get()).rejects.toEqual(failure('TOO_LARGE', 'maxReplyBytes'));
    await expect(collect(query.all())).rejects.toEqual(failure('TOO_LARGE'));
    await expect(query.range({ gt: 'x'.repeat(2000) }).next()).rejects.toEqual(
      failure('TOO_LARGE', 'maxRequestBytes'),
    );
    expect(await apps[1].query('rows').get(key)).toHaveLength(2000);
  });
});

describe("in the user's server", () => {
  test('it answers with or without its prefix, and not once the app is closed', async () => {
    const apps = [await fleet.mounted(), await fleet.mounted()];
    const { value, get, fails } = await crossLookup(apps);
    const urls = [];
    apps[1].front = (request, _response, next) => {
      urls.push(request.url);
      request.url = request.url.slice('/internal/streambed'.length);
      next();
    };
    expect(await get()).toBe(value);
    expect(urls).toContain('/internal/streambed/v1/scan');
    expect(await collect(apps[1].query('rows').all())).toEqual(rows);
    apps[1].front = (request, _response, next) => request.resume().on('end', next);
    await fails('QUERY_REFUSED', 'body parser');

    const address = addressOf(apps[0]);
    await apps[0].close();
    const stopped = { metadataForStore: () => [{ active: { isLocal: true, address } }] };
    const headers = { authorization: `Bearer ${TOKEN}` };
    expect(await post(stopped, { headers })).toMatch(/^503 .*stopped/);
  });

  test('no odd reply passes for "not found", and no redirect is followed', async () => {
    const apps = [await fleet.mounted(), await fleet.mounted()];
    const { key, fails } = await crossLookup(apps);
    const bystander = jest.fn((_request, response) => response.end());
    const { url: location } = await fleet.serve(bystander);
    const asPage = { 'content-type': 'application/x-streambed-page' };
    const page = (batch, { length = batch.length, more = 0 } = {}) =>
      Buffer.concat([Buffer.of(length, 0, 0, 0, more), batch]);
    const row = (name) => pack([{ key: Buffer.from(name), value: Buffer.from('v') }]);
    for (const [status, headers, body, problem] of [
      [200, {}, '', 'other than Streambed'],
      [404, {}, 'Not found', 'status 404'],
      [307, { location }, '', 'status 307'],
      [200, asPage, '', 'damaged'],
      [200, asPage, page(Buffer.alloc(0), { length: 43 }), 'damaged'],
      [200, asPage, page(Buffer.alloc(0), { more: 1 }), 'damaged'],
      [200, asPage, page(row(key).subarray(0, 20)), 'damaged'],
      [200, asPage, page(row(key).subarray(0, -1)), 'damaged'],
      [200, asPage, page(row('another key')), 'damaged'],
      [200, { ...asPage, 'content-length': 99 }, page(Buffer.alloc(0)), 'does not answer'],
    ]) {
      apps[1].front = (_request, response) => response.writeHead(status, headers).end(body);
      await fails('STORE_NOT_READY', problem);
    }
    expect(bystander).not.toHaveBeenCalled();
  });
});

describe('TLS', () => {
  function selfSigned() {
    const cwd = temporaryDirectory();
    const command =
      'req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=test -keyout key -out cert ' +
      '-addext subjectAltName=IP:127.0.0.1';
    execFileSync('openssl', command.split(' '), { cwd, stdio: 'pipe' });
    const [key, cert] = ['key', 'cert'].map((name) => fs.readFileSync(path.join(cwd, name)));
    return { key, cert, ca: cert };
  }
  const over = (tls) => ({ queries: { port: 0, token: TOKEN, tls } });
  let one, two;
  beforeAll(() => {
    [one, two] = [selfSigned(), selfSigned()];
  });

  test('instances that trust each other answer, and close during a handshake', async () => {
    const apps = await fleet.start(over(one), over(one));
    expect(addressOf(apps[0])).toMatch(/^https:/);
    const { value, get } = await crossLookup(apps);
    expect(await get()).toBe(value);
    const { closed } = await connectTo(apps[1]);
    await Promise.all([apps[1].close({ timeoutMs: 9000 }), closed]);
  });

  test('a certificate from another authority is refused', async () => {
    const { fails } = await crossLookup(await fleet.start(over(one), over(two)));
    await fails('QUERY_REFUSED', 'not trusted', 'queries.tls.ca');
  });

  test('the token is not sent to an instance without TLS', async () => {
    const apps = [...(await fleet.start(over(one))), await fleet.mounted()];
    apps[1].front = jest.fn();
    await (await crossLookup(apps)).fails('QUERY_REFUSED', 'no TLS');
    expect(apps[1].front).not.toHaveBeenCalled();
  });

  test('a key that does not fit the certificate fails the start', async () => {
    await expect(fleet.create(over({ ...one, key: two.key })).start()).rejects.toEqual(
      failure('INVALID_OPTION', 'queries.tls'),
    );
  });
});
