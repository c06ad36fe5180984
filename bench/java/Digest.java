import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import java.io.IOException;
import java.io.UncheckedIOException;

/** Sums up a set of records, whatever their order. */
final class Digest {
  private static final long FNV_BASIS = 0xcbf29ce484222325L;
  private static final long FNV_PRIME = 0x100000001b3L;
  /** The hash of a null key or value. */
  private static final long NULL = 1;

  private long size;
  private long sum;

  void add(byte[] key, byte[] value) {
    add(hash(key), hash(value));
  }

  void addJson(byte[] key, byte[] value) {
    add(hash(key), hashJson(value));
  }

  void add(long key, long value) {
    size++;
    sum += mix(31 * key + value);
  }

  @Override
  public String toString() {
    return "%d results, hash %016x".formatted(size, sum);
  }

  /** The same for equal content, whatever the order of properties and the form of a number or text. */
  static long hashJson(byte[] bytes) {
    if (bytes == null) return NULL;
    try (JsonParser parser = Json.MAPPER.createParser(bytes)) {
      return hashValue(parser, parser.nextToken());
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }

  private static long hashValue(JsonParser parser, JsonToken first) throws IOException {
    long hash = first.isNumeric() ? -1 : first.id();
    if (first == JsonToken.START_OBJECT) {
      while (parser.nextToken() != JsonToken.END_OBJECT) {
        hash += mix(31 * hashText(parser) + hashValue(parser, parser.nextToken()));
      }
    } else if (first == JsonToken.START_ARRAY) {
      for (JsonToken item; (item = parser.nextToken()) != JsonToken.END_ARRAY; ) {
        hash = mix(31 * hash + hashValue(parser, item));
      }
    } else if (first.isNumeric()) {
      hash += Double.doubleToLongBits(parser.getDoubleValue());
    } else {
      hash += hashText(parser);
    }
    return mix(hash);
  }

  private static long hashText(JsonParser parser) throws IOException {
    char[] text = parser.getTextCharacters();
    int end = parser.getTextOffset() + parser.getTextLength();
    long hash = FNV_BASIS;
    for (int at = parser.getTextOffset(); at < end; at++) hash = (hash ^ text[at]) * FNV_PRIME;
    return mix(hash);
  }

  /** FNV-1a, mixed. */
  static long hash(byte[] bytes) {
    if (bytes == null) return NULL;
    long hash = FNV_BASIS;
    for (byte each : bytes) hash = (hash ^ (each & 0xff)) * FNV_PRIME;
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

    /** Takes hashes. A null value deletes the key. */
    void add(long key, long value) {
      put(key, value);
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
        if (slots[at] != 0 && slots[at + 1] != NULL) digest.add(slots[at], slots[at + 1]);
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
