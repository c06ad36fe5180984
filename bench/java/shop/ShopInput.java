import static java.nio.charset.StandardCharsets.UTF_8;

import java.nio.ByteBuffer;
import java.time.Instant;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.SplittableRandom;
import java.util.function.Supplier;
import java.util.stream.Stream;

/** Makes nested, irregular JSON events of about 1 KB, and works out ShopTopology's result. */
final class ShopInput {
  private static final List<String> TYPES =
      List.of("view", "view", "view", "search", "cart", "cart", "cart", "purchase");
  private static final List<String> WORDS =
      List.of(
          ("blue steel garden lamp wireless organic cotton travel kettle oak classic mini pro set"
                  + " running shoes leather bag desk chair winter coat ceramic bowl smart watch"
                  + " kids puzzle café größe 日本茶 чайник 27\" 🎁")
              .split(" "));
  private static final List<String> NAMES =
      List.of("Ann Lee", "Tom O'Neil", "Priya Rao", "Sam Cole", "Li Wei", "José Núñez", "Eva Berg");
  private static final List<String> CITIES =
      List.of("DE Berlin", "FR Lyon", "GB Leeds", "IN Pune", "US Austin", "JP Osaka", "BR Maceió");
  private static final List<String> CATEGORIES =
      List.of("home", "garden", "toys", "books", "sports", "fashion", "kitchen", "electronics");
  private static final List<String> AGENTS =
      List.of(
          "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko)"
              + " Chrome/126.0.0.0 Safari/537.36",
          "Mozilla/5.0 (iPhone; CPU iPhone OS 17_5 like Mac OS X) AppleWebKit/605.1.15 (KHTML, like"
              + " Gecko) Mobile/15E148",
          "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0");
  private static final long SIZE_MS = 60_000;
  private static final long ADVANCE_MS = 15_000;
  /** Of event time. */
  private static final int RECORDS_PER_MS = 1;

  private record Window(String shop, long startMs) {}

  private static final class Totals {
    long events;
    long cents;
    final Map<String, Long> units = new HashMap<>();
    long dearestCents;
    String dearest = "";
  }

  private final SplittableRandom random = new SplittableRandom(1);
  private final Map<Window, Totals> windows = new HashMap<>();

  /** Events are keyed by visitor. */
  static Digest generate(int records, int shops, Inputs.Sink sink) {
    ShopInput input = new ShopInput();
    for (int at = 0; at < records; at++) {
      long timeMs = Inputs.EPOCH_MS + at / RECORDS_PER_MS;
      ShopEvent event = input.event(at, timeMs, "shop-" + input.random.nextInt(shops));
      sink.send(0, event.visitor().id().getBytes(UTF_8), Json.bytes(event), timeMs);
      if (event.items() != null && event.device().bot() == null) input.count(event, timeMs);
    }
    return input.result();
  }

  private void count(ShopEvent event, long timeMs) {
    for (long start = timeMs - timeMs % ADVANCE_MS; start + SIZE_MS > timeMs; start -= ADVANCE_MS) {
      Totals totals = windows.computeIfAbsent(new Window(event.shop(), start), key -> new Totals());
      totals.events++;
      for (ShopEvent.Item item : event.items()) {
        long cents = Math.round(item.price() * 100);
        totals.cents += cents * item.quantity();
        totals.units.merge(item.category(), (long) item.quantity(), Long::sum);
        if (cents < totals.dearestCents) continue;
        if (cents == totals.dearestCents && item.title().compareTo(totals.dearest) >= 0) continue;
        totals.dearestCents = cents;
        totals.dearest = item.title();
      }
    }
  }

  private Digest result() {
    Digest results = new Digest();
    windows.forEach(
        (window, totals) -> {
          byte[] shop = window.shop.getBytes(UTF_8);
          results.addJson(
              ByteBuffer.allocate(shop.length + 8).put(shop).putLong(window.startMs).array(),
              Json.bytes(
                  Map.of(
                      "events", totals.events,
                      "cents", totals.cents,
                      "units", totals.units,
                      "dearestCents", totals.dearestCents,
                      "dearest", totals.dearest)));
        });
    return results;
  }

  private ShopEvent event(int number, long timeMs, String shop) {
    String type = pick(TYPES);
    boolean hasItems = type.equals("cart") || type.equals("purchase");
    return new ShopEvent(
        Inputs.token(number) + Inputs.token(~number),
        type,
        Instant.ofEpochMilli(timeMs).toString(),
        shop,
        visitor(),
        new ShopEvent.Device(
            pick(AGENTS),
            pick(List.of("en-US", "de-DE", "ja-JP", "pt-BR")),
            random.nextInt(320, 2560),
            random.nextInt(480, 1440),
            maybe(2, () -> true)),
        new ShopEvent.Page(
            "https://" + shop + ".example.com/" + pick(CATEGORIES) + "/" + random.nextInt(100_000),
            words(3),
            maybe(60, () -> "https://search.example.org/?q=" + Inputs.token(random.nextInt()))),
        type.equals("search")
            ? new ShopEvent.Search(
                words(2), random.nextInt(500), some(0, 3, () -> pick(CATEGORIES)))
            : null,
        hasItems ? some(1, 6, this::item) : null,
        type.equals("purchase")
            ? new ShopEvent.Payment(
                pick(List.of("card", "invoice", "wallet")),
                "EUR",
                decimal(0, 15, 100),
                maybe(20, () -> "SAVE" + random.nextInt(50)),
                maybe(30, () -> "Ring twice.\nLeave it at \"the back\"\t" + words(2)))
            : null,
        properties());
  }

  private ShopEvent.Visitor visitor() {
    String id = Inputs.token(random.nextInt(1_000_000));
    boolean isKnown = random.nextBoolean();
    String[] place = pick(CITIES).split(" ");
    return new ShopEvent.Visitor(
        id,
        isKnown ? pick(NAMES) : null,
        isKnown ? id + "@example.com" : null,
        maybe(
            80,
            () ->
                new ShopEvent.Place(
                    place[0], place[1], decimal(-60, 70, 10_000), decimal(-180, 180, 10_000))),
        maybe(50, () -> some(1, 4, () -> "segment-" + random.nextInt(30))));
  }

  private ShopEvent.Item item() {
    return new ShopEvent.Item(
        "sku-" + random.nextInt(10_000, 100_000),
        words(3),
        pick(CATEGORIES),
        random.nextInt(1, 5),
        decimal(1, 500, 100),
        maybe(25, () -> decimal(0, 1, 100)),
        maybe(40, () -> some(1, 3, () -> pick(WORDS))));
  }

  /** Up to 8 of 200 names, in any order, with values of several types. */
  private Map<String, Object> properties() {
    Map<String, Object> properties = new LinkedHashMap<>();
    for (int name : some(0, 8, () -> random.nextInt(200))) {
      properties.put(
          "experiment_" + name,
          switch (name % 4) {
            case 0 -> random.nextInt(1000);
            case 1 -> random.nextBoolean();
            case 2 -> decimal(0, 1, 1000);
            default -> "variant-" + random.nextInt(5);
          });
    }
    return properties;
  }

  private double decimal(int from, int below, int stepsPerUnit) {
    return random.nextInt(from * stepsPerUnit, below * stepsPerUnit) / (double) stepsPerUnit;
  }

  private String words(int count) {
    return String.join(" ", some(count, count, () -> pick(WORDS)));
  }

  private <T> List<T> some(int least, int most, Supplier<T> each) {
    return Stream.generate(each).limit(random.nextInt(least, most + 1)).toList();
  }

  private <T> T maybe(int percent, Supplier<T> value) {
    return random.nextInt(100) < percent ? value.get() : null;
  }

  private String pick(List<String> choices) {
    return choices.get(random.nextInt(choices.size()));
  }
}
