// The process's one memory budget, and the caches that users charge to it.
import { anInteger, optional, rule, shape, type Rule } from '../support/options';
import { hold, native, type Handle } from './native';

const MIB = 2 ** 20;
const MAX_BYTES = 2 ** 44;

/** @internal */
export const aMemoryBudget: Rule = anInteger(16 * MIB, MAX_BYTES);

/** @internal */
export interface MemoryBudget {
  /** The budget in force now, which changes as others acquire and release theirs. */
  readonly totalBytes: number;
  /** The part of it that record caches and write buffers may use, in the whole process. */
  readonly bufferBytes: number;
  /** Calling it again is harmless. */
  release(): void;
}

/**
 * Asks for a budget, or with `undefined` accepts whichever is in force. The smallest that anyone in
 * the process holds applies to all, so that every limit is kept. With none, the default applies.
 *
 * @internal
 */
export function acquireMemoryBudget(bytes: number | undefined): MemoryBudget {
  optional(aMemoryBudget)(bytes, 'memoryBudgetBytes');
  const release = bytes === undefined ? undefined : hold(native().claimBudget(bytes));
  return {
    get totalBytes() {
      return native().budget().totalBytes;
    },
    get bufferBytes() {
      return native().budget().bufferBytes;
    },
    release: () => release?.(),
  };
}

const cacheOptions = shape({
  highPriPoolRatio: optional(
    rule('a number from 0 to 1', (value) => typeof value === 'number' && value >= 0 && value <= 1),
  ),
});

/**
 * A block cache for `options.table.blockCache`, for one store or shared by many. While any open
 * database uses it, its capacity is taken out of the memory budget.
 */
export class LRUCache {
  /** @internal */
  readonly handle: Handle<'cache'>;

  /**
   * @param options - `highPriPoolRatio` is the part in which index and filter blocks outlast data
   * blocks. Default 0.5.
   */
  constructor(
    readonly capacityBytes: number,
    options: { highPriPoolRatio?: number } = {},
  ) {
    anInteger(64 * 1024, MAX_BYTES)(capacityBytes, "An LRUCache's capacityBytes");
    cacheOptions(options, "An LRUCache's options");
    this.handle = native().createCache(capacityBytes, options.highPriPoolRatio ?? 0.5);
  }

  /** What it holds now, with the memtables that are charged to it. */
  get usageBytes(): number {
    return native().cacheUsage(this.handle);
  }

  /**
   * Empties the cache unless a database uses it. Optional, since the last database to close does
   * the same, and always harmless: the cache can be used again.
   */
  close(): void {
    native().trimCache(this.handle);
  }
}

/** @internal */
export const anLRUCache = rule('an LRUCache', (value) => value instanceof LRUCache);

/**
 * One limit on the memtables of all the databases that have it as `options.writeBufferManager`.
 * Near the limit the largest memtables are flushed. It never stalls a write.
 */
export class WriteBufferManager {
  /** @internal */
  readonly handle: Handle<'manager'>;

  /** @param cache - What the memtables are charged to. Default: the budget's own block cache. */
  constructor(
    readonly bufferSizeBytes: number,
    cache?: LRUCache,
  ) {
    optional(anLRUCache)(cache, "A WriteBufferManager's cache");
    anInteger(MIB, MAX_BYTES)(bufferSizeBytes, "A WriteBufferManager's bufferSizeBytes");
    rule(
      'no more than the capacity of its cache',
      () => bufferSizeBytes <= (cache?.capacityBytes ?? Infinity),
    )(bufferSizeBytes, "A WriteBufferManager's bufferSizeBytes");
    this.handle = native().createManager(bufferSizeBytes, cache?.handle);
  }

  /** What the memtables take now. */
  get usageBytes(): number {
    return native().managerUsage(this.handle);
  }
}
