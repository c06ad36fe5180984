import { BATCHES_IN_FLIGHT, type Records, mark, modify } from './workload';

type Later<T> = T | Promise<T>;

/** One binding's loops. Those that read give a checksum. */
export interface Engine {
  batchWrite(records: Records): Later<unknown>;
  compact(): Later<unknown>;
  scan(): Later<number>;
  get(records: Records): Later<number>;
  multiGet(records: Records): Later<number>;
  readModifyWrite(records: Records): Later<unknown>;
  put(records: Records): Later<unknown>;
  close(): Later<unknown>;
}

/** A binding with no synchronous call for one key is fastest with many calls under way. */
const CALLS_IN_FLIGHT = 64;

async function callsInFlight(
  count: number,
  call: (index: number) => Promise<unknown>,
): Promise<void> {
  let next = 0;
  await inLanes(CALLS_IN_FLIGHT, async () => {
    while (next < count) await call(next++);
  });
}

function inLanes(lanes: number, lane: () => Promise<void>): Promise<unknown> {
  return Promise.all(Array.from({ length: lanes }, lane));
}

function batchesInFlight(records: Records, work: (batch: Records) => Promise<unknown>) {
  const batches = records.batches();
  return inLanes(BATCHES_IN_FLIGHT, async () => {
    for (const batch of batches) await work(batch);
  });
}

/** The loops of a binding that reads and writes batches off the event loop. */
export function batchedLoops(
  getMany: (keys: Buffer[]) => Promise<(Buffer | undefined)[]>,
  putMany: (keys: Buffer[], valueAt: (index: number) => Buffer) => Promise<unknown>,
): Pick<Engine, 'batchWrite' | 'multiGet' | 'readModifyWrite'> {
  return {
    batchWrite: (records) =>
      batchesInFlight(records, (batch) => putMany(batch.keys(), (index) => batch.value(index))),
    async multiGet(records) {
      let checksum = 0;
      await batchesInFlight(records, async (batch) => {
        const keys = batch.keys();
        const values = await getMany(keys);
        checksum = keys.reduce((sum, key, at) => (sum + mark(key, values[at]!)) | 0, checksum);
      });
      return checksum;
    },
    readModifyWrite: (records) =>
      batchesInFlight(records, async (batch) => {
        const keys = batch.keys();
        const values = await getMany(keys);
        await putMany(keys, (index) => modify(values[index]!));
      }),
  };
}

export function getEach(records: Records, get: (key: Buffer) => Buffer | undefined): number {
  let checksum = 0;
  for (let index = 0; index < records.count; index++) {
    const key = records.key(index);
    checksum = (checksum + mark(key, get(key)!)) | 0;
  }
  return checksum;
}

export async function getEachAsync(records: Records, get: (key: Buffer) => Promise<Buffer>) {
  let checksum = 0;
  await callsInFlight(records.count, async (index) => {
    const key = records.key(index);
    const value = await get(key);
    checksum = (checksum + mark(key, value)) | 0;
  });
  return checksum;
}

export function putEach(records: Records, put: (key: Buffer, value: Buffer) => unknown): void {
  for (let index = 0; index < records.count; index++) put(records.key(index), records.value(index));
}

export function putEachAsync(
  records: Records,
  put: (key: Buffer, value: Buffer) => Promise<unknown>,
): Promise<void> {
  return callsInFlight(records.count, (index) => put(records.key(index), records.value(index)));
}
