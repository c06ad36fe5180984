import java.util.Locale;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** The Nexmark queries that keep no state, as in race/nexmark/stateless.ts. */
final class StatelessQueries {
  record PlainBid(long auction, long bidder, long price, long dateTime, String extra) {}

  record EuroBid(long auction, long bidder, double price, long dateTime, String extra) {}

  record Price(long auction, long price) {}

  record DescribedBid(
      long auction,
      long bidder,
      double price,
      String timeOfDay,
      long dateTime,
      String extra,
      int cs) {}

  record ChannelBid(long auction, long bidder, long price, String channel, String channelId) {}

  record PathBid(
      long auction,
      long bidder,
      long price,
      String channel,
      String dir1,
      String dir2,
      String dir3) {}

  private static final Map<String, String> CHANNEL_IDS =
      Map.of("apple", "0", "google", "1", "facebook", "2", "baidu", "3");
  private static final Pattern CHANNEL_ID = Pattern.compile("[&?]channel_id=([^&]*)");

  static void q0(NexmarkQueries topics) {
    topics.write(
        topics
            .bids()
            .mapValues(
                bid ->
                    new PlainBid(
                        bid.auction(), bid.bidder(), bid.price(), bid.dateTime(), bid.extra())),
        PlainBid.class);
  }

  static void q1(NexmarkQueries topics) {
    topics.write(
        topics
            .bids()
            .mapValues(
                bid ->
                    new EuroBid(
                        bid.auction(), bid.bidder(), euros(bid), bid.dateTime(), bid.extra())),
        EuroBid.class);
  }

  static void q2(NexmarkQueries topics) {
    topics.write(
        topics
            .bids()
            .filter((key, bid) -> bid.auction() % 123 == 0)
            .mapValues(bid -> new Price(bid.auction(), bid.price())),
        Price.class);
  }

  static void q14(NexmarkQueries topics) {
    topics.write(
        topics
            .bids()
            .filter((key, bid) -> euros(bid) > 1_000_000 && euros(bid) < 50_000_000)
            .mapValues(
                bid ->
                    new DescribedBid(
                        bid.auction(),
                        bid.bidder(),
                        euros(bid),
                        timeOfDay(bid.dateTime()),
                        bid.dateTime(),
                        bid.extra(),
                        occurrences(bid.extra(), 'c'))),
        DescribedBid.class);
  }

  static void q21(NexmarkQueries topics) {
    topics.write(
        topics
            .bids()
            .mapValues(
                bid ->
                    new ChannelBid(
                        bid.auction(), bid.bidder(), bid.price(), bid.channel(), channelId(bid)))
            .filter((key, bid) -> bid.channelId() != null),
        ChannelBid.class);
  }

  static void q22(NexmarkQueries topics) {
    topics.write(topics.bids().mapValues(StatelessQueries::withPath), PathBid.class);
  }

  private static double euros(Bid bid) {
    return bid.price() * 908 / 1000.0;
  }

  private static String timeOfDay(long timeMs) {
    long hour = timeMs / 3_600_000 % 24;
    if (hour >= 8 && hour <= 18) return "day";
    return hour <= 6 || hour >= 20 ? "night" : "other";
  }

  private static int occurrences(String text, char letter) {
    int count = 0;
    for (int at = text.indexOf(letter); at >= 0; at = text.indexOf(letter, at + 1)) count++;
    return count;
  }

  private static String channelId(Bid bid) {
    String id = CHANNEL_IDS.get(bid.channel().toLowerCase(Locale.ROOT));
    if (id != null) return id;
    Matcher found = CHANNEL_ID.matcher(bid.url());
    return found.find() ? found.group(1) : null;
  }

  private static PathBid withPath(Bid bid) {
    String[] parts = bid.url().split("/");
    return new PathBid(
        bid.auction(), bid.bidder(), bid.price(), bid.channel(), parts[3], parts[4], parts[5]);
  }
}
