package support;

import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeSet;
import java.util.function.Consumer;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.admin.OffsetSpec;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.Serde;

/** What the Java sides of the tests and benchmarks ask of a broker. */
public final class Cluster implements AutoCloseable {
  public final String brokers;
  public final Admin admin;

  public Cluster(String brokers) {
    this.brokers = brokers;
    admin = Admin.create(Map.of("bootstrap.servers", brokers));
  }

  public void createTopic(String topic, int partitions) throws Exception {
    admin.createTopics(List.of(new NewTopic(topic, partitions, (short) 1))).all().get();
  }

  public Set<String> topicsStartingWith(String prefix) throws Exception {
    Set<String> topics = new TreeSet<>(admin.listTopics().names().get());
    topics.removeIf(topic -> !topic.startsWith(prefix));
    return topics;
  }

  /** Returns once the broker no longer lists them, so that they can be created or deleted again. */
  public void deleteTopicsStartingWith(String prefix) throws Exception {
    admin.deleteTopics(topicsStartingWith(prefix)).all().get();
    while (!topicsStartingWith(prefix).isEmpty()) Thread.sleep(10);
  }

  /** Visits every committed record that the topic holds now, in each partition's order. */
  public <K, V> void read(
      String topic, Serde<K> key, Serde<V> value, Consumer<ConsumerRecord<K, V>> visit) {
    Map<String, Object> settings =
        Map.of(
            "bootstrap.servers", brokers,
            "isolation.level", "read_committed",
            "fetch.max.wait.ms", 50,
            "max.poll.records", 10_000);
    try (var consumer = new KafkaConsumer<>(settings, key.deserializer(), value.deserializer())) {
      List<TopicPartition> partitions =
          consumer.partitionsFor(topic).stream()
              .map(partition -> new TopicPartition(topic, partition.partition()))
              .toList();
      consumer.assign(partitions);
      consumer.seekToBeginning(partitions);
      Map<TopicPartition, Long> ends = consumer.endOffsets(partitions);
      while (partitions.stream().anyMatch(each -> consumer.position(each) < ends.get(each))) {
        consumer.poll(Duration.ofMillis(100)).forEach(visit);
      }
    }
  }

  /** The last value of each key. */
  public <K, V> Map<K, V> table(String topic, Serde<K> key, Serde<V> value) {
    Map<K, V> table = new HashMap<>();
    read(topic, key, value, record -> table.put(record.key(), record.value()));
    return table;
  }

  /** Whether the group has committed all that the topic, written without transactions, holds. */
  public boolean hasConsumed(String group, String topic) throws Exception {
    Map<TopicPartition, OffsetSpec> latest = new HashMap<>();
    for (var partition :
        admin.describeTopics(List.of(topic)).allTopicNames().get().get(topic).partitions()) {
      latest.put(new TopicPartition(topic, partition.partition()), OffsetSpec.latest());
    }
    var committed = admin.listConsumerGroupOffsets(group).partitionsToOffsetAndMetadata().get();
    return admin.listOffsets(latest).all().get().entrySet().stream()
        .allMatch(
            end -> {
              var position = committed.get(end.getKey());
              return (position == null ? 0 : position.offset()) >= end.getValue().offset();
            });
  }

  @Override
  public void close() {
    admin.close();
  }
}
