import java.time.Duration;
import java.time.Instant;
import java.util.Map;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.CloseOptions;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.query.StateQueryRequest;
import org.apache.kafka.streams.query.VersionedKeyQuery;
import org.apache.kafka.streams.state.Stores;

/**
 * Restores the versioned table of java-versions.test.js, and prints the value that it has for each
 * question, or "none".
 *
 * <p>Arguments: brokers, id, stateDir, the history retention, and then questions as "key@time".
 */
public final class Versions {
  public static void main(String[] args) throws Exception {
    StreamsBuilder builder = new StreamsBuilder();
    Duration history = Duration.ofMillis(Long.parseLong(args[3]));
    builder
        .stream(args[1] + "-in", Consumed.with(Serdes.String(), Serdes.String()))
        .toTable(
            Materialized.<String, String>as(
                    Stores.persistentVersionedKeyValueStore("versions", history))
                .withKeySerde(Serdes.String())
                .withValueSerde(Serdes.String()));
    Properties settings = new Properties();
    settings.putAll(
        Map.of(
            "bootstrap.servers", args[0],
            "application.id", args[1],
            "state.dir", args[2],
            "processing.guarantee", "exactly_once_v2"));
    try (KafkaStreams streams = new KafkaStreams(builder.build(), settings)) {
      streams.start();
      while (streams.state() != KafkaStreams.State.RUNNING) {
        if (!streams.state().isRunningOrRebalancing()) {
          throw new IllegalStateException("Kafka Streams is in the state " + streams.state());
        }
        Thread.sleep(20);
      }
      for (int index = 4; index < args.length; index++) {
        System.out.println(valueOf(streams, args[index].split("@")));
      }
      streams.close(
          CloseOptions.groupMembershipOperation(CloseOptions.GroupMembershipOperation.LEAVE_GROUP));
    }
  }

  private static String valueOf(KafkaStreams streams, String[] question) {
    VersionedKeyQuery<String, String> query =
        VersionedKeyQuery.<String, String>withKey(question[0])
            .asOf(Instant.ofEpochMilli(Long.parseLong(question[1])));
    var request = StateQueryRequest.inStore("versions").withQuery(query);
    var version = streams.query(request).getPartitionResults().get(0).getResult();
    return version == null ? "none" : version.value();
  }
}
