// flatMap() and flatMapValues(). A callback's list can be of any length, so it is forwarded in steps.
import type { RecordCursor } from '../../log/batch';
import type { Handler } from '../../topology/graph';
import type { Pauses } from '../../topology/task-services';
import { itemFrom, listFrom, pairFrom } from '../graph/callback-results';
import type { Callback } from '../graph/options';

/** Forwards one item of the list that the callback gave for a record with this key. */
type Emit = (key: unknown, item: unknown, record: RecordCursor, list: unknown) => void;

/** An array of up to this many items is forwarded in one go, which costs less. */
const SHORT = 32;

export function flatMapping(
  mapper: Callback,
  culprit: string,
  forward: Handler,
  pauses: Pauses,
): Handler {
  const emit: Emit = (_key, item, record, list) => {
    const pair = pairFrom(item, culprit, list);
    forward(pair[0] ?? null, pair[1] ?? null, record);
  };
  const steps = new ListSteps(pauses, emit);
  return (key, value, record) => {
    const list = listFrom(mapper(key, value, record), culprit);
    if (isShort(list)) for (const item of list) emit(key, item, record, list);
    else steps.forward(key, list, record);
  };
}

export function flatMappingValues(
  mapper: Callback,
  culprit: string,
  forward: Handler,
  pauses: Pauses,
): Handler {
  const emit: Emit = (key, item, record, list) => {
    forward(key, itemFrom(item, culprit, list), record);
  };
  const steps = new ListSteps(pauses, emit);
  return (key, value, record) => {
    const list = listFrom(mapper(value, key, record), culprit);
    if (isShort(list)) for (const item of list) emit(key, item, record, list);
    else steps.forward(key, list, record);
  };
}

function isShort(list: Iterable<unknown>): boolean {
  return Array.isArray(list) && list.length <= SHORT;
}

class ListSteps {
  constructor(
    private readonly pauses: Pauses,
    private readonly emit: Emit,
  ) {}

  /** An array is copied, since a callback may fill the same one for every record. */
  forward(key: unknown, list: Iterable<unknown>, record: RecordCursor): void {
    const items = Array.isArray(list) ? list.slice() : list;
    this.drain(key, items, items[Symbol.iterator](), record);
  }

  private drain(key: unknown, list: unknown, items: Iterator<unknown>, record: RecordCursor): void {
    const { pauses, emit } = this;
    for (const step = pauses.beginStep(); !pauses.mustPause(step);) {
      const item = items.next();
      if (item.done) return;
      try {
        emit(key, item.value, record, list);
      } catch (error) {
        abandon(items);
        throw error;
      }
    }
    this.putOff(key, list, items, record);
  }

  private putOff(
    key: unknown,
    list: unknown,
    items: Iterator<unknown>,
    record: RecordCursor,
  ): void {
    const goOn = (): void => {
      this.drain(key, list, items, record);
    };
    this.pauses.putOff(record, goOn, () => {
      abandon(items);
    });
  }
}

/** Runs a generator's `finally` blocks. */
function abandon(items: Iterator<unknown>): void {
  try {
    items.return?.();
  } catch {
    // As in a for...of loop, the failure that ended the work is the one to report.
  }
}
