// A partition of one of the app's own stores, read from another thread than that of its task.
import type { SharedDatabase } from '../../rocksdb/database';
import { StreambedError, quote } from '../../support/errors';
import { LocalStore } from '../local-store';
import type { StorePartition } from '../partition/store-partition';
import type { StoreSpec } from '../partition/store-spec';
import { AttachedRows } from './attached-rows';
import { detachedStore } from './detached-store';
import { type GlobalCopy, GlobalPartition, SharedSummary } from './global-partition';
import type { ReadableStore } from './readable-store';

/** Names an open store to the app's other threads. It survives `postMessage`. */
export interface StoreAddress {
  readonly name: string;
  readonly settings: ReadableStore['settings'];
  readonly database: SharedDatabase;
  /** For a global table. */
  readonly summary: SharedArrayBuffer | undefined;
}

export function addressOf(store: LocalStore, isGlobal: boolean): StoreAddress {
  const { partition, topic, serdeTopic } = store.settings;
  return {
    name: store.spec.name,
    settings: { partition, topic, serdeTopic },
    database: store.db.share(),
    summary: isGlobal ? GlobalPartition.of(store).shared.buffer : undefined,
  };
}

/** The store must be a partition of a global table. */
export function globalCopyOf(store: ReadableStore): GlobalCopy {
  return store instanceof LocalStore
    ? GlobalPartition.of(store)
    : (store as ReadableStore & GlobalCopy);
}

/** Read it with ReadMode.committed only. Once its task has closed it, reads throw STORE_NOT_READY. */
export class AttachedStore implements ReadableStore, GlobalCopy {
  readonly settings: ReadableStore['settings'];
  readonly db = { share: (): SharedDatabase => this.address.database };
  readonly metadata: GlobalCopy['metadata'];
  /** A read has found the database closed. */
  isGone = false;
  private readonly attached: AttachedRows;
  private readonly shared: SharedSummary | undefined;
  private isClosed = false;
  private opened: StorePartition | undefined;

  constructor(
    readonly spec: StoreSpec,
    readonly address: StoreAddress,
    onDamage: () => void,
    /** Only a thread with tasks may cache rows, since no other makes room when the budget is full. */
    private readonly cachesRows = false,
  ) {
    this.settings = address.settings;
    this.shared = address.summary && new SharedSummary(address.summary);
    this.attached = new AttachedRows(address.database, (cause) => {
      if (cause.code === 'CORRUPTION') onDamage();
      if (cause.code !== 'CLOSED') return cause;
      this.isGone = true;
      const message = `Partition ${this.settings.partition} of store ${quote(spec.name)} is being restored or moved. Try again.`;
      return new StreambedError('STORE_NOT_READY', message, { cause });
    });
    this.metadata = this.attached.metadata;
  }

  get rows(): StorePartition {
    const { spec, settings } = this;
    if (spec.byteStore) {
      throw new StreambedError(
        'INVALID_ARGUMENT',
        `Store ${quote(spec.name)} is in a byteStore of your own, which only its task's thread can reach. Read it with app.query()`,
      );
    }
    const topic = settings.serdeTopic ?? settings.topic;
    const cached = this.cachesRows ? this.address.database : undefined;
    const rows = this.opened ?? detachedStore(this.attached, spec, topic, cached);
    if (!this.isClosed) this.opened = rows;
    return rows;
  }

  get summary(): GlobalCopy['summary'] {
    return this.shared?.read();
  }

  close(): void {
    this.isClosed = true;
    // The native store holds this object strongly, so the collector could not break that cycle.
    this.opened = undefined;
    this.attached.close();
  }
}
