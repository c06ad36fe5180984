// This instance's view of the stores: which instances have each partition, and the rows of the
// local ones. Both app.store() and app.query() read through it.
import type { RecordCursor } from '../log/batch';
import type { AppConfig } from '../runtime/config/options';
import type { Announcement } from '../runtime/group/group-records';
import type { StreamThread } from '../runtime/group/stream-thread';
import { globalCopies } from '../runtime/task/global-reader';
import { type Task, taskIdOf } from '../runtime/task/task';
import type { SubtopologyLayout } from '../runtime/topics/topic-layout';
import type { LocalStore } from '../state/local-store';
import { ReadMode } from '../state/native/addon';
import type { StorePartition } from '../state/partition/store-partition';
import { storedNameOf } from '../state/partition/store-spec';
import { isCurrentRow } from '../state/reads/global-partition';
import { rowsIn } from '../state/reads/row-order';
import { hasCode, quote } from '../support/errors';
import type { Subtopology } from '../topology/graph';
import {
  MAX_PAGE_BYTES,
  MAX_PAGE_ROWS,
  type Page,
  type PageQuery,
  notReady,
} from './http/protocol';

export interface InstanceMetadata {
  /** Its advertised address. Undefined if it has no `queries` option. */
  readonly address: string | undefined;
  /** Whether it is the instance that was asked. */
  readonly isLocal: boolean;
}

export interface PartitionMetadata {
  readonly partition: number;
  /** The owner, which may still be restoring. Undefined while none is known. */
  readonly active: InstanceMetadata | undefined;
  readonly standbys: readonly InstanceMetadata[];
}

export type Instance = Pick<Announcement, 'processId' | 'address'>;

export type Role = 'active' | 'standby';

/** How users read the stores of an active task. */
export function readModeOf({ guarantee }: AppConfig): ReadMode {
  return guarantee === 'exactly-once' ? ReadMode.committed : ReadMode.latest;
}

function readPage(
  store: StorePartition,
  query: PageQuery,
  mode: ReadMode,
  isShown?: (row: RecordCursor) => boolean,
): Page {
  if (store.kind.type !== query.kind)
    throw notReady(`it has a ${store.kind.type} store, and the query is for a ${query.kind} store`);
  const maxRows = Math.min(query.maxRows, MAX_PAGE_ROWS);
  let room = Math.min(query.maxBytes, MAX_PAGE_BYTES);
  const rows = [];
  try {
    for (const row of rowsIn(store, query.range, mode)) {
      if (isShown && !isShown(row)) continue;
      const { bytes, start, end } = row;
      room -= end - start;
      if (rows.length === maxRows || (rows.length > 0 && room < 0))
        return { rows: Buffer.concat(rows), more: true };
      rows.push(bytes.subarray(start, end));
    }
  } catch (cause) {
    if (!hasCode(cause, 'CORRUPTION', 'CLOSED')) throw cause;
    throw notReady('its files are being rebuilt or closed', { cause });
  }
  return { rows: Buffer.concat(rows), more: false };
}

export class LocalStores {
  constructor(
    private readonly config: AppConfig,
    private readonly thread: StreamThread,
    readonly self: Instance,
  ) {}

  layoutOf(store: string): SubtopologyLayout {
    const { subtopologies, globals } = this.thread.layout;
    const layout = [...subtopologies, ...globals].find(({ subtopology }) =>
      subtopology.stores.some(({ name }) => name === store),
    );
    if (!layout) throw notReady(`its topology has no store ${quote(store)}`);
    return layout;
  }

  /** Instances name a store to each other by this, since their releases may name it differently. */
  storedNameOf(store: string): string {
    return storedNameOf(
      this.layoutOf(store).subtopology.stores.find(({ name }) => name === store)!,
    );
  }

  nameOfStored(storedName: string): string {
    const { subtopologies, globals } = this.thread.layout;
    const spec = [...subtopologies, ...globals]
      .flatMap(({ subtopology }) => subtopology.stores)
      .find((each) => storedNameOf(each) === storedName);
    if (!spec) throw notReady(`its topology has no store ${quote(storedName)}`);
    return spec.name;
  }

  partitionCount(store: string): number {
    return this.layoutOf(store).sources[0].partitions;
  }

  /** The other instances that report having the partition, most recently heard from first. */
  peers(store: string, partition: number, role: Role): Instance[] {
    const storedName = this.storedNameOf(store);
    return this.thread.placement.peers.filter(({ subtopologies, claims, following }) => {
      // An instance of another release may have the store in another sub-topology.
      const home = subtopologies.find(({ stores }) => stores.includes(storedName));
      return home && (role === 'active' ? claims : following).includes(`${home.id}_${partition}`);
    });
  }

  metadata(store: string, partition: number): PartitionMetadata {
    const self = { address: this.self.address, isLocal: true };
    const holders = (role: Role): InstanceMetadata[] => [
      ...(this.task(store, partition, role) ? [self] : []),
      ...this.peers(store, partition, role).map(({ address }) => ({ address, isLocal: false })),
    ];
    return { partition, active: holders('active')[0], standbys: holders('standby') };
  }

  /** The partitions that this instance owns. Throws STORE_NOT_READY unless all can be read. */
  ownedPartitions(store: string, { id, global }: Subtopology): LocalStore[] {
    const { phase, tasks } = this.thread;
    if (phase === 'joining' && !global) {
      throw notReady(
        `Store ${quote(store)} cannot be read until this instance is back in its group. Try again.`,
      );
    }
    const own = (global ? tasks.globals : tasks.owned).filter((task) => task.subtopology.id === id);
    return own.map((task) => {
      const partition = task.readableStore(store);
      if (partition) return partition;
      throw notReady(
        `Partition ${task.partition} of store ${quote(store)} is being restored. Try again.`,
      );
    });
  }

  /** It is synchronous, so the task cannot leave during the read. Throws STORE_NOT_READY. */
  read(query: PageQuery): Page {
    const { store, partition, partitionCount, stale } = query;
    const known = this.partitionCount(store);
    if (known !== partitionCount)
      throw notReady(`it knows of ${known} partitions, and the query of ${partitionCount}`);
    const owned = this.task(store, partition, 'active');
    if (owned?.run) return readPage(owned.stores.get(store)!.rows, query, readModeOf(this.config));
    if (owned?.subtopology.global) {
      const replicas = this.thread.tasks.globals.filter(
        (task) => task.subtopology === owned.subtopology,
      );
      if (replicas.some((task) => !task.readableStore(store)))
        throw notReady('it is restoring the global table');
      const copies = globalCopies(store, replicas);
      const isShown = (row: RecordCursor): boolean => isCurrentRow(copies, row, partition);
      return readPage(copies[partition]!.rows, query, ReadMode.committed, isShown);
    }
    const standby = stale ? this.task(store, partition, 'standby') : undefined;
    const copy = standby?.readableStore(store);
    if (copy) return readPage(copy.rows, query, ReadMode.committed);
    if (owned ?? standby) throw notReady('it is restoring the partition');
    const hint = this.config.queries ? '' : ', and needs the option queries to ask others';
    throw notReady(`it does not run the partition${hint}`);
  }

  private taskId(store: string, partition: number): string {
    return taskIdOf({ subtopology: this.layoutOf(store).subtopology, partition });
  }

  /** Every instance counts as the owner of a global table. */
  private task(store: string, partition: number, role: Role): Task | undefined {
    const id = this.taskId(store, partition);
    const { owned, globals, standbys } = this.thread.tasks;
    return (role === 'active' ? [...owned, ...globals] : standbys).find((task) => task.id === id);
  }
}
