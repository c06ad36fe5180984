import type { RocksDB } from '../../rocksdb';
import type { Change } from './partition';

/** Gives writers their turns, so that each builds on the state that the last one left. */
export class WriteQueue {
  private tail: Promise<unknown> = Promise.resolve();
  private failure: { error: unknown } | undefined;

  constructor(private readonly db: RocksDB) {}

  /** A write that failed may yet be on disk, so no turn is given after it. */
  get failed(): boolean {
    return this.failure !== undefined;
  }

  run<T>(job: () => T | Promise<T>): Promise<T> {
    const result = this.tail.then(() => {
      if (this.failure) throw this.failure.error;
      return job();
    });
    this.tail = result.catch(() => undefined);
    return result;
  }

  /** Only from within `run`. */
  async write(change: Change, sync: boolean): Promise<void> {
    try {
      await change.apply(this.db, sync);
    } catch (error) {
      this.failure = { error };
      throw error;
    }
  }

  /** Resolves once every turn asked for so far is over. */
  async settled(): Promise<void> {
    await this.tail;
  }
}
