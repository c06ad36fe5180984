// What an instance says of its settings, its topology and its copies of tasks.
import { storedNameOf } from '../../state/partition/store-spec';
import { isLogged } from '../task/unlogged-stores';
import type { Announcement, GroupRecords } from './group-records';
import { transactionalIdsOf } from './join-group';
import type { PlacedTasks, PlacementEnvironment } from './placement';

type SelfDescription = Omit<
  Announcement,
  'memberId' | 'generation' | 'claims' | 'previous' | 'readBeforeJoin' | 'succession'
>;

/** A successor cannot wait for a table's move to its changelog, which only it would make. */
export function describeSelf(
  placed: PlacedTasks,
  { config, directory, release, address }: PlacementEnvironment,
  isSuccessor: boolean,
): SelfDescription {
  const { layout, tasks } = placed;
  const { held } = tasks;
  const idsOf = (some: readonly { id: string }[]): string[] => some.map(({ id }) => id).sort();
  return {
    following: idsOf(tasks.standbys),
    warm: idsOf(
      tasks.standbys.filter(
        ({ warmth }) => warmth === 'warm' || (isSuccessor && warmth !== 'cold'),
      ),
    ),
    files: placed.listFiles().filter((id) => !held.has(id)),
    processId: directory.processId,
    instanceId: { ...config.kafka, ...config.consumer }['group.instance.id']?.toString(),
    transactionalIds: transactionalIdsOf(config, directory.processId),
    address,
    zone: config.zone,
    standbyReplicas: config.standbyReplicas,
    release: release.id,
    subtopologies: layout.subtopologies.map(({ subtopology: { id, stores }, sources }) => ({
      id,
      partitions: sources[0].partitions,
      isLogged: stores.some(isLogged),
      stores: stores.map(storedNameOf),
      sources: sources.map(({ name, partitions }) => ({
        name,
        partitions,
        isFedBack: layout.written.includes(name),
      })),
    })),
  };
}

/** The tasks that the last process on this state directory ran, whether it stopped or crashed. */
export function previousTasks(
  { members }: GroupRecords,
  { directory, release }: PlacementEnvironment,
): readonly string[] {
  const last = [...members.values()].findLast(({ processId }) => processId === directory.processId);
  if (last?.release !== release.id) return [];
  return last.claims.length > 0 ? last.claims : last.previous;
}

/** The ids that earlier processes on this state directory had beyond this one's, and left in doubt. */
export function unusedTransactionalIds(
  { members }: GroupRecords,
  { config, directory }: PlacementEnvironment,
): string[] {
  const used = transactionalIdsOf(config, directory.processId);
  const earlier = [...members.values()]
    .filter(({ processId, isClean }) => processId === directory.processId && !isClean)
    .flatMap(({ transactionalIds = [] }) => transactionalIds);
  return [...new Set(earlier)].filter((id) => !used.includes(id));
}
