// What an app's manifests say about whose a topic is, and about the app's inputs.
import type { LogAdmin } from '../log/admin';
import { LOGGED_PREFIX, decodeEntries } from '../runtime/offsets/offset-metadata';
import { type Manifest, internalTopicsOf } from '../runtime/release/manifest';
import { serdeTopicOf } from '../runtime/topics/topic-names';
import type { Ruling } from './topic-ownership';

/** The users' topics that the release's tasks read. Those of global tables are not among them. */
export function inputsIn({ subtopologies }: Manifest): string[] {
  const sources = subtopologies.flatMap((subtopology) => subtopology.sources);
  return [...new Set(sources.flatMap(({ name, internal }) => (internal ? [] : name)))].sort();
}

/**
 * The ruling on each topic that the manifests name. It is undefined for a table's changelog that
 * the app is not known to have written, since a table that reuses its source leaves the name free.
 */
export async function rulingsIn(
  history: readonly Manifest[],
  app: string,
  log: LogAdmin,
): Promise<Map<string, Ruling | undefined>> {
  const rulings = new Map<string, Ruling | undefined>();
  const last = history.at(-1);
  if (!last) return rulings;
  const committed = await log.committed(await log.groupOffsets());
  const loggedTables = committed.flatMap((at) =>
    at && [...decodeEntries(at.metadata).keys()].some((name) => name.startsWith(LOGGED_PREFIX))
      ? at.topic
      : [],
  );
  const stores = history.flatMap((manifest) => manifest.stores);
  const current = internalTopicsOf({ ...last, retiredStores: [], retiredTopics: [] }, app);
  for (const topic of history.flatMap((manifest) => internalTopicsOf(manifest, app))) {
    const named = stores.filter((store) => serdeTopicOf(app, store) === topic);
    const logged = named.filter(({ durability }) => durability === 'changelog');
    if (named.length > 0 && logged.length === 0) continue;
    const mayBeFree =
      logged.length > 0 &&
      logged.every(
        ({ table, wasAlwaysLogged }) => table && !wasAlwaysLogged && !loggedTables.includes(table),
      );
    const reason = current.includes(topic)
      ? "in the app's manifest"
      : "retired in the app's manifest";
    rulings.set(topic, mayBeFree ? undefined : { action: 'delete', reason });
  }
  for (const topic of [...history.flatMap(inputsIn), ...stores.flatMap(({ inputs }) => inputs)])
    rulings.set(topic, { action: 'keep', reason: 'the app reads it as a source' });
  return rulings;
}
