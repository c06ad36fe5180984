// The watermark below a processor that forwards records with earlier timestamps than it was given,
// for example because it takes them from the payload. Such a processor acts as a source of event
// time.
import type { ForwardObserver } from '../../topology/event-clock';
import type { CommittedNumber } from '../../topology/task-services';

export class Backdating {
  private greatest: number;
  private isBackdating: boolean;
  private hasForwarded = true;
  private forwardedAtMs = 0;
  /** How far the output was behind the input when the processor last forwarded. */
  private lagMs = Infinity;

  /** `saved` is -1 until the processor first backdates, and then the highest time forwarded. */
  constructor(
    private readonly saved: CommittedNumber,
    private readonly partitionIdleMs: number,
  ) {
    this.greatest = saved.value;
    this.isBackdating = saved.value >= 0;
  }

  readonly observe: ForwardObserver = (timestamp, causeTimestamp) => {
    this.hasForwarded = true;
    if (timestamp > this.greatest) this.greatest = timestamp;
    if (timestamp < causeTimestamp) this.isBackdating = true;
  };

  /**
   * The output's watermark is the highest timestamp forwarded. After `partitionIdleMs` without a
   * forward it follows the input's, so that a processor that seldom forwards holds nothing back.
   */
  outputTime(inputTime: number, nowMs: number): number {
    if (!this.isBackdating) return inputTime;
    this.saved.value = this.greatest;
    if (this.hasForwarded) {
      this.hasForwarded = false;
      this.forwardedAtMs = nowMs;
      this.lagMs = Math.max(0, inputTime - this.greatest);
    }
    const isSilent = nowMs - this.forwardedAtMs >= this.partitionIdleMs;
    const reached = isSilent ? Math.max(this.greatest, inputTime - this.lagMs) : this.greatest;
    return Math.min(inputTime, reached);
  }
}
