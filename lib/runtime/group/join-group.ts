// Joins the consumer group, with the settings that follow from the app's topics and guarantee.
import type { GroupListener, Log, Member } from '../../log/log';
import { ignore } from '../../support/waiting';
import type { AppConfig } from '../config/options';
import { controlTopicName } from '../topics/control-topic';
import { timestampLimits } from '../topics/timestamp-limits';
import type { TopicLayout } from '../topics/topic-layout';

/** A topology of global tables alone joins no group, since it has no tasks and commits nothing. */
const NO_MEMBER: Member = {
  permit: ignore,
  forfeit: ignore,
  listMembers: () => Promise.resolve([]),
  fence: () => Promise.resolve(),
  send: ignore,
  pendingBytes: 0,
  flush: () => Promise.resolve(),
  commit: () => Promise.resolve([]),
  abort: () => Promise.resolve(),
  close: () => Promise.resolve(),
};

/** The id outlives the process, so that a restart aborts the transaction that a crash left open. */
export function transactionalIdOf(config: AppConfig, processId: string): string | undefined {
  return config.guarantee === 'exactly-once' ? `${config.applicationId}-${processId}` : undefined;
}

export async function joinGroup(
  log: Log,
  layout: TopicLayout,
  config: AppConfig,
  processId: string,
  listener: GroupListener,
): Promise<Member> {
  if (layout.subtopologies.length === 0) {
    listener.joined({ memberId: processId, generation: 1, leads: true });
    return NO_MEMBER;
  }
  const limits = layout.written
    .map((topic) => Number(layout.topics.get(topic)!.config['max.message.bytes']))
    .filter(Number.isFinite);
  const options = {
    electionTopic: controlTopicName(config.applicationId),
    maxBatchBytes: limits.length > 0 ? Math.min(...limits) : undefined,
    timestampLimits: timestampLimits(layout, config),
    transactionalId: transactionalIdOf(config, processId),
  };
  return log.join(options, listener);
}
