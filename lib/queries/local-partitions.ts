// The partitions of a store that app.store() reads.
import type { AppConfig } from '../runtime/config/options';
import type { StreamThread } from '../runtime/group/stream-thread';
import type { LocalStore } from '../state/local-store';
import { ReadMode } from '../state/native/addon';
import type { StoreSpec } from '../state/partition/store-spec';
import { GlobalPartition } from '../state/reads/global-partition';
import { StreambedError, quote } from '../support/errors';
import type { Subtopology } from '../topology/graph';
import { readModeOf } from './local-stores';

export interface LocalPartitions {
  /** Throws if one of them cannot be read now. */
  readonly current: () => LocalStore[];
  readonly partitionCount: () => number;
  readonly mode: ReadMode;
  /** Present for a global table. */
  readonly globalCopies: (() => GlobalPartition[]) | undefined;
}

/** `engine` throws while the app is not started. */
export function localPartitions(
  { spec, subtopology }: { spec: StoreSpec; subtopology: Subtopology },
  config: AppConfig,
  thread: () => StreamThread,
): LocalPartitions {
  const current = (): LocalStore[] => {
    const { owned, globals } = thread().tasks;
    if (thread().phase === 'joining' && !subtopology.global) {
      const message = `Store ${quote(spec.name)} cannot be read until this instance is back in its group. Try again.`;
      throw new StreambedError('STORE_NOT_READY', message);
    }
    const partitions = [];
    for (const task of subtopology.global ? globals : owned) {
      if (task.subtopology.id !== subtopology.id) continue;
      const store = task.readableStore(spec.name);
      if (!store) {
        const message = `Partition ${task.partition} of store ${quote(spec.name)} is being restored. Try again.`;
        throw new StreambedError('STORE_NOT_READY', message);
      }
      partitions.push(store);
    }
    return partitions;
  };
  const partitionCount = (): number => {
    const { subtopologies, globals } = thread().layout;
    return [...subtopologies, ...globals].find(
      (planned) => planned.subtopology.id === subtopology.id,
    )!.sources[0].partitions;
  };

  return {
    current,
    partitionCount,
    mode: subtopology.global ? ReadMode.committed : readModeOf(config),
    globalCopies: subtopology.global && (() => current().map((store) => GlobalPartition.of(store))),
  };
}
