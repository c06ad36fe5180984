import { storeAddon } from './addon';

/** Decoded rows are charged to the budget whenever they have grown by this much. */
const DECODED_STEP_BYTES = 32 << 10;

/** One store's rows that are kept as JavaScript values. */
export interface HoldsDecoded {
  /** The meter keeps this up to date. */
  bytes: number;
  /** Writes the changed rows to the native store, and ends with `releaseDecoded`. */
  release(): void;
}

export type DecodedMeter = Pick<WriteMeter, 'bytes' | 'holdDecoded' | 'releaseDecoded'>;

/**
 * Measures the writes of one processing loop or test driver, which gives it to all of its stores.
 * Each meter has its own share of the memory budget, by the rule in native/store/buffer_budget.h.
 */
export class WriteMeter {
  /** What a task has written in this run, so that it can stop between records for a check. */
  bytes = 0;
  readonly account = storeAddon().newBufferAccount();
  private readonly holders = new Set<HoldsDecoded>();
  private decodedBytes = 0;
  private chargedBytes = 0;
  /** What decoded rows have added to the open generation during this flush. */
  private flushedBytes = 0;

  /** Whether the stores' uncommitted writes have filled this meter's share. */
  needsCommit(): boolean {
    return storeAddon().buffersNeedCommit(this.account);
  }

  /** Evicts cached rows of this thread if another thread, which caches less, is short of room. */
  shareCacheRoom(): void {
    storeAddon().shareCacheRoom();
  }

  /** The memory that the writes which no commit has frozen will take during their commit. */
  openBytes(): number {
    return storeAddon().openBytes(this.account);
  }

  /** Call it after a flush of the caches, so that later commits leave room for their flush. */
  noteFlush(openBytesBefore: number): void {
    storeAddon().noteFlush(this.account, openBytesBefore + this.flushedBytes);
    this.flushedBytes = 0;
  }

  /** Runs a step of a flush that writes decoded rows, which were held before and so are no growth. */
  flushDecoded(write: () => void): void {
    const before = this.openBytes();
    write();
    this.flushedBytes += this.openBytes() - before;
  }

  /** Counts more decoded rows. If the meter's rows exceed their share, the largest holders release. */
  holdDecoded(holder: HoldsDecoded, bytes: number): void {
    if (holder.bytes === 0) this.holders.add(holder);
    holder.bytes += bytes;
    this.decodedBytes += bytes;
    if (this.decodedBytes - this.chargedBytes < DECODED_STEP_BYTES) return;
    while (!this.chargeDecoded())
      [...this.holders].reduce((a, b) => (b.bytes > a.bytes ? b : a)).release();
  }

  releaseDecoded(holder: HoldsDecoded): void {
    this.holders.delete(holder);
    this.decodedBytes -= holder.bytes;
    holder.bytes = 0;
    if (this.chargedBytes > this.decodedBytes) this.chargeDecoded();
  }

  private chargeDecoded(): boolean {
    return storeAddon().chargeDecoded(this.account, (this.chargedBytes = this.decodedBytes));
  }
}
