// Decides which input may be a repeat, which means that an earlier run may have left results of it.
// docs/architecture.md lists the precautions that operators take for such input.
//
// Under at-least-once, a run that stops cleanly says so in its last commit, and the next run takes
// that back before it produces anything. Offsets without the mark therefore mean a crash.
import type { CommittedOffset, OffsetRange } from '../../log/log';
import { CLOSED_ENTRY, decodeEntries, finishedOffset, withEntries } from './offset-metadata';

/** The offset below which all of an input's work is committed, async calls included. */
export interface Finished {
  readonly finished: number;
}

/** The input that may be a repeat in one run of a task. */
export class RepeatWindow {
  /** The run must commit its start without the mark before it produces anything. */
  readonly mustClearMark: boolean;
  /** For each input: the offset at which the repeats end, or -1. */
  private readonly ends: readonly number[];

  /** `committed` has the offsets that the group has for the inputs, which may be none. */
  constructor(
    private readonly isAtLeastOnce: boolean,
    inputs: readonly { readonly start: CommittedOffset; readonly logEnd: number }[],
    committed: readonly CommittedOffset[],
    ownChangelogs: readonly OffsetRange[],
  ) {
    // A task without offsets has never run, unless its changelogs show that they were lost.
    const isClean =
      committed.length === 0
        ? ownChangelogs.every(({ end }) => end === 0)
        : committed.every(hasMark);
    this.mustClearMark = isAtLeastOnce && isClean;
    // Under either guarantee, work that the last run left unfinished is begun again.
    this.ends = inputs.map(({ start, logEnd }) => {
      const end = isAtLeastOnce && !isClean ? logEnd : start.offset;
      return end > finishedOffset(start) ? end : -1;
    });
  }

  /** Whether the work that is not finished at these inputs may be a repeat. */
  isOpenAt(inputs: readonly Finished[]): boolean {
    return inputs.some(({ finished }, index) => finished < this.ends[index]!);
  }

  /**
   * Marks a run's last offsets as those of a clean stop. It gives none if the run has not got past
   * the repeats, which are then left to the next run.
   */
  cleanStop(offsets: readonly CommittedOffset[], inputs: readonly Finished[]): CommittedOffset[] {
    if (!this.isAtLeastOnce || this.isOpenAt(inputs)) return [];
    return offsets.map((last) => withEntries(last, { [CLOSED_ENTRY]: last.offset }));
  }
}

/** Java carries the entry along as it moves the offset, so it counts only at its own offset. */
function hasMark({ offset, metadata }: CommittedOffset): boolean {
  return decodeEntries(metadata).get(CLOSED_ENTRY) === offset;
}

export function withoutMark(offset: CommittedOffset): CommittedOffset {
  return withEntries(offset, { [CLOSED_ENTRY]: undefined });
}
