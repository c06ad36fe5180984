import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectReader;
import com.fasterxml.jackson.databind.ObjectWriter;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.regex.Pattern;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.utils.Bytes;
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
import org.apache.kafka.streams.state.WindowStore;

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

  private static final ObjectMapper JSON = new ObjectMapper();
  private static final Serde<String> TEXT = Serdes.String();
  private static final Pattern WORD = Pattern.compile("[a-z]+");

  private final StreamsBuilder builder = new StreamsBuilder();
  private final List<String> inputs;
  private final String output;
  private final Runnable start;
  private final Runnable tally;

  private Topologies(JsonNode job, Runnable start, Runnable tally) {
    inputs = Referee.texts(job.get("inputs"));
    output = job.get("output").asText();
    this.start = start;
    this.tally = tally;
  }

  /** `start` starts the clock, once. `tally` does that too, and counts towards the end. */
  static StreamsBuilder define(JsonNode job, Runnable start, Runnable tally) {
    Topologies topologies = new Topologies(job, start, tally);
    switch (job.get("topology").asText()) {
      case "word-count" -> topologies.wordCount();
      case "count" -> topologies.count();
      case "window" -> topologies.window();
      case "table-join" -> topologies.tableJoin();
      case "stream-join" -> topologies.streamJoin();
      default -> throw new IllegalArgumentException(job.toString());
    }
    return topologies.builder;
  }

  private void wordCount() {
    builder.stream(inputs.get(0), Consumed.with(TEXT, TEXT))
        .peek((key, line) -> start.run())
        .flatMapValues(Topologies::words)
        .selectKey((key, word) -> word)
        .repartition(Repartitioned.with(TEXT, TEXT).withName("words"))
        .peek((key, word) -> tally.run())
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
    Serde<Totals> totals = json(Totals.class);
    source(0, json(Order.class))
        .groupByKey()
        .windowedBy(TimeWindows.ofSizeWithNoGrace(size))
        .aggregate(
            () -> new Totals(0, 0, 0),
            (key, order, total) ->
                new Totals(
                    total.orders() + 1,
                    total.cents() + order.cents(),
                    Math.max(total.maxCents(), order.cents())),
            Materialized.<String, Totals, WindowStore<Bytes, byte[]>>as("totals")
                .withValueSerde(totals))
        .toStream()
        .to(
            output,
            Produced.with(
                WindowedSerdes.timeWindowedSerdeFrom(String.class, size.toMillis()), totals));
  }

  private void tableJoin() {
    var customers =
        builder.table(
            inputs.get(1), Consumed.with(TEXT, json(Customer.class)), Materialized.as("customers"));
    source(0, json(Order.class))
        .join(
            customers,
            (order, customer) ->
                new Sale(order.id(), order.cents(), customer.name(), customer.country()))
        .to(output, Produced.with(TEXT, json(Sale.class)));
  }

  private void streamJoin() {
    Serde<Order> orders = json(Order.class);
    Serde<Payment> payments = json(Payment.class);
    source(0, orders)
        .join(
            source(1, payments),
            (order, payment) ->
                new Receipt(order.id(), payment.id(), order.cents() - payment.cents()),
            JoinWindows.ofTimeDifferenceWithNoGrace(Duration.ofSeconds(10)),
            StreamJoined.with(TEXT, orders, payments).withStoreName("paid"))
        .to(output, Produced.with(TEXT, json(Receipt.class)));
  }

  private <V> KStream<String, V> source(int input, Serde<V> values) {
    return builder.stream(inputs.get(input), Consumed.with(TEXT, values))
        .peek((key, value) -> tally.run());
  }

  private static <T> Serde<T> json(Class<T> type) {
    ObjectWriter writer = JSON.writerFor(type);
    ObjectReader reader = JSON.readerFor(type);
    return Serdes.serdeFrom(
        (topic, value) -> {
          try {
            return value == null ? null : writer.writeValueAsBytes(value);
          } catch (IOException error) {
            throw new UncheckedIOException(error);
          }
        },
        (topic, bytes) -> {
          try {
            return bytes == null ? null : reader.<T>readValue(bytes);
          } catch (IOException error) {
            throw new UncheckedIOException(error);
          }
        });
  }
}
