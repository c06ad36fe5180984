import java.time.Duration;
import java.time.Instant;
import java.util.Arrays;
import java.util.function.Function;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.Repartitioned;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.kstream.WindowedSerdes;
import org.apache.kafka.streams.processor.api.FixedKeyProcessor;
import org.apache.kafka.streams.processor.api.FixedKeyProcessorContext;
import org.apache.kafka.streams.processor.api.FixedKeyRecord;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;

/**
 * The Nexmark queries that aggregate bids, as in race/nexmark/aggregates.ts. A list of counts has
 * the count of all bids first, and then that of each price band.
 */
final class AggregateQueries {
  record Offer(long auction, long bidder, long price, long dateTime) {}

  /** Each number has a bit for each of the counts to which the bid adds one. */
  record Firsts(int bids, int bidders, int auctions, long dateTime) {}

  record Activity(long[] bids, long[] bidders, long[] auctions, long latest) {}

  record DayReport(long[] bids, long[] bidders, long[] auctions) {}

  record ChannelReport(long[] bids, long[] bidders, long[] auctions, String minute) {}

  record Prices(long[] bids, long least, long most, long total) {}

  record AuctionReport(long[] bids, long least, long most, long total, long mean) {}

  private static final Serde<Long> ID = NexmarkQueries.ID;
  private static final Serde<String> TEXT = Serdes.String();
  private static final long DAY_MS = 86_400_000;
  private static final int COUNTS = 4;

  static void q15(NexmarkQueries topics) {
    var reports =
        activity(topics, bid -> Long.toString(bid.dateTime() / DAY_MS))
            .mapValues(day -> new DayReport(day.bids, day.bidders, day.auctions));
    topics.write(reports, TEXT, DayReport.class);
  }

  static void q16(NexmarkQueries topics) {
    var reports =
        activity(topics, bid -> bid.channel() + "/" + bid.dateTime() / DAY_MS)
            .mapValues(
                day -> {
                  String minute = Instant.ofEpochMilli(day.latest).toString().substring(11, 16);
                  return new ChannelReport(day.bids, day.bidders, day.auctions, minute);
                });
    topics.write(reports, TEXT, ChannelReport.class);
  }

  /** Counts each group's bids, and its distinct bidders and auctions. */
  private static KStream<String, Activity> activity(
      NexmarkQueries topics, Function<Bid, String> group) {
    topics.builder.addStateStore(
        Stores.keyValueStoreBuilder(Stores.persistentKeyValueStore("seen"), TEXT, Serdes.Integer())
            .withCachingEnabled());
    return topics
        .bids()
        .map(
            (id, bid) ->
                KeyValue.pair(
                    group.apply(bid),
                    new Offer(bid.auction(), bid.bidder(), bid.price(), bid.dateTime())))
        .repartition(Repartitioned.with(TEXT, Json.serde(Offer.class)).withName("offers"))
        .processValues(FirstFinder::new, "seen")
        .groupByKey()
        .aggregate(
            () -> new Activity(new long[COUNTS], new long[COUNTS], new long[COUNTS], 0),
            (key, firsts, total) ->
                new Activity(
                    increment(total.bids, firsts.bids),
                    increment(total.bidders, firsts.bidders),
                    increment(total.auctions, firsts.auctions),
                    Math.max(total.latest, firsts.dateTime)),
            Topologies.store("activity", TEXT, Json.serde(Activity.class)))
        .toStream();
  }

  /** Finds the counts in which a bid's bidder and auction are new to its group. */
  private static final class FirstFinder implements FixedKeyProcessor<String, Offer, Firsts> {
    private FixedKeyProcessorContext<String, Firsts> context;
    private KeyValueStore<String, Integer> seen;

    @Override
    public void init(FixedKeyProcessorContext<String, Firsts> context) {
      this.context = context;
      seen = context.getStateStore("seen");
    }

    @Override
    public void process(FixedKeyRecord<String, Offer> record) {
      Offer offer = record.value();
      int counts = countsOf(offer.price);
      int bidders = unseen(record.key() + "/bidder/" + offer.bidder, counts);
      int auctions = unseen(record.key() + "/auction/" + offer.auction, counts);
      context.forward(record.withValue(new Firsts(counts, bidders, auctions, offer.dateTime)));
    }

    private int unseen(String id, int counts) {
      Integer stored = seen.get(id);
      int before = stored == null ? 0 : stored;
      if ((counts & ~before) != 0) seen.put(id, before | counts);
      return counts & ~before;
    }
  }

  static void q17(NexmarkQueries topics) {
    var reports =
        topics
            .bids()
            .groupByKey()
            .windowedBy(TimeWindows.ofSizeAndGrace(Duration.ofDays(1), NexmarkQueries.GRACE))
            .aggregate(
                () -> new Prices(new long[COUNTS], 0, 0, 0),
                (id, bid, day) -> {
                  long least = day.bids[0] == 0 ? bid.price() : Math.min(day.least, bid.price());
                  return new Prices(
                      increment(day.bids, countsOf(bid.price())),
                      least,
                      Math.max(day.most, bid.price()),
                      day.total + bid.price());
                },
                Topologies.store("prices", ID, Json.serde(Prices.class)))
            .mapValues(
                day ->
                    new AuctionReport(
                        day.bids, day.least, day.most, day.total, day.total / day.bids[0]));
    topics.write(
        reports.toStream(),
        WindowedSerdes.timeWindowedSerdeFrom(Long.class, DAY_MS),
        AuctionReport.class);
  }

  static void q18(NexmarkQueries topics) {
    var latest =
        topics
            .bids()
            .groupBy(
                (id, bid) -> bid.bidder() + "/" + bid.auction(),
                Grouped.with(TEXT, NexmarkQueries.BID))
            .reduce(
                (last, bid) -> bid.dateTime() >= last.dateTime() ? bid : last,
                Topologies.store("latest", TEXT, NexmarkQueries.BID));
    topics.write(latest.toStream(), TEXT, Bid.class);
  }

  static void q19(NexmarkQueries topics) {
    var dearest =
        topics
            .bids()
            .groupByKey()
            .aggregate(
                () -> new Bid[0],
                (id, bid, top) -> rank(top, bid),
                Topologies.store("dearest", ID, Json.serde(Bid[].class)));
    topics.write(dearest.toStream(), Bid[].class);
  }

  /** Puts a bid behind all that are at least as dear, and keeps ten. */
  private static Bid[] rank(Bid[] top, Bid bid) {
    int place = 0;
    while (place < top.length && top[place].price() >= bid.price()) place++;
    if (place == 10) return top;
    Bid[] ranked = Arrays.copyOf(top, Math.min(top.length + 1, 10));
    System.arraycopy(top, place, ranked, place + 1, ranked.length - place - 1);
    ranked[place] = bid;
    return ranked;
  }

  /** The counts that a price belongs to, as bits. */
  private static int countsOf(long price) {
    return 1 | (price < 10_000 ? 2 : price < 1_000_000 ? 4 : 8);
  }

  private static long[] increment(long[] counts, int bits) {
    long[] next = new long[COUNTS];
    for (int at = 0; at < COUNTS; at++) next[at] = counts[at] + (bits >> at & 1);
    return next;
  }
}
