// Counts a store's scans in progress. A scan that is abandoned never says so, and holds nothing, so
// one that has fetched no page in this minute or the last is taken to be over.

const PERIOD_MS = 60_000;

interface Tally {
  readonly period: number;
  open: number;
}

const periodNow = (): number => Math.floor(performance.now() / PERIOD_MS);

export class ScanTally {
  private current: Tally = { period: -1, open: 0 };
  private previous = this.current;

  /** Counts a scan while it is in one page. Leaving the page takes 1 from the result's `open`. */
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
