import java.time.Duration;
import java.util.List;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.GlobalKTable;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;

/** The topics of a Nexmark query. race/nexmark/ has the same queries for Streambed. */
final class NexmarkQueries {
  static final Serde<Long> ID = Serdes.Long();
  static final Serde<Person> PERSON = Json.serde(Person.class);
  static final Serde<Auction> AUCTION = Json.serde(Auction.class);
  static final Serde<Bid> BID = Json.serde(Bid.class);
  /** As long as Nexmark's SQL holds its watermark back. */
  static final Duration GRACE = Duration.ofSeconds(4);

  final StreamsBuilder builder;
  private final List<String> inputs;
  private final String output;

  NexmarkQueries(StreamsBuilder builder, List<String> inputs, String output) {
    this.builder = builder;
    this.inputs = inputs;
    this.output = output;
  }

  void define(String query) {
    switch (query) {
      case "q0" -> StatelessQueries.q0(this);
      case "q1" -> StatelessQueries.q1(this);
      case "q2" -> StatelessQueries.q2(this);
      case "q3" -> JoinQueries.q3(this);
      case "q4" -> JoinQueries.q4(this);
      case "q5" -> WindowQueries.q5(this);
      case "q6" -> JoinQueries.q6(this);
      case "q7" -> WindowQueries.q7(this);
      case "q8" -> WindowQueries.q8(this);
      case "q9" -> JoinQueries.q9(this);
      case "q11" -> WindowQueries.q11(this);
      case "q13" -> JoinQueries.q13(this);
      case "q14" -> StatelessQueries.q14(this);
      case "q15" -> AggregateQueries.q15(this);
      case "q16" -> AggregateQueries.q16(this);
      case "q17" -> AggregateQueries.q17(this);
      case "q18" -> AggregateQueries.q18(this);
      case "q19" -> AggregateQueries.q19(this);
      case "q20" -> JoinQueries.q20(this);
      case "q21" -> StatelessQueries.q21(this);
      case "q22" -> StatelessQueries.q22(this);
      default -> throw new IllegalArgumentException(query);
    }
  }

  KStream<Long, Person> people() {
    return builder.stream(topic("people"), Consumed.with(ID, PERSON));
  }

  KStream<Long, Auction> auctions() {
    return builder.stream(topic("auctions"), Consumed.with(ID, AUCTION));
  }

  /** Keyed by auction. */
  KStream<Long, Bid> bids() {
    return builder.stream(topic("bids"), Consumed.with(ID, BID));
  }

  GlobalKTable<Long, Label> labels() {
    return builder.globalTable(
        topic("labels"), Consumed.with(ID, Json.serde(Label.class)), Materialized.as("labels"));
  }

  <V> void write(KStream<Long, V> results, Class<V> type) {
    write(results, ID, type);
  }

  <K, V> void write(KStream<K, V> results, Serde<K> key, Class<V> type) {
    results.to(output, Produced.with(key, Json.serde(type)));
  }

  private String topic(String kind) {
    return inputs.stream().filter(name -> name.endsWith("-" + kind)).findFirst().orElseThrow();
  }
}
