import type { ByteWriter } from '../support/bytes';

/** A Kafka record header. Names may repeat, and order is kept. */
export interface Header {
  readonly key: string;
  readonly value: Buffer | null;
}

/** Valid during the call. For a store, `topic` is `<applicationId>-<store>-changelog`. */
export interface SerdeContext {
  readonly topic: string;
  readonly isKey: boolean;
  readonly headers: readonly Header[];
}

/** It stays valid after the call. */
export interface PrepareContext extends SerdeContext {
  /** With null bytes: a task is opening a store, whose rows earlier releases may have written. */
  readonly isStore: boolean;
  /** Aborts when nobody waits for the call any more. */
  readonly signal: AbortSignal;
}

/** Converts between values and bytes. Kafka's null never reaches a serde: it stays null. */
export interface Serde<T> {
  serialize(value: T, context: SerdeContext): Uint8Array | null;
  /** The serde may keep `bytes`. */
  deserialize(bytes: Buffer, context: SerdeContext): T | null;
  /**
   * Fetches what the other two need, while only the task or call that needs it waits. It gets the
   * bytes that `deserialize` threw on, which is then tried again; or null, before the first
   * `serialize` for a topic and whenever a task opens a store. Return undefined if there is nothing
   * to fetch. A rejection is no fault of the record's, so no error handler skips it.
   */
  prepare?(bytes: Buffer | null, context: PrepareContext): Promise<void> | undefined;
}

export interface HeaderSource {
  readonly headers: readonly Header[];
}

/**
 * A serde bound to one topic and side, in the form that the hot path uses: built-in serdes work in
 * place, with no buffer per record. It throws DESERIALIZATION_FAILED or SERIALIZATION_FAILED.
 */
export interface Codec<T> {
  /** The result shares no memory with `bytes`. `view` covers the same memory as `bytes`. */
  read(bytes: Buffer, view: DataView, start: number, end: number, record: HeaderSource): T | null;
  /** Appends the value's bytes. Returns false, having appended nothing, if they are null. */
  write(writer: ByteWriter, value: T, record: HeaderSource): boolean;
}
