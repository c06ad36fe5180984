/**
 * Every code that a {@link StreambedError} can carry. A code keeps its meaning; new ones may come.
 */
export type ErrorCode =
  // Misuse
  | 'INVALID_ARGUMENT'
  | 'INVALID_OPTION'
  | 'INVALID_STATE'
  | 'CLOSED'
  | 'TOO_LARGE'
  // Topologies
  | 'INVALID_TOPOLOGY'
  | 'INCOMPATIBLE_STATE'
  | 'ASYNC_CALLBACK'
  | 'UNKNOWN_STORE'
  | 'WRONG_STORE_KIND'
  // Records
  | 'DESERIALIZATION_FAILED'
  | 'SERIALIZATION_FAILED'
  | 'SERDE_NOT_READY'
  | 'PREPARE_FAILED'
  | 'PROCESSING_FAILED'
  | 'INVALID_TIMESTAMP'
  | 'LATE_RECORD'
  | 'KEY_MISMATCH'
  | 'DELIVERY_FAILED'
  | 'BUFFER_FULL'
  // Topics
  | 'MISSING_TOPIC'
  | 'PARTITION_MISMATCH'
  | 'OFFSET_OUT_OF_RANGE'
  // Kafka
  | 'KAFKA_CLIENT_MISSING'
  | 'BROKERS_UNREACHABLE'
  | 'COMMIT_REFUSED'
  | 'KAFKA_ERROR'
  // Local state
  | 'STATE_LOCKED'
  | 'STORE_NOT_READY'
  | 'NEWER_FORMAT'
  // Queries
  | 'LISTEN_FAILED'
  | 'QUERY_REFUSED'
  // RocksDB
  | 'CORRUPTION'
  | 'DISK_FULL'
  | 'IO_ERROR'
  // Others
  | 'ADDON_MISSING'
  | 'CORRUPT_BATCH'
  | 'TIMEOUT'
  | 'WORKER_DIED'
  | 'INTERNAL';

/** A record's position in the log. */
export interface RecordLocation {
  readonly topic: string;
  readonly partition: number;
  readonly offset: number;
}

/** The class of every error that Streambed raises. Branch on `code`, never on the message. */
export class StreambedError extends Error {
  override readonly name = 'StreambedError';
  readonly code: ErrorCode;
  /** With `partition` and `offset`: the input record at fault, if one is. */
  declare readonly topic?: string;
  declare readonly partition?: number;
  declare readonly offset?: number;

  /** For testing your handlers. */
  constructor(code: ErrorCode, message: string, details?: { cause?: unknown });
  /** @internal */
  // eslint-disable-next-line @typescript-eslint/unified-signatures -- only the first is public
  constructor(code: ErrorCode, message: string, details?: { cause?: unknown; at?: RecordLocation });
  constructor(
    code: ErrorCode,
    message: string,
    details: { cause?: unknown; at?: RecordLocation } = {},
  ) {
    const { at } = details;
    super(
      at
        ? `${message} (topic ${quote(at.topic)}, partition ${at.partition}, offset ${at.offset})`
        : message,
      'cause' in details ? { cause: details.cause } : undefined,
    );
    this.code = code;
    if (at) Object.assign(this, { topic: at.topic, partition: at.partition, offset: at.offset });
  }
}

export function hasCode(error: unknown, ...codes: ErrorCode[]): error is StreambedError {
  return error instanceof StreambedError && codes.includes(error.code);
}

export function messageOf(error: unknown): string {
  try {
    const message = (error as { message?: unknown } | null | undefined)?.message;
    return typeof message === 'string' ? message : String(error);
  } catch {
    return 'a value that has no text';
  }
}

/** Quotes a user's text for a message, and escapes every control character. */
export function quote(text: string): string {
  return JSON.stringify(text).replace(
    /[\u007f-\u009f\u2028-\u202e\u2066-\u2069]/g,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

/** The error to stop with when `error` was thrown while `record` was being handled. */
export function withRecordLocation(error: unknown, record: RecordLocation): StreambedError {
  // What a punctuator or a hook forwards comes from no topic.
  const at = record.topic === '' ? undefined : record;
  if (!(error instanceof StreambedError)) {
    const message = `A callback threw ${quote(messageOf(error))}`;
    return new StreambedError('PROCESSING_FAILED', message, { cause: error, at });
  }
  if (error.topic !== undefined || !at || error.code === 'INVALID_TOPOLOGY') return error;
  return new StreambedError(error.code, error.message, { cause: error.cause ?? error, at });
}
