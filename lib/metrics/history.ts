// Remembers running totals between readings, for rates and so that counters survive a reopening.
import type { Totals } from './metric';

/** Rates and ratios look back at least this far. */
const WINDOW_MS = 30_000;

/** Totals at one moment, by name. RocksDB has hundreds, so they are looked up and never copied. */
export type Counts = (name: string) => number;

export function countsOf(counts: Record<string, number>): Counts {
  return (name) => counts[name]!;
}

interface Mark {
  readonly atMs: number;
  readonly counts: Counts;
}

interface Series {
  /** The task or store that counts. One that replaces it starts from 0. */
  readonly source: object;
  /** What earlier sources had counted. */
  readonly carried: Counts | undefined;
  readonly latest: Counts;
  /** Rates are measured from the older mark, so that frequent readings cannot shorten them. */
  readonly marks: readonly [older: Mark, newer: Mark];
}

/** The totals of one app or task, and of its stores. */
export class History {
  private readonly series = new Map<string, Series>();

  /** `sinceMs` is a time before which nothing was counted. */
  constructor(private readonly sinceMs: number) {}

  /** `counted` is all that `source` has counted in its life. */
  advance(
    key: string,
    source: object,
    counted: Counts,
    atMs: number,
  ): Totals & { isCarried: boolean } {
    const before = this.series.get(key);
    const carried = before?.source === source ? before.carried : before?.latest;
    const latest = carried ? (name: string) => carried(name) + counted(name) : counted;
    const origin: Mark = { atMs: this.sinceMs, counts: () => 0 };
    let marks = before?.marks ?? ([origin, origin] as const);
    if (atMs - marks[1].atMs >= WINDOW_MS) marks = [marks[1], { atMs, counts: latest }];
    this.series.set(key, { source, carried, latest, marks });
    const [start] = marks;
    return {
      total: latest,
      growth: (name) => latest(name) - start.counts(name),
      isCarried: carried !== undefined,
      seconds: (atMs - start.atMs) / 1000,
    };
  }
}
