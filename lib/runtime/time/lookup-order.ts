// Keeps a stream in step with the tables that it joins, where merging the inputs by timestamp is
// not enough: in a backlog, a repartition or an async call can delay a row by hours of event time.
import type { LocalStore } from '../../state/local-store';
import type { InputWatermark, TimedInput } from './input-watermark';
import type { LookupPlan } from './lookup-plan';
import { Milestones } from './milestones';
import type { Snapshot } from './snapshot';

export interface LookupHost {
  readonly stores: ReadonlyMap<string, LocalStore>;
  /** Undefined if the topic lacks the task's partition. */
  readonly watermarkOf: (topic: string) => InputWatermark | undefined;
  /** Each function gives the earliest timestamp that the node is holding back. */
  readonly holdsOf: (node: string) => readonly (() => number)[];
}

/** Makes the records of one input wait for the older ones of another, which the app writes. */
class InputWait {
  /** The waiting input's end offset, by the time of each snapshot. */
  private readonly ends = new Milestones(0);

  constructor(
    private readonly waiting: InputWatermark,
    readonly awaited: InputWatermark,
  ) {}

  take({ askedAtMs }: Snapshot): void {
    this.ends.add(askedAtMs, this.waiting.end);
  }

  /**
   * Whether the input's next record must wait. It need not once the awaited input's watermark has
   * passed it, or once the awaited input has the results of all records that were written before
   * it.
   */
  holds(input: TimedInput): boolean {
    if (input !== this.waiting.input) return false;
    const { time, heldFrom, readAtMs } = this.awaited.fedWatermark();
    if (Math.min(time, heldFrom) > input.headTime) return false;
    return this.ends.at(readAtMs) <= input.position;
  }
}

export class LookupOrder {
  private readonly tableWaits: InputWait[] = [];
  private readonly streamWaits: InputWait[] = [];

  constructor(
    private readonly plan: LookupPlan,
    private readonly host: LookupHost,
  ) {
    for (const { topic, awaited, awaitsTable } of plan.waits) {
      const [waiting, other] = [topic, awaited].map(host.watermarkOf);
      if (!waiting || !other) continue;
      (awaitsTable ? this.tableWaits : this.streamWaits).push(new InputWait(waiting, other));
    }
  }

  take(snapshot: Snapshot): void {
    for (const wait of [...this.tableWaits, ...this.streamWaits]) wait.take(snapshot);
  }

  /** Given the input with the oldest next record, returns the input to process next, if any. */
  inPlaceOf<Input extends TimedInput>(oldest: Input, inputs: readonly Input[]): Input | undefined {
    if (this.lacksRows(oldest)) return this.oldestAwaited(inputs);
    // A table's record waits only while the stream has none ready, since a newer stream record
    // needs that row.
    for (const wait of this.streamWaits)
      if (!wait.awaited.input.hasHead && wait.holds(oldest)) return undefined;
    return oldest;
  }

  /** Whether a cache holds changes that the input's next record may need to look up. */
  needsFlush(input: TimedInput): boolean {
    for (const { topic, store } of this.plan.caches) {
      if (topic === input.topic && this.host.stores.get(store)!.rows.earliestUnsent !== Infinity)
        return true;
    }
    return false;
  }

  private lacksRows(input: TimedInput): boolean {
    for (const wait of this.tableWaits) if (wait.holds(input)) return true;
    for (const { topic, node } of this.plan.calls) {
      if (topic !== input.topic) continue;
      if (this.host.holdsOf(node).some((earliest) => earliest() <= input.headTime)) return true;
    }
    return false;
  }

  private oldestAwaited<Input extends TimedInput>(inputs: readonly Input[]): Input | undefined {
    let oldest: Input | undefined;
    for (const input of inputs) {
      if (!input.hasHead || !this.plan.awaitedTopics.has(input.topic)) continue;
      if ((!oldest || input.headTime < oldest.headTime) && !this.lacksRows(input)) oldest = input;
    }
    return oldest;
  }
}
