// Lets a value keep its bytes on a path where no callback can change it. A handler that only
// serializes its values offers a variant of itself, and the source or cache above it calls that
// variant for each record whose bytes are just what the serde would write.
import { OWN_BYTES } from '../log/batch';
import type { Serde } from '../serdes/serde';
import type { Handler } from './graph';

export interface BytesVariant {
  readonly serde: Serde<unknown>;
  /** It may write `OWN_BYTES` in place of a value that is not null. */
  readonly handler: Handler;
  /** If not, any value but null will do, so the caller need not decode it. */
  readonly readsValue: boolean;
}

const variants = new WeakMap<Handler, BytesVariant>();

export function withBytesVariant(handler: Handler, variant: BytesVariant): Handler {
  variants.set(handler, variant);
  return handler;
}

/** For a handler that does nothing with a value but give it to one `BatchWriter` with this serde. */
export function writingOwnBytes(handler: Handler, serde: Serde<unknown>): Handler {
  const variant: Handler = (key, value, record, oldValue) => {
    handler(key, value === null ? null : OWN_BYTES, record, oldValue);
  };
  return withBytesVariant(handler, { serde, handler: variant, readsValue: false });
}

export function bytesVariantOf(handler: Handler, serde: Serde<unknown>): BytesVariant | undefined {
  const variant = variants.get(handler);
  return variant?.serde === serde ? variant : undefined;
}

/** Wraps a handler and its variant alike. `wrap` must pass values on without looking into them. */
export function wrapKeepingBytes(handler: Handler, wrap: (inner: Handler) => Handler): Handler {
  const variant = variants.get(handler);
  const wrapped = wrap(handler);
  if (!variant) return wrapped;
  return withBytesVariant(wrapped, { ...variant, handler: wrap(variant.handler) });
}
