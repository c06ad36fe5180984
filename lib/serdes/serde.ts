import type { ByteWriter } from '../support/bytes';

/** A Kafka record header. Names may repeat, and order is kept. */
export interface Header {
  readonly key: string;
  readonly value: Buffer | null;
}

/** Valid during the call. For a store, `topic` is the name of its changelog. */
export interface SerdeContext {
  readonly topic: string;
  readonly isKey: boolean;
  readonly headers: readonly Header[];
}

/** Converts between values and bytes. Kafka's null never reaches a serde: it stays null. */
export interface Serde<T> {
  serialize(value: T, context: SerdeContext): Uint8Array | null;
  /** The serde may keep `bytes`. */
  deserialize(bytes: Buffer, context: SerdeContext): T | null;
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
