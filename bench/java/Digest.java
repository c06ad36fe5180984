/** Sums up a set of records, whatever their order. */
final class Digest {
  private long size;
  private long sum;

  void add(byte[] key, byte[] value) {
    add(hash(key), hash(value));
  }

  private void add(long key, long value) {
    size++;
    sum += mix(31 * key + value);
  }

  @Override
  public String toString() {
    return "%d results, hash %016x".formatted(size, sum);
  }

  /** FNV-1a, mixed. */
  private static long hash(byte[] bytes) {
    long hash = 0xcbf29ce484222325L;
    for (byte each : bytes) hash = (hash ^ (each & 0xff)) * 0x100000001b3L;
    return mix(hash);
  }

  /** SplitMix64's finalizer. */
  static long mix(long bits) {
    bits = (bits ^ (bits >>> 30)) * 0xbf58476d1ce4e5b9L;
    bits = (bits ^ (bits >>> 27)) * 0x94d049bb133111ebL;
    return bits ^ (bits >>> 31);
  }

  /** The last value of each key, as hashes in an open table, since there can be ten million. */
  static final class LastValues {
    /** Pairs of a key and a value. Key 0 marks a free pair. */
    private long[] slots = new long[1 << 16];

    private int size;

    void put(byte[] key, byte[] value) {
      put(hash(key), hash(value));
      if (size <= slots.length / 8 * 3) return;
      long[] old = slots;
      slots = new long[2 * old.length];
      size = 0;
      for (int at = 0; at < old.length; at += 2) if (old[at] != 0) put(old[at], old[at + 1]);
    }

    private void put(long key, long value) {
      int mask = slots.length - 2;
      int at = (int) key & mask;
      while (slots[at] != 0 && slots[at] != key) at = (at + 2) & mask;
      if (slots[at] == 0) size++;
      slots[at] = key;
      slots[at + 1] = value;
    }

    Digest digest() {
      Digest digest = new Digest();
      for (int at = 0; at < slots.length; at += 2) {
        if (slots[at] != 0) digest.add(slots[at], slots[at + 1]);
      }
      return digest;
    }
  }

  /** Sums up a store of counts, as digestCounts in race/app.ts does. */
  static final class Counts {
    private long size;
    private int sum;

    void add(String key, long count) {
      int hash = (int) count;
      for (int at = 0; at < key.length(); at++) hash = (hash ^ key.charAt(at)) * 0x01000193;
      size++;
      sum += hash;
    }

    @Override
    public String toString() {
      return size + " rows, hash " + sum;
    }
  }
}
