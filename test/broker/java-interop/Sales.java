import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.apache.kafka.clients.admin.ConfigEntry;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.Repartitioned;
import org.apache.kafka.streams.state.KeyValueStore;
import support.Cluster;

/**
 * Runs the test's topology on the same input, and prints the topics that each app has left.
 *
 * <p>Arguments: brokers, the input topic, Streambed's application id, our own, a state directory.
 */
public final class Sales {
  private static final Serde<String> TEXT = Serdes.String();

  public static void main(String[] args) throws Exception {
    String id = args[3];
    StreamsBuilder builder = new StreamsBuilder();
    KStream<String, Double> sales = builder.stream(args[1], Consumed.with(TEXT, Serdes.Double()));
    sales
        .groupBy((item, price) -> item.split("/")[0], Grouped.with(TEXT, Serdes.Double()))
        .count()
        .toStream()
        .to(id + "-counts", Produced.with(TEXT, Serdes.Long()));
    sales.groupByKey().reduce(Double::sum, Materialized.as("totals")).toStream().to(id + "-totals");
    sales
        .selectKey((item, price) -> item + "!")
        .repartition(
            Repartitioned.with(TEXT, Serdes.Double()).withName("wide").withNumberOfPartitions(5))
        .toTable(
            Materialized.<String, Double, KeyValueStore<Bytes, byte[]>>as("prices")
                .withKeySerde(TEXT)
                .withValueSerde(Serdes.Double()));

    try (Cluster cluster = new Cluster(args[0])) {
      cluster.createTopic(id + "-counts", 2);
      cluster.createTopic(id + "-totals", 2);
      Peer.runToEnd(cluster, builder, id, args[1], args[4]);
      Peer.print(Map.of("streambed", topicsOf(cluster, args[2]), "java", topicsOf(cluster, id)));
    }
  }

  private static Map<String, Object> topicsOf(Cluster cluster, String id) throws Exception {
    Map<String, Object> topics = new TreeMap<>();
    for (String topic : cluster.topicsStartingWith(id + "-")) {
      if (topic.endsWith("-streambed-control")) continue;
      var description = cluster.admin.describeTopics(List.of(topic)).allTopicNames().get();
      topics.put(
          topic.substring(id.length() + 1),
          Map.of(
              "partitions", description.get(topic).partitions().size(),
              "settings", settingsOf(cluster, topic),
              // An app purges its repartition topics, so what they still hold is a matter of timing.
              "records", topic.endsWith("-repartition") ? Map.of() : lastRecordsOf(cluster, topic)));
    }
    return topics;
  }

  private static Map<String, String> settingsOf(Cluster cluster, String topic) throws Exception {
    ConfigResource resource = new ConfigResource(ConfigResource.Type.TOPIC, topic);
    Map<String, String> settings = new TreeMap<>();
    for (ConfigEntry entry :
        cluster.admin.describeConfigs(List.of(resource)).all().get().get(resource).entries()) {
      if (entry.source() == ConfigEntry.ConfigSource.DYNAMIC_TOPIC_CONFIG) {
        settings.put(entry.name(), entry.value());
      }
    }
    return settings;
  }

  private static Map<String, Object> lastRecordsOf(Cluster cluster, String topic) {
    Serde<?> serde = topic.matches(".*(-counts|-AGGREGATE-.*)") ? Serdes.Long() : Serdes.Double();
    Map<String, Object> records = new TreeMap<>();
    cluster.read(
        topic,
        TEXT,
        serde,
        record ->
            records.put(
                record.key(),
                Map.of(
                    "value", record.value() == null ? "tombstone" : record.value(),
                    "partition", record.partition(),
                    "timestamp", record.timestamp())));
    return records;
  }
}
