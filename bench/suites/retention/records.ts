// The retention suite's input: ever new keys, with two records each, evenly spread over time.
import { randomFillSync } from 'node:crypto';

export const WORKLOADS = ['window', 'join', 'suppress', 'ttl'] as const;
export type Workload = (typeof WORKLOADS)[number];

export const PERIODS = 200;
/** Twice the shortest segment, which gives the segments of any longer retention. */
export const PERIOD_MS = 120_000;
const VALUE_BYTES = 200;

/** A value has its time, its side of the join, and noise that does not compress. */
export function* recordsOf(keysPerPeriod: number): Iterable<[key: string, value: Buffer]> {
  const start = Math.floor(Date.now() / PERIOD_MS - PERIODS) * PERIOD_MS;
  for (let key = 0; key < PERIODS * keysPerPeriod; key++) {
    const pair = randomFillSync(Buffer.allocUnsafe(2 * VALUE_BYTES));
    for (const side of [0, 1]) {
      const value = pair.subarray(side * VALUE_BYTES, (side + 1) * VALUE_BYTES);
      value.writeDoubleBE(start + Math.floor((key * PERIOD_MS) / keysPerPeriod));
      value[8] = side;
      // The noise leads, so that the order of keys is not that of time.
      yield [`${pair.toString('hex', 9, 11)}-${key}`, value];
    }
  }
}

export function timeOf(value: Buffer): number {
  return value.readDoubleBE();
}

export function isLeft(value: Buffer): boolean {
  return value[8] === 0;
}
