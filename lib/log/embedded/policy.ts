// The topic settings that the embedded log honours. Any others are stored, but have no effect.
import { quote } from '../../support/errors';
import { type Rule, aTopicName, anInteger, optional, rule } from '../../support/options';
import type { TopicSpec } from '../log';

const MAX_PARTITIONS = 10_000;
/** The largest request that a broker takes by default, whatever a topic allows. */
const MAX_RECORD_BYTES = 100 * 2 ** 20;

function aWholeNumber(min: number): Rule {
  return rule(
    `a whole number of at least ${min}`,
    (value) => /^\s*-?\d{1,19}\s*$/.test(String(value)) && Number(value) >= min,
  );
}

const aCleanupPolicy = rule('"delete", "compact" or "compact,delete"', (value) =>
  /^\s*(compact|delete)\s*(,\s*(compact|delete)\s*)?$/.test(String(value)),
);

/** Kafka's default, and the rule for other values. */
const SETTINGS: Record<string, readonly [string, Rule]> = {
  'cleanup.policy': ['delete', aCleanupPolicy],
  'retention.ms': ['604800000', aWholeNumber(-1)],
  'delete.retention.ms': ['86400000', aWholeNumber(0)],
  'min.compaction.lag.ms': ['0', aWholeNumber(0)],
  'max.message.bytes': ['1048588', aWholeNumber(0)],
};

export interface Policy {
  readonly compacts: boolean;
  readonly deletes: boolean;
  /** Infinity if records are kept for ever. */
  readonly retentionMs: number;
  readonly deleteRetentionMs: number;
  readonly compactionLagMs: number;
  readonly maxMessageBytes: number;
}

/** Checks a topic that is to be created, and returns its settings with the defaults filled in. */
export function settingsOf({ name, partitions, config }: TopicSpec): Record<string, string> {
  aTopicName(name, 'The name of a topic');
  optional(anInteger(1, MAX_PARTITIONS))(partitions, `The partition count of topic ${quote(name)}`);
  const settings = { ...config };
  for (const [setting, [fallback, check]] of Object.entries(SETTINGS)) {
    check((settings[setting] ??= fallback), `The setting ${setting} of topic ${quote(name)}`);
  }
  return settings;
}

export function policyOf(settings: Readonly<Record<string, string>>): Policy {
  const cleanup = String(settings['cleanup.policy']);
  const deletes = cleanup.includes('delete');
  const retentionMs = Number(settings['retention.ms']);
  return {
    compacts: cleanup.includes('compact'),
    deletes,
    retentionMs: deletes && retentionMs >= 0 ? retentionMs : Infinity,
    deleteRetentionMs: Number(settings['delete.retention.ms']),
    compactionLagMs: Number(settings['min.compaction.lag.ms']),
    maxMessageBytes: Math.min(Number(settings['max.message.bytes']), MAX_RECORD_BYTES),
  };
}
