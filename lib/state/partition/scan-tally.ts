// Counts a store's open scans, for a gauge. An abandoned scan never reports its end, and holds no
// resources. So a scan that has fetched no page in this minute or the last counts as ended.

const PERIOD_MS = 60_000;

interface Tally {
  readonly period: number;
  open: number;
}

const periodNow = (): number => Math.floor(performance.now() / PERIOD_MS);

export class ScanTally {
  private current: Tally = { period: -1, open: 0 };
  private previous = this.current;

  /** Counts a scan for one page. The caller decrements the result's `open` when it leaves that. */
  enter(): Tally {
    const period = periodNow();
    if (period !== this.current.period)
      [this.previous, this.current] = [this.current, { period, open: 0 }];
    this.current.open++;
    return this.current;
  }

  get count(): number {
    const oldest = periodNow() - 1;
    const openIn = ({ period, open }: Tally): number => (period >= oldest ? open : 0);
    return openIn(this.previous) + openIn(this.current);
  }
}
