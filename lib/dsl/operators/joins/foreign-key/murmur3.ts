// MurmurHash3 (x64, 128 bits), by which a foreign-key join identifies a left value. The addon
// computes it, since JavaScript has no fast 64-bit multiplication.
import { storeAddon } from '../../../../state/native/addon';

/** h1's high and low half, then h2's: written as four big-endian i32, these are Java's bytes. */
export type Hash = readonly [number, number, number, number];

const result = new ArrayBuffer(16);
const halves = new Int32Array(result);

/** Hashes the first `length` bytes. */
export function murmur3(bytes: Uint8Array, length: number): Hash {
  storeAddon().murmur3(bytes, length, result);
  return [halves[1]!, halves[0]!, halves[3]!, halves[2]!];
}

export function isSameHash(a: Hash | null, b: Hash | null): boolean {
  if (a === null || b === null) return a === b;
  return a[0] === b[0] && a[1] === b[1] && a[2] === b[2] && a[3] === b[3];
}
