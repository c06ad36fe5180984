// Samples an app from outside while it works through its input.
import fs from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { BenchError } from './suite';

const GIVE_UP_SECONDS = 120;
const POLL_MS = 100;

export interface Moment {
  readonly seconds: number;
  readonly committed: number;
}

/** Takes `figures` until `committed` reaches `records`. The gap is the longest between commits. */
export async function watch<T>(
  committed: () => Promise<number>,
  records: number,
  figures: () => T,
): Promise<{ samples: (Moment & T)[]; longestGapSeconds: number }> {
  const startedAt = performance.now();
  const samples = [];
  let longestGapSeconds = 0;
  for (let last: Moment = { committed: 0, seconds: 0 }; last.committed < records;) {
    await sleep(POLL_MS);
    const sample = {
      committed: await committed(),
      seconds: (performance.now() - startedAt) / 1000,
      ...figures(),
    };
    samples.push(sample);
    longestGapSeconds = Math.max(longestGapSeconds, sample.seconds - last.seconds);
    if (longestGapSeconds > GIVE_UP_SECONDS) throw new BenchError('the app stopped committing.');
    if (sample.committed > last.committed) last = sample;
  }
  return { samples, longestGapSeconds };
}

/** Files may vanish meanwhile. */
export function bytesUnder(directory: string): number {
  return fs
    .readdirSync(directory, { recursive: true, encoding: 'utf8' })
    .map((name) => fs.statSync(path.join(directory, name), { throwIfNoEntry: false }))
    .reduce((sum, stat) => sum + (stat?.size ?? 0), 0);
}
