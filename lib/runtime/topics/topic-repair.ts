// Changes the settings under which a broker would delete records that an app still needs. An
// internal topic can have them because Java, an earlier release or an operator created it.
import type { Log, TopicInfo, TopicSpec } from '../../log/log';
import { StreambedError, hasCode, quote } from '../../support/errors';
import type { AppConfig } from '../config/options';

type Settings = TopicSpec['config'];

/** Updates `topics` with what it has changed, and throws if a broker refuses a change. */
export async function repairTopics(
  log: Log,
  { topics: declared, logger }: AppConfig,
  specs: readonly TopicSpec[],
  topics: Map<string, TopicInfo>,
): Promise<void> {
  for (const { name, config: wanted } of specs) {
    const info = topics.get(name)!;
    if (info.config['cleanup.policy'] === undefined) {
      // Only changelogs of expiring stores get a retention from Java that this app would remove.
      if (name.endsWith('-changelog') && wanted['retention.ms'] === '-1')
        logger.warn(
          `The app may not read the settings of ${quote(name)}, which loses records unless it has ` +
            'retention.ms=-1. Give the app the DescribeConfigs right on it.',
        );
      continue;
    }
    const changes = neededChanges(wanted, info.config, declared?.[name]?.config ?? {});
    const list = Object.entries(changes)
      .map(([setting, value]) => `${setting}=${value}`)
      .join(', ');
    if (list === '') continue;
    try {
      await log.alterTopic(name, changes);
      topics.set(name, { ...info, config: { ...info.config, ...changes } });
      logger.info(`The topic ${quote(name)} now has ${list}, so that it keeps all that is needed.`);
    } catch (error) {
      if (!hasCode(error, 'KAFKA_ERROR')) throw error;
      throw new StreambedError(
        'KAFKA_ERROR',
        `Kafka can delete records of ${quote(name)} that the app still needs. Set ${list} on it, or ` +
          'give the app the AlterConfigs right on it. To accept that loss, give the values that it ' +
          `has now in the option topics, under its name. ${error.message}`,
        { cause: error },
      );
    }
  }
}

/** The changes that a topic needs. Settings that the user has `chosen` for this very topic stay. */
function neededChanges(wanted: Settings, actual: Settings, chosen: object): Settings {
  let policy = actual['cleanup.policy']!;
  const changes: Record<string, string> = {};
  const wantedPolicy = wanted['cleanup.policy'];
  const isCompacted = policy.includes('compact');
  const hasWrongPolicy = wantedPolicy === (isCompacted ? 'delete' : 'compact');
  if (hasWrongPolicy && !('cleanup.policy' in chosen))
    policy = changes['cleanup.policy'] = wantedPolicy;
  if (!policy.includes('delete')) return changes;
  for (const limit of ['retention.ms', 'retention.bytes']) {
    if (wanted[limit] === '-1' && Number(actual[limit]) >= 0 && !(limit in chosen))
      changes[limit] = '-1';
  }
  return changes;
}
