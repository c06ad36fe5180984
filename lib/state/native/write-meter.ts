import { storeAddon } from './addon';

/**
 * Measures the writes of one processing loop or test driver, which gives it to all of its stores.
 * Each meter has its own share of the memory budget, by the rule in native/store/buffer_budget.h.
 */
export class WriteMeter {
  /** What a task has written in this run, so that it can stop between records for a check. */
  bytes = 0;
  readonly account = storeAddon().newBufferAccount();

  /** Whether the stores' uncommitted writes have filled this meter's share. */
  needsCommit(): boolean {
    return storeAddon().buffersNeedCommit(this.account);
  }

  /** The memory that the writes which no commit has frozen will take during their commit. */
  openBytes(): number {
    return storeAddon().openBytes(this.account);
  }

  /** Call it after a flush of the caches, so that later commits leave room for their flush. */
  noteFlush(openBytesBefore: number): void {
    storeAddon().noteFlush(this.account, openBytesBefore);
  }
}
