// Keeps a stream and the tables that it looks rows up in together, where the order of the inputs'
// timestamps does not. In a backlog, a row can be on its way for hours of event time.
import type { LocalStore } from '../../state/local-store';
import type { InputWatermark, TimedInput } from './input-watermark';
import type { LookupPlan } from './lookup-plan';
import { Milestones } from './milestones';
import type { Snapshot } from './snapshot';

export interface LookupHost {
  readonly stores: ReadonlyMap<string, LocalStore>;
  /** Undefined if the topic lacks the task's partition. */
  readonly watermarkOf: (topic: string) => InputWatermark | undefined;
  /** Each gives the earliest timestamp that the node is holding back. */
  readonly holdsOf: (node: string) => readonly (() => number)[];
}

/** Makes the records of one input wait for the older ones of another, which the app writes. */
class InputWait {
  /** By the moment of a snapshot: where the waiting input then ended. */
  private readonly ends = new Milestones(0);

  constructor(
    private readonly waiting: InputWatermark,
    readonly awaited: InputWatermark,
  ) {}

  take({ askedAtMs }: Snapshot): void {
    this.ends.add(askedAtMs, this.waiting.end);
  }

  /**
   * Whether the input's next record must wait. It need not once the other input's watermark has
   * passed it, or once that input has all that came of the records which were written before it.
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

  /** Takes the input with the oldest next record, and gives the one to go on with, if any. */
  inPlaceOf<Input extends TimedInput>(oldest: Input, inputs: readonly Input[]): Input | undefined {
    if (this.lacksRows(oldest)) return this.oldestAwaited(inputs);
    // A row gives way only while the stream is empty, since any newer record of that needs it.
    for (const wait of this.streamWaits)
      if (!wait.awaited.input.hasHead && wait.holds(oldest)) return undefined;
    return oldest;
  }

  /** Whether a cache holds changes from which rows for the input's next record are made. */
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
