// Finds a table whose topic has grown. Such a topic has a key in two partitions, so a table that is
// filled from it gets two rows for that key, whatever its name is and whatever is declared.
import { quote } from '../../support/errors';
import type { ManifestStore } from './manifest';
import type { Difference, PlanContext } from './plan-context';

type Store = Omit<ManifestStore, 'storedName'>;

/** The topic's partition count as the store knew it. An adopted store knows only its changelog's. */
function countOf({ partitions, sources }: Store, topic: string): number | undefined {
  if (!partitions || !sources.includes(topic)) return undefined;
  if (Object.hasOwn(partitions.sources, topic)) return partitions.sources[topic];
  return sources.length === 1 ? partitions.keys : undefined;
}

export async function growthUnderTable(
  is: Store,
  { history, inherited, evidence }: PlanContext,
): Promise<Difference | undefined> {
  if (is.writer !== 'table' || !is.partitions) return undefined;
  const stores = [...history, inherited].flatMap((manifest) => manifest.stores);
  for (const topic of is.table === undefined ? is.sources : [is.table]) {
    const now = countOf(is, topic);
    const readers = stores.filter((store) => countOf(store, topic) !== undefined);
    const table = readers.findLast(({ writer }) => writer === 'table');
    const former = table ?? readers.find((store) => countOf(store, topic) !== now);
    const before = former && countOf(former, topic);
    if (before === undefined || before === now) continue;
    const wasFilled =
      table !== undefined &&
      ((evidence.isRunning && inherited.stores.includes(table)) || (await evidence.wasRead(topic)));
    // Without offsets, which can have expired, only the records show that some are from before.
    const hasOldRecords = async (): Promise<boolean> =>
      (await evidence.isPlacedByMurmur2(topic, 0)) === false &&
      (await evidence.isPlacedByMurmur2(topic, 0, before)) === true;
    if (!wasFilled && !(await hasOldRecords())) continue;
    return {
      name: is.name,
      problem: `Store ${quote(is.name)} cannot be a table of its topic: ${quote(topic)} had ${before} partitions, and now has ${now!}, so a key can have a row in two of them.`,
      remedy: 'Copy the latest record of each key to a new topic, and read the table from that.',
    };
  }
  return undefined;
}
