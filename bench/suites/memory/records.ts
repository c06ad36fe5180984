// The memory suite's input, as a function of each record's number.
import { createCipheriv, createHash } from 'node:crypto';

const MIN_VALUE_BYTES = 1024;
const MAX_VALUE_BYTES = 4096;
/** Far larger than any compressor's window here, so values cut from it do not compress. */
const NOISE_BYTES = 2 ** 26;
/** One record in this many updates an earlier key, so that reads fill the block cache. */
const UPDATE_EVERY = 10;
const SAMPLED_KEYS = 1000;

function hash(text: string): Buffer {
  return createHash('md5').update(text).digest();
}

export function digest(values: (Buffer | undefined)[]): string {
  return hash(values.map((value) => value?.toString('hex')).join()).toString('hex');
}

export class Records {
  readonly #noise = createCipheriv('aes-128-ctr', hash('key'), hash('iv')).update(
    Buffer.alloc(NOISE_BYTES),
  );
  /** For each key, the number of the last record that has it. */
  readonly #latest: number[] = [];
  count = 0;

  /** Gives records until the keys' latest values come to `stateBytes`. */
  *upTo(stateBytes: number): Iterable<[key: string, value: Buffer]> {
    for (let bytes = 0; bytes < stateBytes; this.count++) {
      let key = this.#latest.length;
      if (this.count % UPDATE_EVERY === UPDATE_EVERY - 1) {
        key = hash(`update ${this.count}`).readUInt32LE() % key;
        bytes -= this.#value(this.#latest[key]!).length;
      }
      this.#latest[key] = this.count;
      const value = this.#value(this.count);
      bytes += value.length;
      yield [this.#key(key), value];
    }
  }

  /** Keys from the first to the last, and the digest of their latest values. */
  sample(): { keys: string[]; expected: string } {
    const keys = Array.from({ length: SAMPLED_KEYS }, (_, index) =>
      Math.floor((index * (this.#latest.length - 1)) / (SAMPLED_KEYS - 1)),
    );
    return {
      keys: keys.map((key) => this.#key(key)),
      expected: digest(keys.map((key) => this.#value(this.#latest[key]!))),
    };
  }

  #key(key: number): string {
    return hash(`key ${key}`).toString('hex');
  }

  #value(record: number): Buffer {
    const draw = hash(`value ${record}`);
    const start = draw.readUInt32LE(0) % (NOISE_BYTES - MAX_VALUE_BYTES);
    const extra = draw.readUInt32LE(4) % (MAX_VALUE_BYTES - MIN_VALUE_BYTES + 1);
    return this.#noise.subarray(start, start + MIN_VALUE_BYTES + extra);
  }
}
