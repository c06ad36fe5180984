// MurmurHash3 (x64, 128 bits), by which a foreign-key join identifies a left value. Each 64-bit
// number is a pair of 32-bit halves, since a bigint would be allocated at every step.

/** h1's high and low half, then h2's: written as four big-endian i32, these are Java's bytes. */
export type Hash = readonly [number, number, number, number];

const SEED = 104729;

class Word {
  constructor(
    public high = 0,
    public low = 0,
  ) {}

  set(high: number, low: number): this {
    this.high = high;
    this.low = low;
    return this;
  }

  add({ high, low }: Word): this {
    const sum = (this.low + low) | 0;
    const carry = ((this.low & low) | ((this.low | low) & ~sum)) >>> 31;
    return this.set((this.high + high + carry) | 0, sum);
  }

  xor({ high, low }: Word): this {
    return this.set(this.high ^ high, this.low ^ low);
  }

  multiply({ high, low }: Word): this {
    const a0 = this.low & 0xffff;
    const a1 = this.low >>> 16;
    const b0 = low & 0xffff;
    const b1 = low >>> 16;
    const first = (Math.imul(a1, b0) + (Math.imul(a0, b0) >>> 16)) | 0;
    const second = (Math.imul(a0, b1) + (first & 0xffff)) | 0;
    const carried = Math.imul(a1, b1) + (first >>> 16) + (second >>> 16);
    return this.set(
      (carried + Math.imul(this.high, low) + Math.imul(this.low, high)) | 0,
      Math.imul(this.low, low),
    );
  }

  /** By 1 to 31 bits. */
  rotateLeft(bits: number): this {
    const { high, low } = this;
    return this.set((high << bits) | (low >>> (32 - bits)), (low << bits) | (high >>> (32 - bits)));
  }

  swapHalves(): this {
    return this.set(this.low, this.high);
  }

  /** `x ^= x >>> 33` */
  fold(): this {
    return this.set(this.high, this.low ^ (this.high >>> 1));
  }
}

const constant = (high: number, low: number): Word => new Word(high | 0, low | 0);
const C1 = constant(0x87c37b91, 0x114253d5);
const C2 = constant(0x4cf5ad43, 0x2745937f);
const FINAL1 = constant(0xff51afd7, 0xed558ccd);
const FINAL2 = constant(0xc4ceb9fe, 0x1a85ec53);
const N1 = constant(0, 0x52dce729);
const N2 = constant(0, 0x38495ab5);
const FIVE = constant(0, 5);

const h1 = new Word();
const h2 = new Word();
const k = new Word();

/** The little-endian i32 at `at`, with zeros for the bytes from `end` on. */
function halfAt(view: DataView, at: number, end: number): number {
  if (at + 4 <= end) return view.getInt32(at, true);
  let half = 0;
  for (let index = end - 1; index >= at; index--) half = (half << 8) | view.getUint8(index);
  return half;
}

function wordAt(view: DataView, at: number, end: number): Word {
  return k.set(halfAt(view, at + 4, end), halfAt(view, at, end));
}

/** Hashes the first `length` bytes. */
export function murmur3(view: DataView, length: number): Hash {
  h1.set(0, SEED);
  h2.set(0, SEED);
  for (let at = 0; at < length; at += 16) {
    const isWhole = at + 16 <= length;
    h1.xor(wordAt(view, at, length).multiply(C1).rotateLeft(31).multiply(C2));
    if (isWhole) h1.rotateLeft(27).add(h2).multiply(FIVE).add(N1);
    h2.xor(
      wordAt(view, at + 8, length)
        .multiply(C2)
        .swapHalves()
        .rotateLeft(1)
        .multiply(C1),
    );
    if (isWhole) h2.rotateLeft(31).add(h1).multiply(FIVE).add(N2);
  }
  k.set(0, length);
  h2.xor(k).add(h1.xor(k).add(h2));
  h1.fold().multiply(FINAL1).fold().multiply(FINAL2).fold();
  h2.fold().multiply(FINAL1).fold().multiply(FINAL2).fold();
  h2.add(h1.add(h2));
  return [h1.high, h1.low, h2.high, h2.low];
}

export function isSameHash(a: Hash | null, b: Hash | null): boolean {
  if (a === null || b === null) return a === b;
  return a[0] === b[0] && a[1] === b[1] && a[2] === b[2] && a[3] === b[3];
}
