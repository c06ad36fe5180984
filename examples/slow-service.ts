// Keeps a slow HTTP service in step with a table topic that changes faster than the service can
// follow. `latestOnly` skips the prices that are out of date, and always delivers the newest.
import { once } from 'node:events';
import http from 'node:http';
import type { AddressInfo } from 'node:net';
import { text as readText } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { KafkaStreams, Serdes, StreamsBuilder } from 'streambed';

const PRODUCTS = ['apples', 'bread', 'cheese', 'dates', 'eggs'];
const ROUNDS = 200;
const SERVICE_DELAY_MS = 100;

const prices = { key: Serdes.string, value: Serdes.long };

/** Stands in for somebody else's service: PUT /PRODUCT sets a price, and DELETE removes it. */
async function startService() {
  const service = { url: '', requests: 0, prices: new Map<string, string>() };
  const server = http.createServer((request, response) => {
    const product = decodeURIComponent(request.url?.slice(1) ?? '');
    service.requests++;
    Promise.all([readText(request), sleep(SERVICE_DELAY_MS)]).then(
      ([price]) => {
        if (request.method === 'DELETE') service.prices.delete(product);
        else service.prices.set(product, price);
        response.writeHead(204).end();
      },
      () => response.destroy(),
    );
  });
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  service.url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return service;
}

function topologyFor(topic: string, url: string) {
  const builder = new StreamsBuilder();
  builder
    .table(topic, prices)
    .toStream()
    .foreachAsync(
      // A call can be repeated after a crash, so it sets the price and does not add to it.
      async (product, price, { signal }) => {
        const request = price === null ? { method: 'DELETE' } : { method: 'PUT', body: `${price}` };
        const response = await fetch(`${url}/${encodeURIComponent(product)}`, {
          ...request,
          signal,
        });
        if (!response.ok) throw new Error(`The service answered ${response.status}`);
      },
      { name: 'publish', concurrency: 4, timeoutMs: 10_000, latestOnly: true },
    );
  return builder.build();
}

async function main(): Promise<void> {
  const { values: flags } = parseArgs({
    options: { brokers: { type: 'string' }, 'state-dir': { type: 'string' } },
  });
  const service = await startService();
  const topic = 'slow-service-prices';
  const app = new KafkaStreams(topologyFor(topic, service.url), {
    applicationId: 'slow-service',
    ...(flags.brokers !== undefined && { brokers: flags.brokers.split(',') }),
    stateDir: flags['state-dir'],
    topics: { [topic]: { partitions: 2, config: { 'cleanup.policy': 'compact' } } },
  });
  await app.start();
  try {
    const input = app.input(topic, prices);
    for (let round = 1; round <= ROUNDS; round++) {
      const sent = PRODUCTS.map((product, index) => input.send(product, 1000 * index + round));
      if (round % 10 === 0) await Promise.all([...sent, sleep(20)]);
    }
    await input.send('dates', null);
    await app.drain();
  } finally {
    await app.close();
  }
  for (const [product, price] of [...service.prices].sort()) console.log(`${product}\t${price}`);
  console.log(`${ROUNDS * PRODUCTS.length + 1} changes took ${service.requests} requests`);
}

main().catch((error: unknown) => {
  console.error(`slow-service: ${(error as Error).message}`);
  process.exitCode = 1;
});
