import type { RocksDB } from '../../rocksdb';
import type { Change } from './partition';

/** Runs the embedded log's jobs one at a time, so that each sees the state that the last left. */
export class WriteQueue {
  private tail: Promise<unknown> = Promise.resolve();
  private failure: { error: unknown } | undefined;

  constructor(private readonly db: RocksDB) {}

  /** A failed write may be on disk all the same, so no job runs after it. */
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

  /** Call this only from a job. */
  async write(change: Change, sync: boolean): Promise<void> {
    try {
      await change.apply(this.db, sync);
    } catch (error) {
      this.failure = { error };
      throw error;
    }
  }

  /** Resolves once every job queued so far has ended. */
  async settled(): Promise<void> {
    await this.tail;
  }
}
