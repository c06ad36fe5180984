// One binding in a process of its own. Arguments: its name, its directory, and the peers' directory.
// A request is ["read", file], answered with 0, or [operation], answered with a checksum.
import fs from 'node:fs';
import { createRequire } from 'node:module';
import path from 'node:path';
import readline from 'node:readline';
import type { Engine } from './engine';
import { PEERS } from './peers';
import { WITH_DEFAULTS, openStreambed } from './streambed';
import { type Operation, Records } from './workload';

const METHODS = {
  'batch-write': 'batchWrite',
  compact: 'compact',
  scan: 'scan',
  get: 'get',
  'multi-get': 'multiGet',
  'read-modify-write': 'readModifyWrite',
  put: 'put',
} as const satisfies Record<Operation, keyof Engine>;

async function serve(name: string, directory: string, peers: string): Promise<void> {
  const load = createRequire(path.join(peers, 'package.json'));
  const engine = await (PEERS[name]?.(directory, load) ??
    openStreambed(directory, { defaults: name === WITH_DEFAULTS }));
  let records = new Records(Buffer.alloc(0));
  for await (const line of readline.createInterface(process.stdin)) {
    const request = JSON.parse(line) as ['read', string] | [Operation];
    let answer: unknown;
    if (request[0] === 'read') records = new Records(fs.readFileSync(request[1]));
    else answer = await engine[METHODS[request[0]]](records);
    console.log(typeof answer === 'number' ? answer : 0);
  }
  await engine.close();
}

serve(...(process.argv.slice(2) as [string, string, string])).catch((error: unknown) => {
  console.error(error);
  process.exit(1);
});
