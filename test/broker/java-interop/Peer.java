import com.fasterxml.jackson.databind.ObjectMapper;
import java.util.Map;
import java.util.Properties;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import support.Cluster;

/** Runs Java Kafka Streams beside Streambed, and hands what it saw to the test as JSON. */
final class Peer {
  static void print(Object result) throws Exception {
    new ObjectMapper().writeValue(System.out, result);
  }

  /** Processes all of the input, then all of the repartition topics, and closes. */
  static void runToEnd(
      Cluster cluster, StreamsBuilder builder, String id, String input, String stateDir)
      throws Exception {
    Properties settings = new Properties();
    settings.putAll(
        Map.of(
            "application.id", id,
            "bootstrap.servers", cluster.brokers,
            "state.dir", stateDir,
            "commit.interval.ms", 1000,
            "statestore.cache.max.bytes", 64 << 20,
            "producer.batch.size", 256 << 10));
    try (KafkaStreams streams = new KafkaStreams(builder.build(), settings)) {
      streams.start();
      awaitConsumed(cluster, streams, id, input);
      for (String topic : cluster.topicsStartingWith(id)) {
        if (topic.endsWith("-repartition")) awaitConsumed(cluster, streams, id, topic);
      }
    }
  }

  private static void awaitConsumed(Cluster cluster, KafkaStreams streams, String id, String topic)
      throws Exception {
    while (!cluster.hasConsumed(id, topic)) {
      if (!streams.state().isRunningOrRebalancing()) {
        throw new IllegalStateException("Kafka Streams is in the state " + streams.state());
      }
      Thread.sleep(100);
    }
  }
}
