import java.time.Duration;
import java.util.Arrays;
import java.util.Comparator;
import java.util.Set;
import java.util.stream.Stream;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.JoinWindows;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.StreamJoined;
import org.apache.kafka.streams.kstream.TableJoined;
import org.apache.kafka.streams.processor.PunctuationType;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;

/** The Nexmark queries that join, as in race/nexmark/joins.ts. */
final class JoinQueries {
  record LocalItem(String name, String city, String state, long auction) {}

  record Match(Auction auction, Bid bid) {}

  record CategoryPrice(long category, long price) {}

  record Sum(long total, long count) {}

  record Sale(long auction, long seller, long expires, long price) {}

  record LabelledBid(long auction, long bidder, long price, long dateTime, String label) {}

  private static final Serde<Long> ID = NexmarkQueries.ID;
  private static final Serde<Sale> SALE = Json.serde(Sale.class);
  private static final Set<String> LOCAL_STATES = Set.of("OR", "ID", "CA");
  private static final Duration LONGEST_AUCTION = Duration.ofMillis(334);
  private static final Comparator<Bid> BEST_FIRST =
      Comparator.comparingLong(Bid::price)
          .reversed()
          .thenComparingLong(Bid::dateTime)
          .thenComparingLong(Bid::bidder);
  private static final Comparator<Sale> LATEST_FIRST =
      Comparator.comparingLong(Sale::expires).thenComparingLong(Sale::auction).reversed();

  static void q3(NexmarkQueries topics) {
    var sellers =
        topics
            .people()
            .filter((id, person) -> LOCAL_STATES.contains(person.state()))
            .toTable(Topologies.store("sellers", ID, NexmarkQueries.PERSON));
    var items =
        topics
            .auctions()
            .filter((id, auction) -> auction.category() == 10)
            .toTable(Topologies.store("auctions", ID, NexmarkQueries.AUCTION))
            .join(
                sellers,
                Auction::seller,
                (auction, seller) ->
                    new LocalItem(seller.name(), seller.city(), seller.state(), auction.id()),
                TableJoined.as("sold-by"));
    topics.write(items.toStream(), LocalItem.class);
  }

  static void q4(NexmarkQueries topics) {
    var means =
        validBids(topics)
            .mapValues(match -> new CategoryPrice(match.auction.category(), match.bid.price()))
            .groupByKey()
            .reduce(
                (best, next) -> next.price > best.price ? next : best,
                Topologies.store("best", ID, Json.serde(CategoryPrice.class)))
            .groupBy((id, best) -> KeyValue.pair(best.category, best.price), Grouped.with(ID, ID))
            .aggregate(
                () -> new Sum(0, 0),
                (category, price, sum) -> new Sum(sum.total + price, sum.count + 1),
                (category, price, sum) -> new Sum(sum.total - price, sum.count - 1),
                Topologies.store("sums", ID, Json.serde(Sum.class)))
            .mapValues(sum -> sum.count == 0 ? null : Long.valueOf(sum.total / sum.count));
    topics.write(means.toStream(), Long.class);
  }

  static void q6(NexmarkQueries topics) {
    topics.builder.addStateStore(
        Stores.keyValueStoreBuilder(Stores.persistentKeyValueStore("open"), ID, SALE)
            .withCachingEnabled());
    var means =
        validBids(topics)
            .process(Auctioneer::new, "open")
            .groupByKey(Grouped.with(ID, SALE))
            .aggregate(
                () -> new Sale[0],
                (seller, sale, sales) ->
                    Stream.concat(Arrays.stream(sales), Stream.of(sale))
                        .sorted(LATEST_FIRST)
                        .limit(10)
                        .toArray(Sale[]::new),
                Topologies.store("latest", ID, Json.serde(Sale[].class)))
            .mapValues(sales -> Arrays.stream(sales).mapToLong(Sale::price).sum() / sales.length);
    topics.write(means.toStream(), Long.class);
  }

  /** Keeps each open auction's best price, and forwards it by seller once the auction has expired. */
  private static final class Auctioneer implements Processor<Long, Match, Long, Sale> {
    private KeyValueStore<Long, Sale> open;

    @Override
    public void init(ProcessorContext<Long, Sale> context) {
      open = context.getStateStore("open");
      context.schedule(
          Duration.ofSeconds(1),
          PunctuationType.STREAM_TIME,
          timeMs -> {
            try (var rows = open.all()) {
              while (rows.hasNext()) {
                Sale sale = rows.next().value;
                if (sale.expires + NexmarkQueries.GRACE.toMillis() >= timeMs) continue;
                context.forward(new Record<>(sale.seller, sale, timeMs));
                open.put(sale.auction, null);
              }
            }
          });
    }

    @Override
    public void process(Record<Long, Match> record) {
      Auction auction = record.value().auction;
      long price = record.value().bid.price();
      Sale best = open.get(auction.id());
      if (best != null && best.price >= price) return;
      open.put(auction.id(), new Sale(auction.id(), auction.seller(), auction.expires(), price));
    }
  }

  static void q9(NexmarkQueries topics) {
    var winners =
        validBids(topics)
            .groupByKey()
            .reduce(
                (best, next) -> BEST_FIRST.compare(next.bid, best.bid) < 0 ? next : best,
                Topologies.store("best", ID, Json.serde(Match.class)));
    topics.write(winners.toStream(), Match.class);
  }

  static void q13(NexmarkQueries topics) {
    var labelled =
        topics
            .bids()
            .join(
                topics.labels(),
                (id, bid) -> bid.auction() % 10_000,
                (bid, row) ->
                    new LabelledBid(
                        bid.auction(), bid.bidder(), bid.price(), bid.dateTime(), row.label()));
    topics.write(labelled, LabelledBid.class);
  }

  static void q20(NexmarkQueries topics) {
    var auctions = topics.auctions().filter((id, auction) -> auction.category() == 10);
    Duration reach = Duration.ofSeconds(10);
    topics.write(matches(auctions, topics.bids(), reach, reach), Match.class);
  }

  /** The bids that were made while their auction was open. */
  private static KStream<Long, Match> validBids(NexmarkQueries topics) {
    return matches(topics.auctions(), topics.bids(), Duration.ZERO, LONGEST_AUCTION)
        .filter((id, match) -> match.bid.dateTime() <= match.auction.expires());
  }

  private static KStream<Long, Match> matches(
      KStream<Long, Auction> auctions, KStream<Long, Bid> bids, Duration before, Duration after) {
    return auctions.join(
        bids,
        Match::new,
        JoinWindows.ofTimeDifferenceAndGrace(after, NexmarkQueries.GRACE).before(before),
        StreamJoined.with(ID, NexmarkQueries.AUCTION, NexmarkQueries.BID).withStoreName("matches"));
  }
}
