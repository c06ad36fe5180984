import java.time.Duration;
import java.util.Comparator;
import java.util.List;
import java.util.stream.Stream;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.SessionWindows;
import org.apache.kafka.streams.kstream.Suppressed;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.kstream.WindowedSerdes;

/**
 * The Nexmark queries with windows, as in race/nexmark/windows.ts. Final results come from
 * `suppress`, because `onWindowClose` has no cache, and holds the last windows until more input comes.
 */
final class WindowQueries {
  record Hottest(long bids, List<Long> auctions) {}

  record Dearest(long price, List<Bid> bids) {}

  record Newcomer(String name, long auctions) {}

  private static final Serde<Long> ID = NexmarkQueries.ID;
  private static final Duration SIZE = Duration.ofSeconds(10);

  static void q5(NexmarkQueries topics) {
    Serde<Hottest> hottest = Json.serde(Hottest.class);
    var windows = TimeWindows.ofSizeAndGrace(SIZE, NexmarkQueries.GRACE);
    var results =
        topics
            .bids()
            .groupByKey()
            .windowedBy(windows.advanceBy(Duration.ofSeconds(2)))
            .count(Topologies.store("counts", ID, Serdes.Long()))
            .suppress(Suppressed.untilWindowCloses(Suppressed.BufferConfig.unbounded()))
            .toStream()
            .map(
                (key, bids) ->
                    KeyValue.pair(key.window().start(), new Hottest(bids, List.of(key.key()))))
            .groupByKey(Grouped.with(ID, hottest))
            .reduce(WindowQueries::hotter, Topologies.store("hottest", ID, hottest));
    topics.write(results.toStream(), Hottest.class);
  }

  private static Hottest hotter(Hottest first, Hottest second) {
    if (first.bids != second.bids) return first.bids > second.bids ? first : second;
    var both = Stream.concat(first.auctions.stream(), second.auctions.stream());
    return new Hottest(first.bids, both.sorted().toList());
  }

  static void q7(NexmarkQueries topics) {
    Serde<Dearest> dearest = Json.serde(Dearest.class);
    var results =
        topics
            .bids()
            .mapValues(bid -> new Dearest(bid.price(), List.of(bid)))
            .groupByKey()
            .windowedBy(TimeWindows.ofSizeAndGrace(SIZE, NexmarkQueries.GRACE))
            .reduce(WindowQueries::dearer, Topologies.store("of-auction", ID, dearest))
            .suppress(Suppressed.untilWindowCloses(Suppressed.BufferConfig.unbounded()))
            .toStream()
            .groupBy((key, bids) -> key.window().start(), Grouped.with(ID, dearest))
            .reduce(WindowQueries::dearer, Topologies.store("of-window", ID, dearest));
    topics.write(results.toStream(), Dearest.class);
  }

  private static Dearest dearer(Dearest first, Dearest second) {
    if (first.price != second.price) return first.price > second.price ? first : second;
    var both = Stream.concat(first.bids.stream(), second.bids.stream());
    return new Dearest(first.price, both.sorted(Comparator.comparingLong(Bid::auction)).toList());
  }

  static void q8(NexmarkQueries topics) {
    var bySeller =
        topics
            .auctions()
            .groupBy(
                (id, auction) -> auction.seller(),
                Grouped.with("by-seller", ID, NexmarkQueries.AUCTION));
    var newcomers =
        topics
            .people()
            .groupByKey()
            .<Newcomer>cogroup((id, person, row) -> new Newcomer(person.name(), row.auctions))
            .cogroup(bySeller, (id, auction, row) -> new Newcomer(row.name, row.auctions + 1))
            .windowedBy(TimeWindows.ofSizeAndGrace(SIZE, Topologies.WHOLE_RUN))
            .aggregate(
                () -> new Newcomer(null, 0),
                Topologies.store("newcomers", ID, Json.serde(Newcomer.class)))
            .toStream()
            .filter((key, row) -> row.name != null && row.auctions > 0);
    topics.write(
        newcomers,
        WindowedSerdes.timeWindowedSerdeFrom(Long.class, SIZE.toMillis()),
        Newcomer.class);
  }

  static void q11(NexmarkQueries topics) {
    var sessions =
        topics
            .bids()
            .groupBy((id, bid) -> bid.bidder(), Grouped.with(ID, NexmarkQueries.BID))
            .windowedBy(SessionWindows.ofInactivityGapAndGrace(SIZE, Topologies.WHOLE_RUN))
            .count(Topologies.store("sessions", ID, Serdes.Long()));
    topics.write(
        sessions.toStream(), WindowedSerdes.sessionWindowedSerdeFrom(Long.class), Long.class);
  }
}
