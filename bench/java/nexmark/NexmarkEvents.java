import java.nio.ByteBuffer;
import java.util.List;
import java.util.Locale;
import java.util.SplittableRandom;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.apache.kafka.common.utils.Utils;

/**
 * Nexmark's people, auctions and bids. Of each 50 events, the first is a person, the next 3 are
 * auctions and the rest are bids. Each event is seeded by its number, so one kind can be made alone.
 *
 * <p>A minute after the last event, each partition gets a closing auction and a bid on it. They
 * move every task's time past the windows of all other events.
 */
final class NexmarkEvents {
  static final int LABELS = 10_000;

  private static final int EVENTS_PER_MS = 10;
  /** 200 ms before a midnight in UTC, so that even a short input has two days and two windows. */
  private static final long START_MS = 1_700_006_399_800L;

  private static final long CLOSING_DELAY_MS = 60_000;
  private static final int ROUND = 50;
  private static final int AUCTIONS_PER_ROUND = 3;
  private static final int FIRST_ID = 1000;
  /** The hot auction and the hot seller change after this many new ones. */
  private static final int HOT_PERIOD = 100;
  /** An event can name a person or an auction that comes up to this many later. */
  private static final int LEAD = 10;
  /** An auction lasts up to twice as long as 1666 events take. */
  private static final int LONGEST_AUCTION_MS = 2 * 1666 / EVENTS_PER_MS;

  private static final List<String> FIRST_NAMES =
      List.of("Ada Ben Chloe Dev Elena Farid Grace Hugo Ingrid Jamal Keiko".split(" "));
  private static final List<String> LAST_NAMES =
      List.of("Adams Brooks Chen Dubois Evans Fischer Garcia Haddad Ivanov".split(" "));
  private static final List<String> CITIES =
      List.of("Tucson Mesa Fresno Oakland Boise Eugene Salem Spokane Tacoma Casper".split(" "));
  private static final List<String> STATES = List.of("AZ", "CA", "ID", "OR", "WA", "WY");
  private static final List<String> HOT_CHANNELS = List.of("Google", "Facebook", "Baidu", "Apple");
  private static final int NUMBERED_CHANNELS = 10_000;
  /** Of the numbered channels, and then of the hot ones. */
  private static final List<String> URLS =
      IntStream.range(0, NUMBERED_CHANNELS + HOT_CHANNELS.size())
          .mapToObj(NexmarkEvents::url)
          .toList();

  final long closingMs;
  private final int events;
  /** For each partition, an unused auction id that hashes to it. */
  private final List<Long> closingIds;

  NexmarkEvents(int events) {
    this.events = events;
    closingMs = timeOf(events) + CLOSING_DELAY_MS;
    long unused = FIRST_ID + newestAuction(events) + LEAD + 1;
    closingIds =
        IntStream.range(0, Referee.PARTITIONS)
            .mapToObj(
                partition ->
                    Stream.iterate(unused, id -> id + 1)
                        .filter(id -> partitionOf(id) == partition)
                        .findFirst()
                        .orElseThrow())
            .toList();
  }

  Stream<Person> people() {
    return numbers(0, 0).mapToObj(NexmarkEvents::person);
  }

  Stream<Auction> auctions() {
    return Stream.concat(
        numbers(1, AUCTIONS_PER_ROUND)
            .mapToObj(number -> auction(number, FIRST_ID + newestAuction(number), timeOf(number))),
        closingIds.stream().map(id -> auction(events, id, closingMs)));
  }

  Stream<Bid> bids() {
    return Stream.concat(
        numbers(AUCTIONS_PER_ROUND + 1, ROUND - 1).mapToObj(NexmarkEvents::bid),
        closingIds.stream().map(id -> bid(randomOf(events), events, id, closingMs)));
  }

  static Label label(long id) {
    return new Label(id, letters(randomOf(~id), 12));
  }

  /** Sends one kind of event. People and auctions are keyed by their id, and bids by their auction. */
  void send(String kind, Inputs.Sink sink) {
    switch (kind) {
      case "people" ->
          people().forEach(it -> sink.send(0, key(it.id()), Json.bytes(it), it.dateTime()));
      case "auctions" ->
          auctions().forEach(it -> sink.send(0, key(it.id()), Json.bytes(it), it.dateTime()));
      case "bids" ->
          bids().forEach(it -> sink.send(0, key(it.auction()), Json.bytes(it), it.dateTime()));
      case "labels" ->
          IntStream.range(0, LABELS)
              .forEach(id -> sink.send(0, key(id), Json.bytes(label(id)), START_MS));
      default -> throw new IllegalArgumentException(kind);
    }
  }

  /** The number of records that `send` gives. */
  long size(String kind) {
    return switch (kind) {
      case "people" -> numbers(0, 0).count();
      case "auctions" -> numbers(1, AUCTIONS_PER_ROUND).count() + closingIds.size();
      case "bids" -> numbers(AUCTIONS_PER_ROUND + 1, ROUND - 1).count() + closingIds.size();
      case "labels" -> LABELS;
      default -> throw new IllegalArgumentException(kind);
    };
  }

  static byte[] key(long id) {
    return ByteBuffer.allocate(8).putLong(id).array();
  }

  private static int partitionOf(long id) {
    return Utils.toPositive(Utils.murmur2(key(id))) % Referee.PARTITIONS;
  }

  /** The numbers of the events whose place in their round is from `first` to `last`. */
  private IntStream numbers(int first, int last) {
    return IntStream.range(0, events).filter(each -> each % ROUND >= first && each % ROUND <= last);
  }

  private static Person person(int number) {
    SplittableRandom random = randomOf(number);
    String name = pick(random, FIRST_NAMES) + " " + pick(random, LAST_NAMES);
    String email = word(random, 7) + "@" + word(random, 5) + ".com";
    String card =
        String.format(
            Locale.ROOT, "%04d %04d %04d %04d", random.ints(4, 0, 10_000).boxed().toArray());
    String city = pick(random, CITIES);
    String state = pick(random, STATES);
    String extra = padding(random, 200 - 8 - (name + email + card + city + state).length());
    return new Person(
        FIRST_ID + number / ROUND, name, email, card, city, state, timeOf(number), extra);
  }

  private static Auction auction(int number, long id, long timeMs) {
    SplittableRandom random = randomOf(number);
    long seller = random.nextInt(4) > 0 ? hotPerson(number) : anyPerson(random, number);
    String item = word(random, 19);
    String description = word(random, 99);
    long initialBid = price(random);
    return new Auction(
        id,
        item,
        description,
        initialBid,
        initialBid + price(random),
        timeMs,
        timeMs + 1 + random.nextInt(LONGEST_AUCTION_MS),
        FIRST_ID + seller,
        10 + random.nextInt(5),
        padding(random, 500 - 48 - item.length() - description.length()));
  }

  private static Bid bid(int number) {
    SplittableRandom random = randomOf(number);
    long newest = newestAuction(number);
    long auction =
        random.nextBoolean()
            ? newest / HOT_PERIOD * HOT_PERIOD
            : random.nextLong(Math.max(newest - 100, 0), newest + LEAD + 1);
    return bid(random, number, FIRST_ID + auction, timeOf(number));
  }

  private static Bid bid(SplittableRandom random, int number, long auction, long timeMs) {
    long bidder = random.nextInt(4) > 0 ? hotPerson(number) + 1 : anyPerson(random, number);
    boolean isHot = random.nextBoolean();
    int channel = random.nextInt(isHot ? HOT_CHANNELS.size() : NUMBERED_CHANNELS);
    return new Bid(
        auction,
        FIRST_ID + bidder,
        price(random),
        isHot ? HOT_CHANNELS.get(channel) : "channel-" + channel,
        URLS.get(isHot ? NUMBERED_CHANNELS + channel : channel),
        timeMs,
        padding(random, 100 - 32));
  }

  private static String url(int channel) {
    SplittableRandom random = randomOf(Long.MIN_VALUE + channel);
    String path = word(random, 4) + "/" + word(random, 4) + "/" + word(random, 4);
    boolean hasId = channel < NUMBERED_CHANNELS && random.nextInt(10) > 0;
    return "https://www.example.com/" + path + "/item.htm?query=1"
        + (hasId ? "&channel_id=" + channel : "");
  }

  private static long timeOf(int number) {
    return START_MS + number / EVENTS_PER_MS;
  }

  /** Counted from 0. It is -1 at the first event. */
  private static long newestAuction(int number) {
    return number / ROUND * AUCTIONS_PER_ROUND + Math.min(number % ROUND, AUCTIONS_PER_ROUND) - 1;
  }

  private static long hotPerson(int number) {
    return number / ROUND / HOT_PERIOD * HOT_PERIOD;
  }

  /** One of the newest thousand people, or of those about to register. */
  private static long anyPerson(SplittableRandom random, int number) {
    long people = number / ROUND + 1;
    return random.nextLong(Math.max(people - 1000, 0), people + LEAD);
  }

  private static long price(SplittableRandom random) {
    return Math.round(100 * StrictMath.pow(10, 6 * random.nextDouble()));
  }

  /** As many letters as an event lacks of its target size, give or take a fifth. */
  private static String padding(SplittableRandom random, int lacking) {
    int spread = Math.round(lacking / 5f);
    return letters(random, random.nextInt(lacking - spread, lacking + spread + 1));
  }

  private static String word(SplittableRandom random, int longest) {
    return letters(random, random.nextInt(3, longest + 1));
  }

  private static String letters(SplittableRandom random, int length) {
    char[] letters = new char[length];
    for (int at = 0; at < length; at++) letters[at] = (char) ('a' + random.nextInt(26));
    return new String(letters);
  }

  private static String pick(SplittableRandom random, List<String> choices) {
    return choices.get(random.nextInt(choices.size()));
  }

  private static SplittableRandom randomOf(long number) {
    return new SplittableRandom(Digest.mix(number));
  }
}
