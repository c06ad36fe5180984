// Java's names for an application's topics.
import type { StoreSpec } from '../state/store-spec';
import type { Subtopology, TopicRef } from '../topology/graph';

export function topicName(applicationId: string, { name, internal }: TopicRef): string {
  return internal ? `${applicationId}-${name}` : name;
}

/** For a store with logging off, the name that its serdes are told. */
export function changelogName(applicationId: string, { name, changelog }: StoreSpec): string {
  return changelog.kind === 'source' ? changelog.topic : `${applicationId}-${name}-changelog`;
}

export function sourceTopics({ nodes }: Subtopology): TopicRef[] {
  return nodes.flatMap((node) => (node.kind === 'source' ? node.topics : []));
}

export function sinkTopics({ nodes }: Subtopology): TopicRef[] {
  return nodes.flatMap((node) => (node.kind === 'sink' ? [node.topic] : []));
}
