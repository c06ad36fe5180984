import type { GroupListener, Log, Member } from '../../log/log';
import { ignore } from '../../support/waiting';
import type { AppConfig } from '../config/options';
import { timestampLimits } from '../topics/timestamp-limits';
import { type TopicLayout, anchorsOf } from '../topics/topic-layout';

/** For a topology of global tables alone, which has no tasks to share out and nothing to commit. */
const OUTSIDER: Member = {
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
    return OUTSIDER;
  }
  const limits = layout.written
    .map((topic) => Number(layout.topics.get(topic)!.config['max.message.bytes']))
    .filter(Number.isFinite);
  const options = {
    anchors,
    maxBatchBytes: limits.length > 0 ? Math.min(...limits) : undefined,
    timestampLimits: timestampLimits(layout, config),
    // It outlives the process, so that a restart aborts the transaction that a crash left open.
    transactionalId:
      config.guarantee === 'exactly-once' ? `${config.applicationId}-${processId}` : undefined,
  };
  return log.join(options, listener);
}
