// A read-only schema registry on loopback, with the schemas of java/avro/orders.avpr.
import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import type { AddressInfo } from 'node:net';
import path from 'node:path';
import { text } from 'node:stream/consumers';
import type { RaceJob } from './protocol';

const PROTOCOL = 'bench/java/avro/orders.avpr';
const SUBJECT_NOT_FOUND = 40401;

/** A schema's id is its place in the protocol, counted from 1. The server ends with the process. */
export async function startRegistry(root: string): Promise<RaceJob['avro']> {
  const { namespace, types } = JSON.parse(fs.readFileSync(path.join(root, PROTOCOL), 'utf8')) as {
    namespace: string;
    types: { name: string }[];
  };
  const schemas = types.map((type) => JSON.stringify({ namespace, ...type }));
  const answer = (url: string, body: string) => {
    if (url === '/contexts') return ['.'];
    const id = /^\/schemas\/ids\/(\d+)/.exec(url)?.[1];
    if (id !== undefined) return { schema: schemas[Number(id) - 1] };
    if (body === '') return undefined;
    const asked = JSON.parse((JSON.parse(body) as { schema: string }).schema) as { name: string };
    return { id: 1 + types.findIndex(({ name }) => asked.name.endsWith(name)) };
  };
  const server = http.createServer((request, response) => {
    void text(request).then((body) => {
      const found = answer(request.url!, body);
      response.writeHead(found ? 200 : 404, { connection: 'close' });
      response.end(JSON.stringify(found ?? { error_code: SUBJECT_NOT_FOUND }));
    });
  });
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, schemas };
}
