// librdkafka's error codes, and what each kind means for us.
import { StreambedError, quote } from '../../support/errors';
import { CommitTimeout, type TopicPartition } from '../log';
import type { Outcome, Status } from './native';

export const Code = {
  TRANSPORT: -195,
  RESOLVE: -193,
  MESSAGE_TIMED_OUT: -192,
  UNKNOWN_PARTITION: -190,
  UNKNOWN_TOPIC: -188,
  ALL_BROKERS_DOWN: -187,
  TIMED_OUT: -185,
  QUEUE_FULL: -184,
  TLS: -181,
  WAITING_FOR_COORDINATOR: -180,
  CONFLICT: -173,
  STATE: -172,
  NOT_IMPLEMENTED: -170,
  AUTHENTICATION: -169,
  TIMED_OUT_IN_QUEUE: -166,
  /** "No such entry", which is how a request to partitions' leaders says that none has one. */
  NO_LEADERS: -156,
  PURGED_FROM_QUEUE: -152,
  PURGED_IN_FLIGHT: -151,
  FATAL: -150,
  FENCED: -144,
  ASSIGNMENT_LOST: -142,
  OFFSET_RESET: -140,
  BROKER_REPLACED: -137,
  UNKNOWN_TOPIC_OR_PARTITION: 3,
  LEADER_NOT_AVAILABLE: 5,
  NOT_LEADER: 6,
  REQUEST_TIMED_OUT: 7,
  BROKER_NOT_AVAILABLE: 8,
  REPLICA_NOT_AVAILABLE: 9,
  MESSAGE_TOO_LARGE: 10,
  METADATA_TOO_LARGE: 12,
  NETWORK: 13,
  COORDINATOR_LOADING: 14,
  COORDINATOR_NOT_AVAILABLE: 15,
  NOT_COORDINATOR: 16,
  INVALID_TOPIC: 17,
  ILLEGAL_GENERATION: 22,
  INCONSISTENT_GROUP_PROTOCOL: 23,
  INVALID_GROUP_ID: 24,
  INVALID_SESSION_TIMEOUT: 26,
  REBALANCE_IN_PROGRESS: 27,
  COMMIT_TOO_LARGE: 28,
  TOPIC_NOT_AUTHORIZED: 29,
  GROUP_NOT_AUTHORIZED: 30,
  CLUSTER_NOT_AUTHORIZED: 31,
  INVALID_TIMESTAMP: 32,
  TOPIC_EXISTS: 36,
  NOT_CONTROLLER: 41,
  OUT_OF_SEQUENCE: 45,
  INVALID_PRODUCER_EPOCH: 47,
  INVALID_TRANSACTION_STATE: 48,
  INVALID_PRODUCER_ID: 49,
  INVALID_TRANSACTION_TIMEOUT: 50,
  TRANSACTION_NOT_AUTHORIZED: 53,
  STORAGE: 56,
  UNKNOWN_PRODUCER_ID: 59,
  GROUP_NOT_FOUND: 69,
  FENCED_LEADER_EPOCH: 74,
  UNKNOWN_LEADER_EPOCH: 75,
  OFFSET_NOT_AVAILABLE: 78,
  GROUP_FULL: 81,
  INVALID_RECORD: 87,
  UNSTABLE_OFFSET: 88,
  THROTTLED: 89,
  PRODUCER_FENCED: 90,
  UNKNOWN_TOPIC_ID: 100,
} as const;

function anyOf(...codes: number[]): (status: Status) => boolean {
  return ({ code }) => codes.includes(code);
}

export const isConnectionFailure = anyOf(
  Code.TRANSPORT,
  Code.RESOLVE,
  Code.TLS,
  Code.AUTHENTICATION,
);

/** The same request may succeed a little later. */
export const isRetriable = anyOf(
  Code.TRANSPORT,
  Code.RESOLVE,
  Code.TLS,
  Code.ALL_BROKERS_DOWN,
  Code.TIMED_OUT,
  Code.TIMED_OUT_IN_QUEUE,
  Code.WAITING_FOR_COORDINATOR,
  Code.BROKER_REPLACED,
  Code.NO_LEADERS,
  Code.LEADER_NOT_AVAILABLE,
  Code.NOT_LEADER,
  Code.REQUEST_TIMED_OUT,
  Code.BROKER_NOT_AVAILABLE,
  Code.REPLICA_NOT_AVAILABLE,
  Code.NETWORK,
  Code.COORDINATOR_LOADING,
  Code.COORDINATOR_NOT_AVAILABLE,
  Code.NOT_COORDINATOR,
  Code.NOT_CONTROLLER,
  Code.STORAGE,
  Code.FENCED_LEADER_EPOCH,
  Code.UNKNOWN_LEADER_EPOCH,
  Code.OFFSET_NOT_AVAILABLE,
  Code.UNSTABLE_OFFSET,
  Code.THROTTLED,
);

export const isTimeout = anyOf(Code.MESSAGE_TIMED_OUT, Code.TIMED_OUT, Code.TIMED_OUT_IN_QUEUE);

export const isUnknownTopic = anyOf(
  Code.UNKNOWN_TOPIC_OR_PARTITION,
  Code.UNKNOWN_TOPIC,
  Code.UNKNOWN_PARTITION,
  Code.UNKNOWN_TOPIC_ID,
);

/** Retrying does not help: only a change to the cluster or to the app's settings does. */
export const isFatal = anyOf(
  Code.TOPIC_NOT_AUTHORIZED,
  Code.GROUP_NOT_AUTHORIZED,
  Code.CLUSTER_NOT_AUTHORIZED,
  Code.TRANSACTION_NOT_AUTHORIZED,
  Code.METADATA_TOO_LARGE,
  Code.COMMIT_TOO_LARGE,
  Code.INVALID_TOPIC,
  Code.INCONSISTENT_GROUP_PROTOCOL,
  Code.INVALID_GROUP_ID,
  Code.INVALID_SESSION_TIMEOUT,
  Code.GROUP_FULL,
);

/** The record was fine, but its transaction had ended or could not go on. */
export const isTransactionFailure = anyOf(
  Code.MESSAGE_TIMED_OUT,
  Code.TIMED_OUT,
  Code.TIMED_OUT_IN_QUEUE,
  Code.STATE,
  Code.PURGED_FROM_QUEUE,
  Code.PURGED_IN_FLIGHT,
  Code.FATAL,
  Code.FENCED,
  Code.OUT_OF_SEQUENCE,
  Code.INVALID_PRODUCER_EPOCH,
  Code.INVALID_TRANSACTION_STATE,
  Code.INVALID_PRODUCER_ID,
  Code.UNKNOWN_PRODUCER_ID,
  Code.PRODUCER_FENCED,
);

/** The failures of a request and of its items. */
export function failuresOf(outcome: Outcome): (Status & { topic?: string })[] {
  return [outcome, ...(outcome.items ?? [])].filter(({ code }) => code !== 0);
}

const PERMISSIONS = new Map<number, string>([
  [Code.GROUP_NOT_AUTHORIZED, 'Read on the group that its applicationId names'],
  [
    Code.TRANSACTION_NOT_AUTHORIZED,
    "Write on the transactional ids that start with its applicationId, which exactly-once needs, or give the app guarantee: 'at-least-once'",
  ],
  [
    Code.TOPIC_NOT_AUTHORIZED,
    'Read on the topics that it reads, Write on those that it writes, and Create, Read, Write, Delete and DescribeConfigs on those that start with its applicationId',
  ],
  [
    Code.CLUSTER_NOT_AUTHORIZED,
    'Write on the topics that it writes, and on brokers before 2.8 IdempotentWrite on the cluster',
  ],
]);

/** librdkafka's reason, and the remedy if an ACL is missing. */
export function explain({ code, reason }: Status): string {
  const permission = PERMISSIONS.get(code);
  return permission === undefined
    ? reason
    : `${reason.replace(/\.$/, '')}. Add an ACL that allows the app's principal ${permission}`;
}

export function kafkaError(action: string, status: Status & { topic?: string }): StreambedError {
  const subject = status.topic === undefined ? '' : ` for the topic ${quote(status.topic)}`;
  return new StreambedError('KAFKA_ERROR', `Could not ${action}${subject}: ${explain(status)}`);
}

export function commitFailure(status: Status): StreambedError {
  if (isFatal(status)) return kafkaError('commit', status);
  if (isUnknownTopic(status)) {
    return new StreambedError('MISSING_TOPIC', `A topic of the commit is gone: ${status.reason}`);
  }
  const message = `The commit did not go through: ${status.reason}`;
  return isRetriable(status)
    ? new CommitTimeout(message)
    : new StreambedError('COMMIT_REFUSED', message);
}

export function missingPartition({ topic, partition }: TopicPartition): StreambedError {
  return new StreambedError(
    'MISSING_TOPIC',
    `The topic ${quote(topic)} does not exist, or has no partition ${partition}.`,
  );
}

const CODECS = [
  undefined,
  { name: 'gzip', library: 'zlib (zlib1g-dev on Debian)' },
  undefined,
  undefined,
  { name: 'zstd', library: 'Zstandard (libzstd-dev on Debian)' },
];

export function readFailure(
  source: TopicPartition,
  offset: number,
  status: Status,
): StreambedError {
  if (isUnknownTopic(status)) return missingPartition(source);
  const at = { topic: source.topic, partition: source.partition, offset };
  if (status.code === Code.OFFSET_RESET) {
    return new StreambedError('OFFSET_OUT_OF_RANGE', 'The offset is not in the log', { at });
  }
  const codec = CODECS[Number(/\(codec (0x\d)\)/.exec(status.reason)?.[1])];
  const problem =
    codec && status.code === Code.NOT_IMPLEMENTED
      ? `they are compressed with ${codec.name}, which this build of the Kafka client lacks. For ` +
        `node-rdkafka, install the development files of ${codec.library}, then run "npm rebuild node-rdkafka"`
      : explain(status);
  return new StreambedError('KAFKA_ERROR', `Could not read records: ${problem}`, { at });
}
