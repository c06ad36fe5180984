// Finds the internal topics of an app that has no manifest. A name alone does not show whose a topic
// is: "shop-eu-totals-changelog" may be the store "eu-totals" of "shop", or "totals" of "shop-eu".
import type { Log } from '../../log/log';
import { hasCode } from '../../support/errors';
import { isVersionedChangelog } from '../topics/changelog-settings';
import type { LogEvidence } from './log-evidence';

const APP_TOPIC = /^(.+)-streambed-(control|instances)$/;
const REPARTITION =
  /-repartition$|-subscription-(registration|response)-topic$|^KTABLE-FK-JOIN-.+-topic$/;
/** A name that the DSL has made, directly after the app's id, rules out a longer id. */
const GENERATED = /^(COGROUPKSTREAM|KSTREAM|KTABLE)(-[A-Z]+)+-\d{10}/;

export interface OwnTopics {
  /** The stores that have changelogs with records, and whether each is the app's for certain. */
  readonly stores: ReadonlyMap<string, boolean>;
  /** Without the app's id. */
  readonly repartitionTopics: readonly string[];
  /** The brokers list the app's consumer group. */
  readonly hasGroup: boolean;
}

/** `isUsers` tells the topics that the topology or the options name. */
export async function findOwnTopics(
  log: Pick<Log, 'listTopics' | 'listGroups'>,
  evidence: LogEvidence,
  app: string,
  isUsers: (topic: string) => boolean,
): Promise<OwnTopics> {
  const topics = await log.listTopics();
  const names = topics
    .filter((topic) => topic.startsWith(`${app}-`) && !isUsers(topic))
    .map((topic) => topic.slice(app.length + 1))
    .filter((name) => name.endsWith('-changelog') || REPARTITION.test(name))
    .sort();
  const groups = await log.listGroups().catch((error: unknown): string[] => {
    if (!hasCode(error, 'KAFKA_ERROR')) throw error;
    return [];
  });
  const rivals = [...groups, ...topics.flatMap((topic) => APP_TOPIC.exec(topic)?.[1] ?? [])];
  const stores = new Map<string, boolean>();
  const repartitionTopics = [];
  for (const name of names) {
    const topic = `${app}-${name}`;
    const isGenerated = GENERATED.test(name);
    // No other app makes this app's group commit offsets.
    const wasRead = await evidence.wasRead(topic);
    const hasRival = rivals.some(
      (other) =>
        other !== app &&
        topic.startsWith(`${other}-`) &&
        (other.length > app.length || !isGenerated),
    );
    if (REPARTITION.test(name)) {
      const isNeverDeleted = (await evidence.describe(topic))?.config['retention.ms'] === '-1';
      if (isGenerated ? wasRead || !hasRival : isNeverDeleted && (wasRead || !hasRival))
        repartitionTopics.push(name);
    } else if (!wasRead && !hasRival && (await evidence.hasRecords(topic))) {
      const { config = {} } = (await evidence.describe(topic)) ?? {};
      const looksInternal =
        config['cleanup.policy']?.includes('compact') === true ||
        isVersionedChangelog(config) ||
        name.endsWith('-join-store-changelog');
      if (isGenerated || looksInternal)
        stores.set(name.slice(0, -'-changelog'.length), isGenerated);
    }
  }
  return { stores, repartitionTopics, hasGroup: groups.includes(app) };
}
