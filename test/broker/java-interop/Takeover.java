import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.CloseOptions;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.JoinWindows;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.Repartitioned;
import org.apache.kafka.streams.kstream.SessionWindows;
import org.apache.kafka.streams.kstream.StreamJoined;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.kstream.WindowedSerdes;
import org.apache.kafka.streams.state.KeyValueStore;

/**
 * Java's turns in java-takeover.test.js. Each line of input asks for one run, as "id inputPrefix
 * guarantee stateDir records", and is answered with the id and how many records the run saw.
 *
 * <p>Argument: brokers.
 */
public final class Takeover {
  private static final Serde<String> TEXT = Serdes.String();
  private static final Serde<Long> LONG = Serdes.Long();
  private static final Duration MINUTE = Duration.ofMinutes(1);

  public static void main(String[] args) throws Exception {
    BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
    for (String line; (line = input.readLine()) != null; ) {
      String[] words = line.split("\t");
      new Thread(() -> answer(args[0], words)).start();
    }
  }

  private static void answer(String brokers, String[] words) {
    try {
      System.out.println(words[0] + " " + run(brokers, words));
    } catch (Exception failure) {
      failure.printStackTrace();
      System.exit(1);
    }
  }

  private static long run(String brokers, String[] words) throws Exception {
    Properties settings = new Properties();
    settings.putAll(
        Map.of(
            "application.id", words[0],
            "bootstrap.servers", brokers,
            "processing.guarantee", words[2],
            "state.dir", words[3],
            "commit.interval.ms", 200,
            "__emit.interval.ms.kstreams.outer.join.spurious.results.fix__", 0));
    AtomicLong seen = new AtomicLong();
    KafkaStreams streams = new KafkaStreams(topology(words[0], words[1], seen), settings);
    streams.start();
    while (seen.get() < Long.parseLong(words[4])) {
      if (!streams.state().isRunningOrRebalancing()) {
        throw new IllegalStateException("Kafka Streams is in the state " + streams.state());
      }
      Thread.sleep(20);
    }
    streams.close(
        CloseOptions.groupMembershipOperation(CloseOptions.GroupMembershipOperation.LEAVE_GROUP));
    return seen.get();
  }

  private static Topology topology(String id, String inputs, AtomicLong seen) {
    StreamsBuilder builder = new StreamsBuilder();
    KStream<String, Long> orders =
        builder
            .stream(inputs + "-orders", Consumed.with(TEXT, LONG))
            .peek((key, value) -> seen.incrementAndGet());
    KStream<String, Long> payments =
        builder
            .stream(inputs + "-payments", Consumed.with(TEXT, LONG))
            .peek((key, value) -> seen.incrementAndGet());
    orders
        .selectKey((key, amount) -> "size-" + amount % 7)
        .repartition(Repartitioned.with(TEXT, LONG))
        .peek((key, value) -> seen.incrementAndGet())
        .groupByKey(Grouped.with(TEXT, LONG))
        .count()
        .toStream()
        .to(id + "-counts", Produced.with(TEXT, LONG));
    orders
        .groupByKey()
        .windowedBy(TimeWindows.ofSizeAndGrace(MINUTE.multipliedBy(2), MINUTE).advanceBy(MINUTE))
        .aggregate(() -> 0L, (key, amount, sum) -> sum + amount, Materialized.with(TEXT, LONG))
        .toStream()
        .to(
            id + "-windows",
            Produced.with(WindowedSerdes.timeWindowedSerdeFrom(String.class, 120_000), LONG));
    orders
        .groupByKey()
        .windowedBy(SessionWindows.ofInactivityGapAndGrace(Duration.ofSeconds(30), MINUTE))
        .aggregate(
            () -> 0L,
            (key, amount, sum) -> sum + amount,
            (key, left, right) -> left + right,
            Materialized.with(TEXT, LONG))
        .toStream()
        .to(
            id + "-sessions",
            Produced.with(WindowedSerdes.sessionWindowedSerdeFrom(String.class), LONG));
    orders
        .leftJoin(
            payments,
            (order, payment) -> order + "+" + payment,
            JoinWindows.ofTimeDifferenceAndGrace(Duration.ofSeconds(20), MINUTE),
            StreamJoined.with(TEXT, LONG, LONG))
        .to(id + "-joined", Produced.with(TEXT, TEXT));
    builder
        .table(
            inputs + "-stock",
            Consumed.with(TEXT, LONG),
            Materialized.<String, Long, KeyValueStore<Bytes, byte[]>>as("stock")
                .withCachingDisabled())
        .groupBy((key, amount) -> KeyValue.pair("all", amount), Grouped.with("all", TEXT, LONG))
        .aggregate(
            () -> 0L,
            (key, amount, sum) -> {
              seen.incrementAndGet();
              return sum + amount;
            },
            (key, amount, sum) -> sum - amount,
            Materialized.<String, Long, KeyValueStore<Bytes, byte[]>>as("sums")
                .withValueSerde(LONG))
        .toStream()
        .to(id + "-sums", Produced.with(TEXT, LONG));
    return builder.build();
  }
}
