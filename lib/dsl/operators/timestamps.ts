// The timestamp of a result that is made from an input and a stored row.
import { FAR_AHEAD_MS, type FutureCheck } from '../../topology/event-clock';

/**
 * The later of the two timestamps, unless the row's is from the future. That one would pass to all
 * later results of the key, which would then never leave a buffer or reach their own windows.
 */
export function resultTimestamp(futureCheck: FutureCheck, ofInput: number, ofRow: number): number {
  return ofRow > ofInput && !futureCheck.isAhead(ofRow, FAR_AHEAD_MS) ? ofRow : ofInput;
}
