import com.fasterxml.jackson.databind.JsonNode;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.regex.Pattern;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.JoinWindows;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.Repartitioned;
import org.apache.kafka.streams.kstream.StreamJoined;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.kstream.WindowedSerdes;
import org.apache.kafka.streams.processor.StateStore;

/** The raced topologies. race/topologies.ts has the same for Streambed. */
final class Topologies {
  record Order(
      String id,
      String product,
      int quantity,
      long cents,
      String currency,
      String country,
      String channel,
      String session,
      boolean gift,
      String status) {}

  record Totals(long orders, long cents, long maxCents) {}

  record Customer(String name, String email, String country, int tier) {}

  record Sale(String order, long cents, String name, String country) {}

  record Payment(String id, long cents, String method) {}

  record Receipt(String order, String payment, long dueCents) {}

  /**
   * The grace of a window behind a repartition. There the partition that is furthest ahead sets
   * Java's time, so a backlog is late unless the grace covers all of it.
   */
  static final Duration WHOLE_RUN = Duration.ofHours(1);

  private static final Serde<String> TEXT = Serdes.String();
  private static final Pattern WORD = Pattern.compile("[a-z]+");

  private final StreamsBuilder builder = new StreamsBuilder();
  private final List<String> inputs;
  private final String output;

  private Topologies(JsonNode job) {
    inputs = Referee.texts(job.get("inputs"));
    output = job.get("output").asText();
  }

  static StreamsBuilder define(JsonNode job) {
    Topologies topologies = new Topologies(job);
    topologies.add(job.get("topology").asText());
    return topologies.builder;
  }

  static <K, V, S extends StateStore> Materialized<K, V, S> store(
      String name, Serde<K> key, Serde<V> value) {
    return Materialized.<K, V, S>as(name).withKeySerde(key).withValueSerde(value);
  }

  private void add(String topology) {
    switch (topology) {
      case "word-count" -> wordCount();
      case "count" -> count();
      case "window" -> window();
      case "table-join" -> tableJoin();
      case "stream-join" -> streamJoin();
      case "nested-json" -> ShopTopology.define(builder, inputs.get(0), output);
      case "avro" -> AvroTopology.define(builder, inputs.get(0), output);
      default -> new NexmarkQueries(builder, inputs, output).define(topology);
    }
  }

  private void wordCount() {
    source(0, TEXT)
        .flatMapValues(Topologies::words)
        .selectKey((key, word) -> word)
        .repartition(Repartitioned.with(TEXT, TEXT).withName("words"))
        .groupByKey()
        .count(Materialized.as("counts"))
        .toStream()
        .to(output, Produced.with(TEXT, Serdes.Long()));
  }

  private static List<String> words(String line) {
    List<String> words = new ArrayList<>();
    for (var found = WORD.matcher(line.toLowerCase(Locale.ROOT)); found.find(); ) {
      words.add(found.group());
    }
    return words;
  }

  private void count() {
    source(0, TEXT)
        .groupByKey()
        .count(Materialized.as("counts"))
        .toStream()
        .to(output, Produced.with(TEXT, Serdes.Long()));
  }

  private void window() {
    Duration size = Duration.ofMinutes(1);
    Serde<Totals> totals = Json.serde(Totals.class);
    source(0, Json.serde(Order.class))
        .groupByKey()
        .windowedBy(TimeWindows.ofSizeWithNoGrace(size))
        .aggregate(
            () -> new Totals(0, 0, 0),
            (key, order, total) ->
                new Totals(
                    total.orders() + 1,
                    total.cents() + order.cents(),
                    Math.max(total.maxCents(), order.cents())),
            store("totals", TEXT, totals))
        .toStream()
        .to(
            output,
            Produced.with(
                WindowedSerdes.timeWindowedSerdeFrom(String.class, size.toMillis()), totals));
  }

  private void tableJoin() {
    var customers =
        builder.table(
            inputs.get(1),
            Consumed.with(TEXT, Json.serde(Customer.class)),
            Materialized.as("customers"));
    source(0, Json.serde(Order.class))
        .join(
            customers,
            (order, customer) ->
                new Sale(order.id(), order.cents(), customer.name(), customer.country()))
        .to(output, Produced.with(TEXT, Json.serde(Sale.class)));
  }

  private void streamJoin() {
    Serde<Order> orders = Json.serde(Order.class);
    Serde<Payment> payments = Json.serde(Payment.class);
    source(0, orders)
        .join(
            source(1, payments),
            (order, payment) ->
                new Receipt(order.id(), payment.id(), order.cents() - payment.cents()),
            JoinWindows.ofTimeDifferenceWithNoGrace(Duration.ofSeconds(10)),
            StreamJoined.with(TEXT, orders, payments).withStoreName("paid"))
        .to(output, Produced.with(TEXT, Json.serde(Receipt.class)));
  }

  private <V> KStream<String, V> source(int input, Serde<V> values) {
    return builder.stream(inputs.get(input), Consumed.with(TEXT, values));
  }
}
