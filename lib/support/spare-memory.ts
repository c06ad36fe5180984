// Lets the addon put a batch in the memory of an earlier one. V8 frees a Buffer only in a garbage
// collection, so a new one for each batch causes full collections, and holds memory until then.

/** A larger batch is rare, and its memory is not worth keeping. */
const MAX_SPARE_BYTES = 512 << 10;

/** The memory that the addon has allocated for one batch each, and that nothing has pinned. */
const reusable = new WeakSet<ArrayBufferLike>();

/** The memory of a batch that its owner has finished with, if the addon may overwrite it. */
export function memoryOf(spare: Buffer | undefined): ArrayBufferLike | undefined {
  return spare && reusable.has(spare.buffer) ? spare.buffer : undefined;
}

/** Takes the addon's result: a new Buffer, or the length of what it has put in `memory`. */
export function batchOf(result: Buffer | number, memory: ArrayBufferLike | undefined): Buffer {
  if (typeof result === 'number') return Buffer.from(memory!, 0, result);
  if (result.length <= MAX_SPARE_BYTES) reusable.add(result.buffer);
  return result;
}

/** Keeps the batch's memory from being reused, even if its owner offers it as a spare. */
export function pin(batch: Buffer): void {
  reusable.delete(batch.buffer);
}
