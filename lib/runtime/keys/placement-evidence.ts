// Compares how the producers of several topics partition keys, when the topology writes none of
// those topics. Any hash will do as long as all use the same, so no single record can be at fault.
import {
  EVERY_PARTITIONER,
  PARTITIONERS,
  firstPartitioner,
  partitionersThatFit,
} from '../../log/partitioner';

const MAX_REMEMBERED_KEYS = 4096;
/** The evidence needed for an error. Keys that fit a hash by chance reach it once in 2^32 times. */
const CERTAIN_BITS = 32;
/** How many keys of a topic must contradict another topic's hash, if they all follow a second. */
const FEW_KEYS = 4;
/** How many keys must contradict it if they follow no known hash. */
const MANY_KEYS = 64;

/** A topic, or the restored rows of a store that several topics feed. */
export interface Side {
  /** Names the side in error messages. */
  readonly label: string;
  readonly partitionCount: number;
}

/** The keys of one side that one partitioner would have put elsewhere. */
class Exceptions {
  /** Up to MANY_KEYS of them. */
  readonly keys = new Set<string>();
  count = 0;
  /** A bit set of the partitioners that agree with all of these keys. */
  fitting = EVERY_PARTITIONER;
}

class Tally {
  /** A bit set of the partitioners that agree with every key so far. */
  fitting = EVERY_PARTITIONER;
  keyCount = 0;
  readonly exceptions = PARTITIONERS.map(() => new Exceptions());

  constructor(readonly side: Side) {}

  /** How unlikely it is that the keys agree with a known hash by chance. */
  get bits(): number {
    return this.fitting === 0 ? 0 : this.keyCount * Math.log2(this.side.partitionCount);
  }

  /**
   * Whether the exceptions rule a hash out. A custom partitioner may pin a few keys to partitions,
   * so they must follow a second hash, or be nearly as many as chance would give.
   */
  rulesOut({ keys, count, fitting }: Exceptions): boolean {
    if (this.fitting !== 0) return keys.size >= FEW_KEYS;
    const byChance = this.keyCount * (1 - 1 / this.side.partitionCount);
    return keys.size >= MANY_KEYS && (fitting !== 0 || count > 0.75 * byChance);
  }
}

export class PlacementEvidence {
  private readonly tallies = new Map<string, Tally>();
  /** By key, the partition in which each side last had it. */
  private readonly places = new Map<string, Map<Tally, number>>();

  /** Records a key's partition. Once the sides are proved to differ, it says how they do. */
  add(side: Side, key: Buffer, partition: number): string | undefined {
    const tally = this.tallies.get(side.label) ?? new Tally(side);
    this.tallies.set(side.label, tally);
    const id = key.toString('latin1');
    const places = this.placesOf(id);
    for (const [other, elsewhere] of places) {
      if (other === tally || elsewhere === partition) continue;
      return `One key is in partition ${partition} of ${side.label}, and in partition ${elsewhere} of ${other.side.label}`;
    }
    if (places.get(tally) !== partition) {
      places.set(tally, partition);
      const fitting = partitionersThatFit(EVERY_PARTITIONER, key, partition, side.partitionCount);
      tally.keyCount++;
      tally.fitting &= fitting;
      for (const [index, exceptions] of tally.exceptions.entries()) {
        if (fitting & (1 << index)) continue;
        exceptions.count++;
        exceptions.fitting &= fitting;
        if (exceptions.keys.size < MANY_KEYS) exceptions.keys.add(id);
      }
    }
    for (const other of this.tallies.values()) {
      const difference = differenceOf(tally, other) ?? differenceOf(other, tally);
      if (difference !== undefined) return difference;
    }
    return undefined;
  }

  private placesOf(id: string): Map<Tally, number> {
    let places = this.places.get(id);
    if (!places) {
      // A key tends to arrive on both sides at about the same time, so forgetting loses little.
      if (this.places.size === MAX_REMEMBERED_KEYS) this.places.clear();
      this.places.set(id, (places = new Map<Tally, number>()));
    }
    return places;
  }
}

/** Compares the hashes that two sides follow, since an instance may never see a key on both. */
function differenceOf(known: Tally, other: Tally): string | undefined {
  if (known.fitting === 0 || known.fitting & other.fitting) return undefined;
  if (known.bits + other.bits < CERTAIN_BITS) return undefined;
  const isRuledOut = other.exceptions.every(
    (exceptions, index) => !(known.fitting & (1 << index)) || other.rulesOut(exceptions),
  );
  if (!isRuledOut) return undefined;
  const second = firstPartitioner(other.fitting)?.name ?? 'another hash, or by other bytes';
  return (
    `The keys of ${known.side.label} are placed by ${firstPartitioner(known.fitting)!.name}, ` +
    `and those of ${other.side.label} by ${second}`
  );
}
