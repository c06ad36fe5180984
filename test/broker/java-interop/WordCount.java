import java.util.Locale;
import java.util.Map;
import java.util.regex.MatchResult;
import java.util.regex.Pattern;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.Materialized;
import support.Cluster;

/**
 * Counts the lines that the example wrote, and prints its counts beside the example's.
 *
 * <p>Arguments: brokers, the example's application id, our own, a state directory.
 */
public final class WordCount {
  private static final Pattern WORD = Pattern.compile("\\p{L}+");

  public static void main(String[] args) throws Exception {
    String example = args[1];
    String id = args[2];
    Serde<String> text = Serdes.String();
    StreamsBuilder builder = new StreamsBuilder();
    builder.stream(example + "-lines", Consumed.with(text, text))
        .flatMapValues(line -> WORD.matcher(line).results().map(MatchResult::group).toList())
        .groupBy((key, word) -> word.toLowerCase(Locale.ROOT), Grouped.with(text, text))
        .count(Materialized.as("counts"));
    try (Cluster cluster = new Cluster(args[0])) {
      Peer.runToEnd(cluster, builder, id, example + "-lines", args[3]);
      Peer.print(
          Map.of(
              "java", cluster.table(id + "-counts-changelog", text, Serdes.Long()),
              "changelog", cluster.table(example + "-counts-changelog", text, Serdes.Long()),
              "output", cluster.table(example + "-totals", text, Serdes.Long())));
    }
  }
}
