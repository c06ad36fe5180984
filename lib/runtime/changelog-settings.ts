// What each kind of store needs of its changelog topic. The settings are Java's.
import { type StoreKind, isWindowedKind } from '../state/store-kind';
import type { StoreSpec } from '../state/store-spec';
import { quote } from '../support/errors';
import type { InternalTopicOptions, KafkaSettings } from './options';

const DAY_MS = 86_400_000;

/** From the weakest: the kind's policy, the app's settings, the kind's times, the store's own. */
export function changelogSettings(
  { kind, changelog }: Pick<StoreSpec, 'kind' | 'changelog'>,
  { config, extraRetentionMs = DAY_MS }: InternalTopicOptions = {},
): KafkaSettings {
  return {
    'cleanup.policy': isWindowedKind(kind) ? 'compact,delete' : 'compact',
    'message.timestamp.type': 'CreateTime',
    ...config,
    ...(isWindowedKind(kind) && { 'retention.ms': kind.retentionMs + extraRetentionMs }),
    ...(kind.type === 'versioned' && { 'min.compaction.lag.ms': kind.historyRetentionMs + DAY_MS }),
    ...(changelog.kind === 'own' && changelog.config),
  };
}

/**
 * Why a restore from a topic with these settings would lack rows, and the fix. Undefined if it
 * would not, or if we may not read them.
 */
export function changelogShortfall(
  kind: StoreKind,
  config: Readonly<Record<string, string>>,
): string | undefined {
  const policy = config['cleanup.policy'];
  if (policy === undefined) return undefined;
  const shorter = (setting: string, needed: number, lost: string): string | undefined => {
    const ms = Number(config[setting]);
    if (!(ms >= 0 && ms < needed)) return undefined;
    return `whose ${setting} of ${ms} is below the store's ${needed}, so a restore lacks ${lost}. Raise ${quote(setting)} on it`;
  };
  if (isWindowedKind(kind)) {
    if (!policy.includes('delete')) return undefined;
    return shorter('retention.ms', kind.retentionMs, 'the older windows');
  }
  if (!policy.includes('compact'))
    return 'which is not compacted, so a restore lacks the rows that retention has deleted. Set cleanup.policy=compact on it';
  if (kind.type !== 'versioned') return undefined;
  return shorter('min.compaction.lag.ms', kind.historyRetentionMs, 'past versions');
}
