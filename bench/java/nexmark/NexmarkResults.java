import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.Comparator.comparingLong;
import static java.util.stream.Collectors.counting;
import static java.util.stream.Collectors.groupingBy;
import static java.util.stream.Collectors.mapping;
import static java.util.stream.Collectors.toList;
import static java.util.stream.Collectors.toMap;

import java.math.BigDecimal;
import java.nio.ByteBuffer;
import java.time.Instant;
import java.time.LocalTime;
import java.time.ZoneOffset;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.function.Function;
import java.util.function.ToLongFunction;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/**
 * Works out the final result of each Nexmark query from all the events at once. It uses no engine,
 * and shares no logic with NexmarkQueries.
 */
final class NexmarkResults {
  private static final long DAY_MS = 86_400_000;
  private static final long WINDOW_MS = 10_000;
  private static final BigDecimal EUROS_PER_DOLLAR = new BigDecimal("0.908");
  private static final Comparator<Bid> DEAREST_FIRST =
      comparingLong(bid -> -bid.price());

  private record Win(Auction auction, Bid bid) {}

  /** A bid without its texts, so that millions fit in memory. */
  private record Offer(long auction, long bidder, long price, long dateTime) {
    Offer(Bid bid) {
      this(bid.auction(), bid.bidder(), bid.price(), bid.dateTime());
    }
  }

  private final Digest results = new Digest();
  private final NexmarkEvents events;

  private NexmarkResults(NexmarkEvents events) {
    this.events = events;
  }

  static Digest of(String query, NexmarkEvents events) {
    NexmarkResults each = new NexmarkResults(events);
    switch (query) {
      case "q0" -> each.forEachBid(bid -> plain(bid, bid.price()));
      case "q1" -> each.forEachBid(bid -> plain(bid, euros(bid)));
      case "q2" -> each.forEachBid(NexmarkResults::q2);
      case "q3" -> each.q3();
      case "q4" -> each.q4();
      case "q5" -> each.q5();
      case "q6" -> each.q6();
      case "q7" -> each.q7();
      case "q8" -> each.q8();
      case "q9" -> each.wins().forEach(win -> each.add(win.auction.id(), win));
      case "q11" -> each.q11();
      case "q13" -> each.forEachBid(NexmarkResults::q13);
      case "q14" -> each.forEachBid(NexmarkResults::q14);
      case "q15" -> each.q15();
      case "q16" -> each.q16();
      case "q17" -> each.q17();
      case "q18" -> each.q18();
      case "q19" -> each.q19();
      case "q20" -> each.q20();
      case "q21" -> each.forEachBid(NexmarkResults::q21);
      case "q22" -> each.forEachBid(NexmarkResults::q22);
      default -> throw new IllegalArgumentException(query);
    }
    return each.results;
  }

  private static Object q2(Bid bid) {
    return bid.auction() % 123 != 0 ? null : Map.of("auction", bid.auction(), "price", bid.price());
  }

  private void q3() {
    var sellers =
        events
            .people()
            .filter(person -> Set.of("OR", "ID", "CA").contains(person.state()))
            .collect(toMap(Person::id, person -> person));
    events
        .auctions()
        .filter(auction -> auction.category() == 10 && sellers.containsKey(auction.seller()))
        .forEach(
            auction -> {
              var seller = sellers.get(auction.seller());
              add(
                  auction.id(),
                  Map.of(
                      "name", seller.name(),
                      "city", seller.city(),
                      "state", seller.state(),
                      "auction", auction.id()));
            });
  }

  private void q4() {
    wins()
        .collect(groupingBy(win -> win.auction.category()))
        .forEach((category, wins) -> add(category, meanPrice(wins)));
  }

  private void q5() {
    Map<Long, Map<Long, Long>> windows = new HashMap<>();
    beforeClosing()
        .forEach(
            bid -> {
              long start = startOf(bid.dateTime(), 2000);
              for (; start + WINDOW_MS > bid.dateTime(); start -= 2000) {
                var counts = windows.computeIfAbsent(start, key -> new TreeMap<>());
                counts.merge(bid.auction(), 1L, Long::sum);
              }
            });
    windows.forEach(
        (start, counts) -> {
          long most = counts.values().stream().max(Long::compare).orElseThrow();
          var auctions = counts.keySet().stream().filter(id -> counts.get(id) == most).toList();
          add(start, Map.of("bids", most, "auctions", auctions));
        });
  }

  private void q6() {
    Comparator<Win> byExpiry =
        Comparator.<Win>comparingLong(win -> win.auction.expires())
            .thenComparingLong(win -> win.auction.id());
    wins()
        .filter(win -> win.auction.expires() < events.closingMs)
        .sorted(byExpiry.reversed())
        .collect(groupingBy(win -> win.auction.seller()))
        .forEach((seller, wins) -> add(seller, meanPrice(wins.stream().limit(10).toList())));
  }

  private void q7() {
    Map<Long, Long> highest = new HashMap<>();
    beforeClosing()
        .forEach(bid -> highest.merge(startOf(bid.dateTime(), WINDOW_MS), bid.price(), Math::max));
    beforeClosing()
        .filter(bid -> bid.price() == highest.get(startOf(bid.dateTime(), WINDOW_MS)))
        .sorted(comparingLong(Bid::auction))
        .collect(groupingBy(bid -> startOf(bid.dateTime(), WINDOW_MS)))
        .forEach((start, bids) -> add(start, Map.of("price", highest.get(start), "bids", bids)));
  }

  private void q8() {
    var opened =
        events
            .auctions()
            .map(auction -> List.of(auction.seller(), startOf(auction.dateTime(), WINDOW_MS)))
            .collect(groupingBy(each -> each, counting()));
    events
        .people()
        .forEach(
            person -> {
              long start = startOf(person.dateTime(), WINDOW_MS);
              Long auctions = opened.get(List.of(person.id(), start));
              if (auctions == null) return;
              add(key(person.id(), start), Map.of("name", person.name(), "auctions", auctions));
            });
  }

  private void q11() {
    events
        .bids()
        .collect(groupingBy(bid -> bid.bidder(), mapping(bid -> bid.dateTime(), toList())))
        .forEach(
            (bidder, times) -> {
              for (int first = 0, last = 0; last < times.size(); last++) {
                boolean continues =
                    last + 1 < times.size() && times.get(last + 1) - times.get(last) <= 10_000;
                if (continues) continue;
                add(key(bidder, times.get(last), times.get(first)), last - first + 1);
                first = last + 1;
              }
            });
  }

  private static Object q13(Bid bid) {
    return Map.of(
        "auction", bid.auction(),
        "bidder", bid.bidder(),
        "price", bid.price(),
        "dateTime", bid.dateTime(),
        "label", NexmarkEvents.label(bid.auction() % NexmarkEvents.LABELS).label());
  }

  private static Object q14(Bid bid) {
    double price = euros(bid);
    if (price <= 1_000_000 || price >= 50_000_000) return null;
    int hour = timeOfDay(bid.dateTime()).getHour();
    Map<String, Object> result = new HashMap<>(plain(bid, price));
    String usual = hour > 7 && hour < 19 ? "day" : "night";
    result.put("timeOfDay", hour == 7 || hour == 19 ? "other" : usual);
    result.put("cs", bid.extra().length() - bid.extra().replace("c", "").length());
    return result;
  }

  private void q15() {
    offersBy(bid -> day(bid.dateTime())).forEach((day, bids) -> add(day, statistics(bids)));
  }

  private void q16() {
    offersBy(bid -> bid.channel() + "/" + day(bid.dateTime()))
        .forEach(
            (key, bids) -> {
              Map<String, Object> result = new HashMap<>(statistics(bids));
              LocalTime latest = timeOfDay(bids.get(bids.size() - 1).dateTime);
              result.put("minute", latest.toString().substring(0, 5));
              add(key, result);
            });
  }

  private void q17() {
    offersBy(bid -> List.of(bid.auction(), startOf(bid.dateTime(), DAY_MS)))
        .forEach(
            (key, bids) -> {
              var prices = bids.stream().mapToLong(Offer::price).summaryStatistics();
              add(
                  key(key.get(0), key.get(1)),
                  Map.of(
                      "bids", inBands(bids).map(Stream::count).toList(),
                      "least", prices.getMin(),
                      "most", prices.getMax(),
                      "total", prices.getSum(),
                      "mean", prices.getSum() / prices.getCount()));
            });
  }

  private void q18() {
    Map<String, Bid> latest = new HashMap<>();
    events.bids().forEach(bid -> latest.put(bid.bidder() + "/" + bid.auction(), bid));
    latest.forEach(this::add);
  }

  /** The sort is stable, so the earlier of two equal bids stays ahead. */
  private void q19() {
    events
        .bids()
        .collect(groupingBy(Bid::auction))
        .forEach((id, bids) -> add(id, bids.stream().sorted(DEAREST_FIRST).limit(10).toList()));
  }

  private void q20() {
    var auctions = auctionsById();
    forEachBid(
        bid -> {
          var auction = auctions.get(bid.auction());
          return auction == null || auction.category() != 10 ? null : new Win(auction, bid);
        });
  }

  private static Object q21(Bid bid) {
    int hot = List.of("Apple", "Google", "Facebook", "Baidu").indexOf(bid.channel());
    if (hot < 0 && !bid.url().contains("&channel_id=")) return null;
    String id = hot >= 0 ? "" + hot : bid.channel().substring("channel-".length());
    return withChannel(bid, Map.of("channelId", id));
  }

  private static Object q22(Bid bid) {
    String[] path = bid.url().substring("https://www.example.com/".length()).split("/");
    return withChannel(bid, Map.of("dir1", path[0], "dir2", path[1], "dir3", path[2]));
  }

  /** Each auction with the best bid made while it was open: the dearest, earliest, lowest bidder. */
  private Stream<Win> wins() {
    var auctions = auctionsById();
    var order =
        DEAREST_FIRST
            .thenComparingLong(Bid::dateTime)
            .thenComparingLong(Bid::bidder);
    return events
        .bids()
        .map(bid -> new Win(auctions.get(bid.auction()), bid))
        .filter(win -> win.auction != null && win.bid.dateTime() >= win.auction.dateTime())
        .filter(win -> win.bid.dateTime() <= win.auction.expires())
        .collect(
            toMap(
                win -> win.auction.id(),
                win -> win,
                (first, second) -> order.compare(first.bid, second.bid) <= 0 ? first : second))
        .values()
        .stream();
  }

  private Map<Long, Auction> auctionsById() {
    return events.auctions().collect(toMap(Auction::id, auction -> auction));
  }

  /** The bids whose windows close. */
  private Stream<Bid> beforeClosing() {
    return events.bids().filter(bid -> bid.dateTime() < events.closingMs);
  }

  private <K> Map<K, List<Offer>> offersBy(Function<Bid, K> key) {
    return events.bids().collect(groupingBy(key, mapping(Offer::new, toList())));
  }

  private static Map<String, Object> statistics(List<Offer> bids) {
    Function<ToLongFunction<Offer>, List<Long>> distinct =
        id -> inBands(bids).map(band -> band.mapToLong(id).distinct().count()).toList();
    return Map.of(
        "bids", inBands(bids).map(Stream::count).toList(),
        "bidders", distinct.apply(Offer::bidder),
        "auctions", distinct.apply(Offer::auction));
  }

  /** All the bids, and then those of each price band. */
  private static Stream<Stream<Offer>> inBands(List<Offer> bids) {
    long[] bounds = {0, 10_000, 1_000_000, Long.MAX_VALUE};
    return Stream.concat(
        Stream.of(bids.stream()),
        IntStream.range(0, 3)
            .mapToObj(
                band ->
                    bids.stream()
                        .filter(bid -> bid.price >= bounds[band] && bid.price < bounds[band + 1])));
  }

  private static long meanPrice(List<Win> wins) {
    return wins.stream().mapToLong(win -> win.bid.price()).sum() / wins.size();
  }

  private static double euros(Bid bid) {
    return EUROS_PER_DOLLAR.multiply(BigDecimal.valueOf(bid.price())).doubleValue();
  }

  private static Map<String, Object> plain(Bid bid, Number price) {
    return Map.of(
        "auction", bid.auction(),
        "bidder", bid.bidder(),
        "price", price,
        "dateTime", bid.dateTime(),
        "extra", bid.extra());
  }

  private static Object withChannel(Bid bid, Map<String, Object> more) {
    Map<String, Object> result = new HashMap<>(more);
    result.put("auction", bid.auction());
    result.put("bidder", bid.bidder());
    result.put("price", bid.price());
    result.put("channel", bid.channel());
    return result;
  }

  private static long startOf(long timeMs, long sizeMs) {
    return timeMs / sizeMs * sizeMs;
  }

  private static String day(long timeMs) {
    return Long.toString(timeMs / DAY_MS);
  }

  private static LocalTime timeOfDay(long timeMs) {
    return LocalTime.ofInstant(Instant.ofEpochMilli(timeMs), ZoneOffset.UTC);
  }

  /** A bid for which `result` gives null has none. */
  private void forEachBid(Function<Bid, Object> result) {
    events
        .bids()
        .forEach(
            bid -> {
              Object value = result.apply(bid);
              if (value != null) add(bid.auction(), value);
            });
  }

  private static byte[] key(long... parts) {
    ByteBuffer key = ByteBuffer.allocate(8 * parts.length);
    for (long part : parts) key.putLong(part);
    return key.array();
  }

  private void add(long key, Object value) {
    add(key(key), value);
  }

  private void add(String key, Object value) {
    add(key.getBytes(UTF_8), value);
  }

  private void add(byte[] key, Object value) {
    results.addJson(key, Json.bytes(value));
  }
}
