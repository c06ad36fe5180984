// Keeps a stream and the table that it looks rows up in together, when either comes through a topic
// that the app writes. Such a topic can be empty only because the tasks that write it are behind.
import type { TaskInput } from '../task-input';
import type { InputWatermark } from './input-watermark';
import { Milestones } from './milestones';
import type { Snapshot } from './snapshot';

/** Makes the records of one input wait for the older ones of another, which the app writes. */
export class InputWait {
  /** By the moment of a snapshot: where the waiting input then ended. */
  private readonly ends = new Milestones(0);

  /**
   * Older rows may lie behind newer ones in a table's topic, so with `awaitsTable` a record waits
   * even while that has a record ready. A row cannot do the same, since the stream needs it.
   */
  constructor(
    private readonly waiting: InputWatermark,
    readonly awaited: InputWatermark,
    private readonly awaitsTable: boolean,
  ) {}

  take({ askedAtMs }: Snapshot): void {
    this.ends.add(askedAtMs, this.waiting.end);
  }

  /**
   * Whether the input's next record must wait. It need not once the other input's watermark has
   * passed it, or once that input has all that came of the records which were written before it.
   */
  holds(input: TaskInput): boolean {
    const { waiting, awaited } = this;
    if (input !== waiting.input || (!this.awaitsTable && awaited.input.hasHead)) return false;
    const { time, heldFrom, readAtMs } = awaited.fedWatermark();
    const { timestamp, offset } = input.record;
    return Math.min(time, heldFrom) <= timestamp && this.ends.at(readAtMs) <= offset;
  }
}
