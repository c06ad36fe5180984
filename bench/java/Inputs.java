import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.FileInputStream;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.SplittableRandom;
import java.util.regex.Pattern;
import java.util.zip.GZIPInputStream;

/** Makes each workload's records, always the same, and works out their result with no engine. */
final class Inputs {
  interface Sink {
    /** `topic` counts among the workload's input topics. */
    void send(int topic, byte[] key, byte[] value, long timestamp);
  }

  static final long EPOCH_MS = 1_700_000_040_000L;

  private static final HexFormat HEX = HexFormat.of();
  /** Above any number of records, so that multiplying by it shuffles them. */
  private static final long PRIME = 2_654_435_761L;
  /** In event time, for each stream of the windowed workloads. */
  private static final int RECORDS_PER_MS = 2;

  private static final long TUMBLING_MS = 60_000;
  private static final long JOIN_MS = 10_000;
  private static final List<String> COUNTRIES = List.of("DE", "FR", "GB", "IN", "JP", "US", "ZA");

  private final SplittableRandom random = new SplittableRandom(1);
  private final Digest results = new Digest();
  private final int records;
  private final int keys;
  private final Sink sink;

  private Inputs(int records, int keys, Sink sink) {
    this.records = records;
    this.keys = keys;
    this.sink = sink;
  }

  /** `input` is an InputSpec of race/referee.ts. Returns the digest of the right result. */
  static Object generate(JsonNode input, Sink sink) throws IOException {
    Inputs inputs = new Inputs(input.get("records").asInt(), input.get("keys").asInt(), sink);
    return switch (input.get("shape").asText()) {
      case "text" -> inputs.text(input.get("dictionary").asText());
      case "uniform" -> inputs.pageViews(false);
      case "skewed" -> inputs.pageViews(true);
      case "orders" -> inputs.orders();
      case "customers" -> inputs.ordersAndCustomers();
      case "payments" -> inputs.ordersAndPayments();
      case "changelog" -> inputs.changelog();
      case "shop" -> ShopInput.generate(inputs.records, inputs.keys, sink);
      case "avro" -> AvroInput.generate(inputs.records, inputs.keys, sink);
      default -> throw new IllegalArgumentException(input.toString());
    };
  }

  /** The dictionary's lines that have a word, from its start. */
  private Digest text(String dictionary) throws IOException {
    String[] lines;
    try (var text = new GZIPInputStream(new FileInputStream(dictionary), 1 << 16)) {
      lines = new String(text.readAllBytes(), ISO_8859_1).split("\n");
    }
    Pattern word = Pattern.compile("[a-z]+");
    Map<String, Long> counts = new HashMap<>();
    for (int at = 0, sent = 0; sent < records; at = (at + 1) % lines.length) {
      int words = 0;
      for (var found = word.matcher(lines[at].toLowerCase(Locale.ROOT)); found.find(); words++) {
        counts.merge(found.group(), 1L, Long::sum);
      }
      if (words > 0) sink.send(0, null, bytes(lines[at]), EPOCH_MS + sent++ / 100);
    }
    counts.forEach((key, count) -> results.add(bytes(key), bytes(count)));
    return results;
  }

  /** Uniform keys all occur, given as many records. Skewed ones follow Zipf's law. */
  private Digest pageViews(boolean skewed) {
    int[] counts = new int[keys];
    for (int at = 0; at < records; at++) {
      int key = skewed ? (int) Math.pow(keys + 1, random.nextDouble()) - 1 : uniformKey(at);
      counts[key]++;
      String value = "{\"type\":\"page-view\",\"status\":\"finished\",\"id\":\"" + token(at) + "\"}";
      sink.send(0, key(key), bytes(value), EPOCH_MS + at / 100);
    }
    for (int key = 0; key < keys; key++) {
      if (counts[key] > 0) results.add(key(key), bytes(counts[key]));
    }
    return results;
  }

  private int uniformKey(int at) {
    int shuffled = (int) (at * PRIME % records);
    return shuffled < keys ? shuffled : random.nextInt(keys);
  }

  private Digest orders() {
    int perWindow = (int) TUMBLING_MS * RECORDS_PER_MS;
    for (int first = 0; first < records; first += perWindow) {
      long[][] totals = new long[keys][3];
      for (int at = first; at < Math.min(first + perWindow, records); at++) {
        int key = random.nextInt(keys);
        totals[key][0]++;
        totals[key][1] += cents(at);
        totals[key][2] = Math.max(totals[key][2], cents(at));
        sink.send(0, key(key), order(at), eventTime(at));
      }
      for (int key = 0; key < keys; key++) {
        long[] total = totals[key];
        if (total[0] == 0) continue;
        byte[] inner = key(key);
        results.add(
            ByteBuffer.allocate(inner.length + 8).put(inner).putLong(eventTime(first)).array(),
            bytes(
                "{\"orders\":" + total[0] + ",\"cents\":" + total[1] + ",\"maxCents\":" + total[2]
                    + "}"));
      }
    }
    return results;
  }

  /** Every customer is older than every order. */
  private Digest ordersAndCustomers() {
    for (int key = 0; key < keys; key++) {
      String customer =
          "{\"name\":\"Customer " + key + "\",\"email\":\"" + token(key) + "@example.com\","
              + "\"country\":\"" + country(key) + "\",\"tier\":" + key % 3 + "}";
      sink.send(1, key(key), bytes(customer), EPOCH_MS - 1);
    }
    for (int at = 0; at < records; at++) {
      int key = random.nextInt(keys);
      sink.send(0, key(key), order(at), eventTime(at));
      results.add(
          key(key),
          bytes(
              "{\"order\":\"" + token(at) + "\",\"cents\":" + cents(at) + ",\"name\":\"Customer "
                  + key + "\",\"country\":\"" + country(key) + "\"}"));
    }
    return results;
  }

  /** Each payment is for an order of the last 11 seconds, so one in 11 misses the window. */
  private Digest ordersAndPayments() {
    int span = (int) (JOIN_MS + 1000) * RECORDS_PER_MS;
    int pairs = records / 2;
    for (int at = 0; at < pairs; at++) {
      sink.send(0, key(at), order(at), eventTime(at));
      int order = at - random.nextInt(Math.min(at, span) + 1);
      String payment =
          "{\"id\":\"" + token(~at) + "\",\"cents\":" + cents(~at) + ",\"method\":\"card\"}";
      sink.send(1, key(order), bytes(payment), eventTime(at));
      if (eventTime(at) - eventTime(order) > JOIN_MS) continue;
      results.add(
          key(order),
          bytes(
              "{\"order\":\"" + token(order) + "\",\"payment\":\"" + token(~at) + "\",\"dueCents\":"
                  + (cents(order) - cents(~at)) + "}"));
    }
    return results;
  }

  /** What a count has logged, once compacted: one record for each key, in no order of keys. */
  private Digest.Counts changelog() {
    Digest.Counts store = new Digest.Counts();
    for (int key = 0; key < keys; key++) {
      long count = 1 + random.nextInt(1000);
      store.add(new String(key(key), UTF_8), count);
      sink.send(0, key(key), bytes(count), EPOCH_MS + key / 100);
    }
    return store;
  }

  /** About 200 bytes. */
  private static byte[] order(int at) {
    return bytes(
        "{\"id\":\"" + token(at) + "\",\"product\":\"sku-" + (10_000 + at * PRIME % 90_000)
            + "\",\"quantity\":" + (1 + at % 5) + ",\"cents\":" + cents(at)
            + ",\"currency\":\"EUR\",\"country\":\"" + country(at)
            + "\",\"channel\":\"mobile-app\",\"session\":\"" + token(at + (1L << 40))
            + "\",\"gift\":" + (at % 10 == 0) + ",\"status\":\"confirmed\"}");
  }

  /** Twelve bytes, in no order of `index`. */
  static byte[] key(int index) {
    return bytes("key-" + HEX.toHexDigits((int) (index * PRIME)));
  }

  static String token(long seed) {
    return HEX.toHexDigits(Digest.mix(seed));
  }

  private static long cents(int seed) {
    return 100 + Math.floorMod(Digest.mix(seed), 50_000);
  }

  static String country(int seed) {
    return COUNTRIES.get(seed % COUNTRIES.size());
  }

  static long eventTime(int at) {
    return EPOCH_MS + at / RECORDS_PER_MS;
  }

  private static byte[] bytes(String text) {
    return text.getBytes(UTF_8);
  }

  private static byte[] bytes(long count) {
    return ByteBuffer.allocate(8).putLong(count).array();
  }
}
