// The checks of one input partition's keys for one key group. A key is examined as its record is
// decoded, when its serde may still wait. It is judged only if the record reaches state, so that
// one which a filter or a branch keeps from the join can be in any partition.
import type { RecordCursor } from '../../log/batch';
import type { Handler } from '../../topology/graph';
import type { KeyCheck, Verdict } from './group-check';

export class InputCheck {
  /** The verdict on the record that was decoded last, which `origin` and `offset` identify. */
  private verdict: Verdict | undefined = undefined;
  private origin = -1;
  private offset = -1;

  /** At most one of `checks` gives verdicts. Records reach state at the nodes in `entrances`. */
  constructor(
    private readonly checks: readonly KeyCheck[],
    readonly entrances: readonly string[],
  ) {}

  examine(key: unknown, record: RecordCursor): void {
    this.verdict = undefined;
    if (key === null) return;
    for (const check of this.checks) {
      const verdict = check(key, record, record.partition);
      if (!verdict) continue;
      this.verdict = verdict;
      ({ origin: this.origin, offset: this.offset } = record);
    }
  }

  /** Call it before a record, or a copy of it, reaches state. Other inputs' records pass. */
  judge(record: RecordCursor): void {
    const { verdict } = this;
    if (!verdict || record.origin !== this.origin || record.offset !== this.offset) return;
    this.verdict = undefined;
    verdict();
  }
}

/** Wraps a node's handler in the checks that have the node as an entrance. */
export function behindKeyChecks(
  node: string,
  handler: Handler,
  inputChecks: readonly InputCheck[],
): Handler {
  const checks = inputChecks.filter(({ entrances }) => entrances.includes(node));
  if (checks.length === 0) return handler;
  return (key, value, record, oldValue) => {
    for (const check of checks) check.judge(record);
    handler(key, value, record, oldValue);
  };
}
