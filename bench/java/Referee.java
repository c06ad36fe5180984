import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.BiConsumer;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.admin.OffsetSpec;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.serialization.StringSerializer;
import support.Cluster;

/** Feeds and checks both sides of a race, for race/referee.ts. Argument: the brokers. */
public final class Referee {
  static final int PARTITIONS = 4;

  private static final ObjectMapper JSON = new ObjectMapper();

  final Cluster cluster;

  private Referee(Cluster cluster) {
    this.cluster = cluster;
  }

  public static void main(String[] args) throws Exception {
    BufferedReader requests = new BufferedReader(new InputStreamReader(System.in));
    try (Cluster cluster = new Cluster(args[0])) {
      for (String line; (line = requests.readLine()) != null; ) {
        System.out.println(
            JSON.writeValueAsString(new Referee(cluster).answer(JSON.readTree(line))));
      }
    }
  }

  private Object answer(JsonNode request) throws Exception {
    List<String> topics = texts(request.get("topics"));
    return switch (request.get("action").asText()) {
      case "create" -> create(topics);
      case "delete" -> delete(topics);
      case "load" -> load(topics, request.get("input"));
      case "digest" -> digest(topics.get(0), request.get("lastValues").asBoolean());
      case "pace" -> new Latency(this, request).measure();
      default -> throw new IllegalArgumentException(request.toString());
    };
  }

  static List<String> texts(JsonNode array) {
    List<String> texts = new ArrayList<>();
    array.forEach(text -> texts.add(text.asText()));
    return texts;
  }

  static List<TopicPartition> partitions(String topic) {
    List<TopicPartition> partitions = new ArrayList<>();
    for (int each = 0; each < PARTITIONS; each++) partitions.add(new TopicPartition(topic, each));
    return partitions;
  }

  /** Retention is off, because the records' timestamps are old. */
  private boolean create(List<String> topics) throws Exception {
    List<NewTopic> wanted = new ArrayList<>();
    for (String name : topics) {
      boolean isTable = name.endsWith("-customers") || name.endsWith("-changelog");
      var config = Map.of("retention.ms", "-1", "cleanup.policy", isTable ? "compact" : "delete");
      wanted.add(new NewTopic(name, PARTITIONS, (short) 1).configs(config));
    }
    cluster.admin.createTopics(wanted).all().get();
    // A first batch that a new leader refuses can stall an idempotent producer.
    for (String topic : topics) {
      while (!cluster.topicsStartingWith(topic).contains(topic)) Thread.sleep(10);
      size(topic);
    }
    return true;
  }

  private boolean delete(List<String> prefixes) throws Exception {
    for (String prefix : prefixes) cluster.deleteTopicsStartingWith(prefix);
    return true;
  }

  /** The sum of the end offsets. */
  long size(String topic) throws Exception {
    Map<TopicPartition, OffsetSpec> latest = new HashMap<>();
    for (TopicPartition each : partitions(topic)) latest.put(each, OffsetSpec.latest());
    var ends = cluster.admin.listOffsets(latest).all().get();
    return ends.values().stream().mapToLong(end -> end.offset()).sum();
  }

  KafkaProducer<String, byte[]> producer(int lingerMs) {
    Map<String, Object> settings =
        Map.of(
            "bootstrap.servers", cluster.brokers,
            "batch.size", 256 << 10,
            "linger.ms", lingerMs,
            "compression.type", "lz4");
    return new KafkaProducer<>(settings, new StringSerializer(), new ByteArraySerializer());
  }

  /** Records without a key are dealt out evenly, by their `number`. */
  static ProducerRecord<String, byte[]> record(
      String topic, long number, String key, byte[] value, long timestamp) {
    Integer partition = key == null ? Integer.valueOf((int) (number % PARTITIONS)) : null;
    return new ProducerRecord<>(topic, partition, timestamp, key, value);
  }

  /** Keeps topics that an earlier run filled, and replaces any that it left unfinished. */
  private Map<String, Object> load(List<String> topics, JsonNode input) throws Exception {
    long[] sizes = new long[topics.size()];
    Inputs.Expected expected = null;
    if (cluster.topicsStartingWith("").containsAll(topics)) {
      expected = Inputs.generate(input, (topic, key, value, timestamp) -> sizes[topic]++);
    }
    if (expected == null || !hold(topics, sizes)) {
      delete(topics);
      create(topics);
      Arrays.fill(sizes, 0);
      try (var producer = producer(100)) {
        Inputs.Sink sink =
            (topic, key, value, timestamp) ->
                producer.send(record(topics.get(topic), sizes[topic]++, key, value, timestamp));
        expected = Inputs.generate(input, sink);
      }
      if (!hold(topics, sizes)) throw new IllegalStateException("could not fill " + topics);
    }
    String digest = expected.digest().toString();
    return Map.of("sizes", sizes, "tally", expected.tally(), "digest", digest);
  }

  private boolean hold(List<String> topics, long[] sizes) throws Exception {
    for (int each = 0; each < sizes.length; each++) {
      if (size(topics.get(each)) != sizes[each]) return false;
    }
    return true;
  }

  private String digest(String topic, boolean lastValues) {
    Digest all = new Digest();
    Digest.LastValues last = new Digest.LastValues();
    BiConsumer<byte[], byte[]> add = lastValues ? last::put : all::add;
    var bytes = Serdes.ByteArray();
    cluster.read(topic, bytes, bytes, record -> add.accept(record.key(), record.value()));
    return (lastValues ? last.digest() : all).toString();
  }
}
