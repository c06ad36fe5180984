// Decides which repartition topics a release goes on with. It leaves one whose records it would
// read with another meaning, serde or partition count, and gets a new topic in its place.
import { isDeepStrictEqual } from 'node:util';
import { canReplace } from '../../serdes/identity';
import { quote } from '../../support/errors';
import {
  type ManifestTopic,
  type OperatorCounts,
  type RetiredTopic,
  isGenerated,
} from './manifest';
import { type Difference, type PlanContext, show } from './plan-context';
import type { StorePlan } from './plan-stores';

export interface NewTopic extends Omit<ManifestTopic, 'storedName'> {
  /** Any partition count will do, so an existing topic keeps its own. */
  readonly isFlexible: boolean;
  /** The stores that its records come from. */
  readonly storesAbove: readonly string[];
}

export interface TopicPlan {
  readonly topics: readonly ManifestTopic[];
  readonly retired: readonly RetiredTopic[];
}

export async function planTopics(
  wanted: readonly NewTopic[],
  { kept, earlier }: StorePlan,
  context: PlanContext,
): Promise<TopicPlan> {
  const { applicationId, inherited, evidence } = context;
  const old = inherited.repartitionTopics;
  const keptNames = [...kept.values()].map(({ name }) => name);
  const unnamedOf = (topics: readonly { name: string }[]): string[] =>
    topics.map(({ name }) => name).filter(isGenerated);
  const haveShifted = !isDeepStrictEqual(unnamedOf(old), unnamedOf(wanted));

  const fits = (was: ManifestTopic, is: NewTopic): boolean =>
    canReplace(was.key, is.key, true) &&
    canReplace(was.value, is.value, false) &&
    was.placedBy === is.placedBy &&
    (is.isFlexible || (was.partitions ?? is.partitions) === (is.partitions ?? was.partitions));

  const meansTheSame = (was: ManifestTopic, is: NewTopic): boolean => {
    const feeds = is.feeds!.flatMap((name) => kept.get(name)?.name ?? []).sort();
    if (!was.feeds) {
      // An adopted topic of an aggregation is known only by having that store's name.
      const store = kept.get(is.name.replace(/-repartition$/, ''));
      return was.name === (store && isGenerated(is.name) ? `${store.name}-repartition` : is.name);
    }
    // A store above that starts empty sends its rows again, on top of those that are still unread.
    if (!is.storesAbove.every((name) => kept.has(name))) return false;
    // A store that has moved across the topic would miss its unread records, or get them twice.
    if (
      !isDeepStrictEqual(
        feeds,
        was.feeds.filter((name) => keptNames.includes(name)),
      )
    )
      return false;
    if (!isGenerated(was.name) || !isGenerated(is.name)) return was.name === is.name;
    if (!is.inputs.some((topic) => was.inputs.includes(topic))) return false;
    if (was.name === is.name && !haveShifted)
      return feeds.length > 0 || was.feeds.length + is.feeds!.length === 0;
    const isOnlyOne = (
      topics: readonly (ManifestTopic | NewTopic)[],
      topic: ManifestTopic | NewTopic,
    ): boolean =>
      topics.every((other) => other === topic || !isDeepStrictEqual(other.feeds, topic.feeds));
    return feeds.length > 0 && isOnlyOne(old, was) && isOnlyOne(wanted, is);
  };

  const taken = new Set([...old, ...inherited.retiredTopics].map(({ storedName }) => storedName));
  const topics: ManifestTopic[] = [];
  const isUsed = (name: string): boolean => topics.some(({ storedName }) => storedName === name);
  const isEmpty = async (storedName: string): Promise<boolean> =>
    !(await evidence.hasUnread(`${applicationId}-${storedName}`));

  const choose = async (
    is: NewTopic,
  ): Promise<Pick<ManifestTopic, 'storedName' | 'partitions'>> => {
    const same = old.find(
      (was) =>
        !isUsed(was.storedName) &&
        !isDeclaredDropped(was, context) &&
        fits(was, is) &&
        !hasOperatorCrossed(was, is) &&
        meansTheSame(was, is),
    );
    if (same) return same;
    const former = earlier?.repartitionTopics.find(({ name }) => name === is.name);
    const isRetired = inherited.retiredTopics.some((it) => it.storedName === former?.storedName);
    if (former && isRetired && fits(former, is) && (await isEmpty(former.storedName)))
      return former;
    for (let count = 1; ; count++) {
      const storedName = count === 1 ? is.name : is.name.replace(/-[a-z]+$/, `-v${count}$&`);
      if (taken.has(storedName) || isUsed(storedName)) continue;
      if (count > 1 && wanted.some(({ name }) => name === storedName)) continue;
      // Another instance of this release may have created the topic, but has not written to it.
      const partitions =
        (await evidence.partitionsOf(`${applicationId}-${storedName}`)) ?? is.partitions;
      // A first release is told of a topic that was made for it with the wrong count.
      const hasRoom =
        is.isFlexible || inherited.version === 0 || partitions === (is.partitions ?? partitions);
      if (hasRoom && (await isEmpty(storedName)))
        return { storedName, partitions: is.isFlexible ? partitions : is.partitions };
    }
  };
  for (const is of wanted) {
    const { storedName, partitions = is.partitions } = await choose(is);
    const { isFlexible, storesAbove, ...description } = is;
    topics.push({ ...description, storedName, partitions });
  }

  const version = inherited.version + 1;
  const retired = [
    ...inherited.retiredTopics,
    ...old.map((was) => ({
      name: was.name,
      storedName: was.storedName,
      version,
      isDropped: isDeclaredDropped(was, context),
    })),
  ].filter(({ storedName }) => !isUsed(storedName));
  return { topics, retired };
}

/**
 * Whether one side of the topic has lost an operator, and the other has gained one. The records in
 * the topic would pass such an operator twice or never.
 */
function hasOperatorCrossed(
  { operators: was }: ManifestTopic,
  { operators: is }: NewTopic,
): boolean {
  if (!was || !is) return false;
  const hasMore = (some: OperatorCounts, than: OperatorCounts): boolean =>
    Object.entries(some).some(([sort, count]) => !Object.hasOwn(than, sort) || count > than[sort]!);
  return (
    (hasMore(was.above, is.above) && hasMore(is.below, was.below)) ||
    (hasMore(is.above, was.above) && hasMore(was.below, is.below))
  );
}

export function unreadRecordsIn(
  { name, storedName }: RetiredTopic,
  context: Pick<PlanContext, 'applicationId' | 'declarations'>,
): Difference {
  const suggestion = { kind: 'dropped', name: storedName } as const;
  return {
    name,
    problem: `The repartition topic ${quote(`${context.applicationId}-${storedName}`)} has records that only the previous release can process.`,
    remedy:
      'Run the previous release, beside this one or alone, until it has read them. ' +
      `To lose them, add ${show(context, suggestion)}.`,
    suggestion,
  };
}

/** A declaration can give the topic's name in the topology, its stored name, or its full name. */
export function isDeclaredDropped(
  { name, storedName }: Pick<ManifestTopic, 'name' | 'storedName'>,
  { applicationId, declarations }: Pick<PlanContext, 'applicationId' | 'declarations'>,
): boolean {
  return [name, storedName, `${applicationId}-${storedName}`].some((it) =>
    declarations.has('dropped', it),
  );
}
