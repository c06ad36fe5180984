// Lets an operator with a long list of results stop in the middle of a record, and go on in steps.
// The operators above it then return as usual, but what they still forward waits behind the list.
// So every node gets its records in the order that it would have without the pause.
import type { RecordCursor } from '../../log/batch';
import type { WriteMeter } from '../../state/native/write-meter';
import { type GraphNode, type Handler, parentsOf, storesOf } from '../../topology/graph';
import type { Pauses, TaskServices } from '../../topology/task-services';
import { closure } from '../time/watermark-graph';

/** A step ends when it has written this much, to sinks and stores. */
const STEP_BYTES = 256 << 10;
/** What an item counts as besides, so that a step has at most 512, even if they write nothing. */
const ITEM_BYTES = 512;

/** Work that waits for its step. */
interface Rest {
  /** The callbacks may have kept this cursor, as a generator does, so the step uses it again. */
  readonly record: RecordCursor;
  /** Where the cursor was when the work was put off. */
  readonly position: RecordCursor;
  readonly run: () => void;
  readonly abandon: (() => void) | undefined;
}

export class TaskPauses implements Pauses {
  /** In the order in which it would have run. */
  private waiting: Rest[] = [];
  private isQueued = false;
  private itemBytes = 0;

  constructor(
    private readonly task: Pick<TaskServices, 'resume' | 'onStop' | 'handleError'>,
    private readonly meter: WriteMeter,
  ) {
    task.onStop(() => {
      for (const { abandon } of this.waiting.splice(0)) abandon?.();
    });
  }

  beginStep(): number {
    return this.itemBytes + this.meter.bytes + STEP_BYTES;
  }

  mustPause(step: number): boolean {
    return this.waiting.length > 0 || (this.itemBytes += ITEM_BYTES) + this.meter.bytes > step;
  }

  putOff(record: RecordCursor, run: () => void, abandon?: () => void): void {
    this.waiting.push({ record, position: record.keep(), run, abandon });
    if (this.isQueued) return;
    this.isQueued = true;
    // An iterator's progress cannot be stored, so no commit may fall between the steps.
    this.task.resume(record, () => (this.isQueued = this.step()), { holdsCommits: true });
  }

  /** Returns a handler that waits for its turn while work is put off. */
  inOrder(handler: Handler): Handler {
    const putOff: Handler = (key, value, record, oldValue) => {
      this.putOff(record, () => {
        handler(key, value, record, oldValue);
      });
    };
    return (key, value, record, oldValue) => {
      if (this.waiting.length === 0) handler(key, value, record, oldValue);
      else putOff(key, value, record, oldValue);
    };
  }

  /** Returns whether more is left. What the step itself puts off goes before the older work. */
  private step(): boolean {
    const later = this.waiting;
    const { record, position, run } = later.shift()!;
    const current = record.keep();
    this.waiting = [];
    try {
      Object.assign(record, position);
      run();
    } catch (error) {
      this.task.handleError(error, position);
    } finally {
      Object.assign(record, current);
      this.waiting = this.waiting.length > 0 ? this.waiting.concat(later) : later;
    }
    return this.waiting.length > 0;
  }
}

/** For an operator that must run to its end. */
export const NO_PAUSES: Pauses = {
  beginStep: () => 0,
  mustPause: () => false,
  putOff: (_record, run) => {
    run();
  },
};

/**
 * Finds the nodes that may pause, and the nodes above those, which may forward during a pause. A
 * node may not pause below one that could notice:
 *
 * - A user's processor, whose `forward()` must have finished when it returns.
 * - A node with a clock. It calls back for several windows or matches in a row, and each callback
 *   could change an object that waits to be forwarded.
 * - A node that shares a store with one below it.
 */
export function planPauses(nodes: readonly GraphNode[]): Record<'pausing' | 'above', Set<string>> {
  const byName = new Map(nodes.map((node) => [node.name, node]));
  const ancestorsOf = (node: GraphNode): GraphNode[] =>
    [...closure(parentsOf(node), (name) => parentsOf(byName.get(name)!))].map((name) =>
      byName.get(name)!,
    );
  const couldNotice = (node: GraphNode): boolean =>
    (node.kind === 'processor' && (node.isCustom === true || node.clock !== undefined)) ||
    nodes.some(
      (other) =>
        storesOf(other).some((store) => storesOf(node).includes(store)) &&
        ancestorsOf(other).includes(node),
    );
  const pausing = nodes.filter(
    (node) => node.kind === 'processor' && node.canPause && !ancestorsOf(node).some(couldNotice),
  );
  const namesOf = (some: GraphNode[]): Set<string> => new Set(some.map(({ name }) => name));
  return { pausing: namesOf(pausing), above: namesOf(pausing.flatMap(ancestorsOf)) };
}
