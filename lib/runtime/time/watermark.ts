// A watermark, and the merging of several sources' watermarks into one.

/** How far event time has come on a stream, if each input partition is in order. */
export interface Watermark {
  /** No record that the stream's sources have yet to deliver is older than this. */
  time: number;
  /** No record that an operator on the way is holding back is older than this. */
  heldFrom: number;
  /**
   * The last moment, by the monotonic clock, at which all sources were known to be idle: read to
   * their ends, which had not moved for `partitionIdleMs`. It is NOT_IDLE if they are not.
   */
  idleAtMs: number;
}

export const NOT_IDLE = -Infinity;

export function unknownWatermark(): Watermark {
  return { time: -1, heldFrom: Infinity, idleAtMs: NOT_IDLE };
}

/** The watermark of a partition that does not exist, which never holds another back. */
export const ABSENT: Readonly<Watermark> = { time: -1, heldFrom: Infinity, idleAtMs: Infinity };

/** Rises of time within this span share an entry of the history. */
const HISTORY_STEP_MS = 25;
/** How far past `partitionIdleMs` the history reaches, for idleness that is reported late. */
const HISTORY_MARGIN_MS = 10_000;

/**
 * Takes the least of several watermarks. An idle source does not simply drop out, because its next
 * record may be on its way from the producer. It counts as having reached the greatest time that
 * was seen `partitionIdleMs` before it was last known to be idle.
 */
export class WatermarkMerger {
  readonly merged = unknownWatermark();
  private greatest = -1;
  /** Oldest first. By `atMs`, the greatest time had reached `time`. */
  private readonly history: { readonly openedAtMs: number; atMs: number; time: number }[] = [];

  constructor(private readonly partitionIdleMs: number) {}

  /** Sets `merged`. `greatest` is the time that idle sources follow, as it stands at `nowMs`. */
  merge(sources: readonly Readonly<Watermark>[], greatest: number, nowMs: number): Watermark {
    if (greatest > this.greatest) this.remember(greatest, nowMs);
    let time = Infinity;
    let heldFrom = Infinity;
    let idleAtMs = Infinity;
    for (const source of sources) {
      const reached =
        source.idleAtMs === NOT_IDLE
          ? source.time
          : Math.max(source.time, this.greatestAt(source.idleAtMs - this.partitionIdleMs));
      time = Math.min(time, reached);
      heldFrom = Math.min(heldFrom, source.heldFrom);
      idleAtMs = Math.min(idleAtMs, source.idleAtMs);
    }
    const { merged } = this;
    merged.time = time;
    merged.heldFrom = heldFrom;
    merged.idleAtMs = idleAtMs;
    return merged;
  }

  private remember(time: number, nowMs: number): void {
    const { history } = this;
    this.greatest = time;
    const last = history[history.length - 1];
    if (last && nowMs - last.openedAtMs < HISTORY_STEP_MS) {
      last.atMs = nowMs;
      last.time = time;
      return;
    }
    history.push({ openedAtMs: nowMs, atMs: nowMs, time });
    const obsoleteAtMs = nowMs - this.partitionIdleMs - HISTORY_MARGIN_MS;
    while (history.length > 1 && history[1]!.atMs < obsoleteAtMs) history.shift();
  }

  private greatestAt(atMs: number): number {
    const { history } = this;
    let [low, high] = [0, history.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (history[middle]!.atMs <= atMs) low = middle + 1;
      else high = middle;
    }
    return low === 0 ? -1 : history[low - 1]!.time;
  }
}

/** The greatest time among these watermarks. */
export function greatestOf(sources: readonly Readonly<Watermark>[]): number {
  let greatest = -1;
  for (const { time } of sources) greatest = Math.max(greatest, time);
  return greatest;
}
