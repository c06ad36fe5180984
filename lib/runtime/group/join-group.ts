// Joins the consumer group, with the settings that follow from the app's topics and guarantee.
import type { GroupListener, Log, Member } from '../../log/log';
import { ignore } from '../../support/waiting';
import type { AppConfig } from '../config/options';
import { timestampLimits } from '../topics/timestamp-limits';
import { type TopicLayout, anchorsOf } from '../topics/topic-layout';

/** A topology of global tables alone joins no group, since it has no tasks and commits nothing. */
const NO_MEMBER: Member = {
  send: ignore,
  pendingBytes: 0,
  flush: () => Promise.resolve(),
  commit: () => Promise.resolve([]),
  abort: () => Promise.resolve(),
  close: () => Promise.resolve(),
};

export async function joinGroup(
  log: Log,
  layout: TopicLayout,
  config: AppConfig,
  processId: string,
  listener: GroupListener,
): Promise<Member> {
  const anchors = anchorsOf(layout);
  if (anchors.length === 0) {
    listener.assigned([]);
    return NO_MEMBER;
  }
  const limits = layout.written
    .map((topic) => Number(layout.topics.get(topic)!.config['max.message.bytes']))
    .filter(Number.isFinite);
  const options = {
    anchors,
    maxBatchBytes: limits.length > 0 ? Math.min(...limits) : undefined,
    timestampLimits: timestampLimits(layout, config),
    // The id outlives the process, so that a restart aborts the transaction that a crash left open.
    transactionalId:
      config.guarantee === 'exactly-once' ? `${config.applicationId}-${processId}` : undefined,
  };
  return log.join(options, listener);
}
