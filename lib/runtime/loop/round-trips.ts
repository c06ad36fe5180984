// Tells the time that any commit spends on round trips from the time that its size adds. A smaller
// size would not shorten the round trips, and would only leave the app ever further behind.

/** So many full commits in a row must be slow before a probe asks why. */
const SLOW_COMMITS = 3;
/**
 * The first commit of a probe was filled while the last one was under way. The second may wait for
 * a throttle that the first has earned, so only the third is sure to show the round trips.
 */
const PROBE_COMMITS = 3;
/** The time between two probes, in slow commits. */
const PROBE_PAUSE = 30;
/** The weight of the old estimate against a small commit that was slower. */
const INERTIA = 4;

export class RoundTrips {
  /** The time of the fastest commit, until small commits show that it has risen. */
  fixedMs = Infinity;
  private slowCommits = 0;
  private probe: { commitsLeft: number; slowMs: number; fastestMs: number } | undefined;
  private nextProbeAtMs = -Infinity;

  constructor(private readonly longestMs: number) {}

  /** Commits should be small. */
  get isProbing(): boolean {
    return this.probe !== undefined;
  }

  noteCommit(tookMs: number, isSmall: boolean): void {
    const { probe } = this;
    if (probe) {
      probe.fastestMs = Math.min(probe.fastestMs, tookMs);
      if (--probe.commitsLeft === 0) {
        this.probe = undefined;
        // Even a small commit takes some time for its size.
        if (isSmall && probe.fastestMs > probe.slowMs / 4) this.fixedMs = probe.fastestMs;
      }
    } else if (isSmall && this.fixedMs < tookMs) {
      this.fixedMs += (tookMs - this.fixedMs) / INERTIA;
    }
    this.fixedMs = Math.min(this.fixedMs, tookMs, this.longestMs);
  }

  /** `isSlow` says that the commit took long enough to hold the size of the next ones back. */
  noteFullCommit(tookMs: number, isSlow: boolean, nowMs: number): void {
    this.slowCommits = isSlow ? this.slowCommits + 1 : 0;
    if (this.slowCommits < SLOW_COMMITS || nowMs < this.nextProbeAtMs || this.probe) return;
    this.probe = { commitsLeft: PROBE_COMMITS, slowMs: tookMs, fastestMs: tookMs };
    this.nextProbeAtMs = nowMs + PROBE_PAUSE * tookMs;
  }
}
