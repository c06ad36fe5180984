// Serves one table over HTTP from two processes. Each holds half of the rows, and answers for all.
import { fork } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import http from 'node:http';
import type { AddressInfo } from 'node:net';
import path from 'node:path';
import { parseArgs } from 'node:util';
import { KafkaStreams, Serdes, StreambedError, StreamsBuilder } from 'streambed';

const USAGE = `Usage: npm run table-server -- --brokers HOST:PORT [--port N] [--state-dir DIR] [--application-id ID]

Starts two instances on ports N (default 8080; 0 picks free ones) and N + 1. Either one answers:
  PUT /rows/KEY         stores the body       GET /rows/KEY      reads it
  DELETE /rows/KEY      deletes the row       GET /owners/KEY    says which instance has it
  GET /rows?prefix=P&after=KEY                lists up to 100 rows in key order

"npm run kafka" starts a throwaway broker, and prints its HOST:PORT.`;

const INSTANCES = 2;
const PAGE_ROWS = 100;
const MAX_VALUE_BYTES = 64 << 10;
/** Where the instances reach each other. */
const INTERNAL = '/streambed';

function readFlags() {
  try {
    const { values } = parseArgs({
      options: {
        brokers: { type: 'string' },
        port: { type: 'string', default: '8080' },
        'state-dir': { type: 'string', default: 'streambed-state' },
        'application-id': { type: 'string', default: 'table-server' },
        instance: { type: 'string' },
      },
    });
    const { brokers, port } = values;
    if (brokers === undefined) throw new Error('--brokers is needed.');
    if (!/^\d+$/.test(port) || Number(port) > 65534) throw new Error('--port takes 0 to 65534.');
    return { ...values, brokers, port: Number(port) };
  } catch (error) {
    console.error(`table-server: ${(error as Error).message}\n\n${USAGE}`);
    process.exit(1);
  }
}

const flags = readFlags();
const topic = `${flags['application-id']}-rows`;
const text = { key: Serdes.string, value: Serdes.string };
const builder = new StreamsBuilder();
const table = builder.table(topic, { ...text, store: 'rows' });

type Reply = [status: number, body: unknown];

async function listRows(app: KafkaStreams, parameters: URLSearchParams): Promise<Reply> {
  const [prefix, gt] = ['prefix', 'after'].map((name) => parameters.get(name) ?? undefined);
  const rows = [];
  for await (const row of app.query(table).range({ prefix, gt })) {
    if (rows.push(row) === PAGE_ROWS) break;
  }
  return [200, rows];
}

async function route(app: KafkaStreams, request: http.IncomingMessage): Promise<Reply> {
  const { pathname, searchParams } = new URL(`http://localhost${request.url ?? ''}`);
  if (request.method === 'GET' && pathname === '/rows') return listRows(app, searchParams);
  const [, collection = '', encodedKey = ''] = /^\/(\w+)\/([^/]+)$/.exec(pathname) ?? [];
  const key = decodeURIComponent(encodedKey);
  switch (`${request.method ?? ''} ${collection}`) {
    case 'GET rows': {
      const value = await app.query(table).get(key);
      return value === undefined ? [404, { error: 'No such row' }] : [200, { key, value }];
    }
    case 'GET owners':
      return [200, app.metadataForKey(table, key)];
    case 'PUT rows': {
      if (!(Number(request.headers['content-length']) <= MAX_VALUE_BYTES))
        return [413, { error: `A value needs a Content-Length of at most ${MAX_VALUE_BYTES}` }];
      const value = Buffer.concat((await request.toArray()) as Buffer[]).toString();
      await app.input(topic, text).send(key, value);
      return [202, { key, value }];
    }
    case 'DELETE rows':
      await app.input(topic, text).send(key, null);
      return [202, { key }];
    default:
      return [404, { error: 'No such route' }];
  }
}

function replyTo(error: Error): Reply {
  if (!(error instanceof StreambedError))
    return [error instanceof URIError ? 400 : 500, { error: error.message }];
  const isPassing = ['STORE_NOT_READY', 'INVALID_STATE', 'CLOSED'].includes(error.code);
  return [isPassing ? 503 : 500, { error: error.message }];
}

async function runInstance(index: number): Promise<void> {
  const server = http.createServer().listen(flags.port && flags.port + index, '127.0.0.1');
  await once(server, 'listening');
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;

  const app = new KafkaStreams(builder.build(), {
    applicationId: flags['application-id'],
    brokers: flags.brokers.split(','),
    stateDir: path.join(flags['state-dir'], `instance-${index}`),
    topics: { [topic]: { partitions: 4, config: { 'cleanup.policy': 'compact' } } },
    queries: { address: url + INTERNAL, token: process.env.TABLE_SERVER_TOKEN },
  });
  const answerInstance = app.queryHandler();
  server.on('request', (request, response) => {
    if (request.url?.startsWith(`${INTERNAL}/`)) {
      answerInstance(request, response);
      return;
    }
    void route(app, request)
      .catch(replyTo)
      .then(([status, body]) => {
        response.writeHead(status, { 'content-type': 'application/json' });
        response.end(`${JSON.stringify(body)}\n`);
      });
  });

  const stop = (): void => void app.close().then(() => process.exit(), fail);
  for (const event of ['SIGINT', 'SIGTERM', 'disconnect']) process.on(event, stop);
  app.on('error', fail);
  await app.start();
  console.log(`Instance ${index} (process ${process.pid}) serves ${url}/rows`);
}

function fail(error: unknown): void {
  // start() rejects if the app is closed while it starts.
  if (error instanceof StreambedError && error.code === 'CLOSED') return;
  console.error(`table-server: ${(error as Error).message}`);
  process.exit(1);
}

function startInstances(): void {
  const env = { ...process.env, TABLE_SERVER_TOKEN: randomUUID() };
  for (let index = 0; index < INSTANCES; index++) {
    const child = fork(__filename, [...process.argv.slice(2), `--instance=${index}`], { env });
    child.on('exit', (status) => {
      if (status !== 0) process.exitCode = 1;
    });
    for (const signal of ['SIGINT', 'SIGTERM'] as const) process.on(signal, () => child.kill());
  }
}

if (flags.instance === undefined) startInstances();
else runInstance(Number(flags.instance)).catch(fail);
