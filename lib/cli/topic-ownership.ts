// Decides which topics are an app's own, where no manifest says so. A name alone cannot:
// "shop-eu-totals-changelog" may be the store "eu-totals" of the app "shop", the store "totals" of
// "shop-eu", or a topic of the user's.
import type { TopicInfo } from '../log/log';
import { isVersionedChangelog } from '../runtime/topics/changelog-settings';
import { controlTopicName } from '../runtime/topics/control-topic';
import { REPARTITION_CONFIG } from '../runtime/topics/topic-layout';
import { quote } from '../support/errors';

const CONTROL = controlTopicName('');
/** Releases without a control topic listed their instances here. */
const INSTANCES = '-streambed-instances';
const INTERNAL = /^(.+)-(changelog|repartition)$/;
/** The two repartition topics of a foreign-key join, with a given name or a generated one. */
const SUBSCRIPTION =
  /^(.+-subscription-(registration|response)|KTABLE-FK-JOIN-SUBSCRIPTION-[A-Z]+-\d{10})-topic$/;
/** The names that the DSL generates. A match rules out a user's topic and a longer app id. */
const GENERATED = /^(COGROUPKSTREAM|KSTREAM|KTABLE)(-[A-Z]+)+-\d{10}(-store|-Buffer)?$/;
/** The window stores of a stream-stream join, whose changelogs are not compacted. */
const JOIN_STORE = /((THIS|OTHER)-\d{10}|-(this|other)-join)-store$/;

export interface Evidence {
  readonly app: string;
  /** All known app ids and consumer groups. */
  readonly apps: readonly string[];
  /** The topics on which the app's group has offsets. */
  readonly consumed: ReadonlySet<string>;
  /** The user's topics that local tables are restored from. */
  readonly sources: ReadonlySet<string>;
  /** The changelog of each local store, with the topic ids that its checkpoints hold. */
  readonly changelogs: ReadonlyMap<string, ReadonlySet<string>>;
}

export interface Ruling {
  readonly action: 'delete' | 'keep' | 'doubt';
  readonly reason: string;
}

export function looksInternal(app: string, topic: string): boolean {
  if (topic === app + CONTROL || topic === app + INSTANCES) return true;
  return topic.startsWith(`${app}-`) && nameAndKind(topic.slice(app.length + 1)).length > 0;
}

/** Splits a topic's name, less its app id. Returns nothing if no internal topic has such a name. */
function nameAndKind(rest: string): string[] {
  const joinName = SUBSCRIPTION.exec(rest)?.[1];
  return joinName === undefined ? (INTERNAL.exec(rest)?.slice(1) ?? []) : [joinName, 'repartition'];
}

/** The ids of the apps that have a control topic or an instances topic. */
export function appsBehind(topics: readonly string[]): string[] {
  return [CONTROL, INSTANCES].flatMap((suffix) =>
    topics.filter((topic) => topic.endsWith(suffix)).map((topic) => topic.slice(0, -suffix.length)),
  );
}

/** Decides what a reset does with a topic for which `looksInternal` is true. */
export function ruleOn(topic: string, { id, config }: TopicInfo, evidence: Evidence): Ruling {
  const { app, apps, consumed, sources, changelogs } = evidence;
  const ruling = (action: Ruling['action'], reason: string): Ruling => ({ action, reason });
  if (topic === app + CONTROL) return ruling('delete', "the app's control topic");
  if (topic === app + INSTANCES) return ruling('delete', "the app's list of instances");
  const [name = '', kind] = nameAndKind(topic.slice(app.length + 1));
  const isRead = consumed.has(topic);
  if (sources.has(topic) || (kind === 'changelog' && isRead)) {
    return ruling('keep', 'the app reads it as a source');
  }

  const ids = changelogs.get(topic);
  // A table's source topic can have the very name that its store's changelog would have.
  const noOffsets = ruling('doubt', 'the group has no offsets, so this may be a source topic');
  if (ids && consumed.size === 0) return noOffsets;
  if (ids?.has(id)) return ruling('delete', `the changelog of the local store ${quote(name)}`);
  if (ids?.size) {
    return ruling('doubt', 'the local store has another topic id. Is this the right cluster?');
  }

  const rivals = apps.filter((other) => other !== app && looksInternal(other, topic));
  const longer = rivals.find((other) => other.length > app.length);
  if (longer !== undefined) {
    const reason = `its name fits the app or group ${quote(longer)}`;
    return isRead || ids ? ruling('doubt', `${reason} too`) : ruling('keep', reason);
  }
  const hasOurSettings =
    kind === 'changelog'
      ? config['cleanup.policy']?.includes(JOIN_STORE.test(name) ? 'delete' : 'compact') === true ||
        isVersionedChangelog(config)
      : (['segment.bytes', 'retention.ms'] as const).every(
          (name) => config[name] === REPARTITION_CONFIG[name],
        );
  if (!hasOurSettings) {
    return ruling('doubt', 'it lacks the settings of an internal topic, so it may be yours');
  }
  if (isRead) return ruling('delete', 'a repartition topic that the app reads');
  if (rivals[0] !== undefined) {
    return ruling('doubt', `its name fits the app or group ${quote(rivals[0])} too`);
  }
  if (ids) return ruling('delete', `named after the local store ${quote(name)}`);
  if (GENERATED.test(name)) return ruling('delete', 'a name that the DSL made for this app');
  // A global table's source has no offsets either, and an app whose offsets expired has no group.
  const owners = name.includes('-') ? "yours, or another app's" : 'yours';
  return ruling('doubt', `only its name ties it to the app, so it may be ${owners}`);
}
