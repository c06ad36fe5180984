import com.fasterxml.jackson.databind.JsonNode;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.admin.OffsetSpec;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.common.serialization.Serdes;
import support.Cluster;

/** Feeds and checks both sides of a race, for race/referee.ts. Argument: the brokers. */
public final class Referee {
  static final int PARTITIONS = 4;

  final Cluster cluster;

  private Referee(Cluster cluster) {
    this.cluster = cluster;
  }

  public static void main(String[] args) throws Exception {
    BufferedReader requests = new BufferedReader(new InputStreamReader(System.in));
    try (Cluster cluster = new Cluster(args[0])) {
      for (String line; (line = requests.readLine()) != null; ) {
        Object answer = new Referee(cluster).answer(Json.MAPPER.readTree(line));
        System.out.println(Json.MAPPER.writeValueAsString(answer));
      }
    }
  }

  private Object answer(JsonNode request) throws Exception {
    List<String> topics = texts(request.get("topics"));
    return switch (request.get("action").asText()) {
      case "create" -> create(topics);
      case "delete" -> delete(topics);
      case "load" -> load(topics, request.get("input"));
      case "await-settled" -> new Finish(cluster, request).awaitSettled();
      case "await-result" -> awaitResult(request);
      case "size" -> size(topics.get(0));
      case "digest" -> digest(request);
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
      boolean isTable = name.matches(".*-(customers|labels|changelog)");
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

  KafkaProducer<byte[], byte[]> producer(int lingerMs) {
    Map<String, Object> settings =
        Map.of(
            "bootstrap.servers", cluster.brokers,
            "batch.size", 256 << 10,
            "linger.ms", lingerMs,
            "compression.type", "lz4");
    return new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer());
  }

  /** Records without a key are dealt out evenly, by their `number`. */
  static ProducerRecord<byte[], byte[]> record(
      String topic, long number, byte[] key, byte[] value, long timestamp) {
    Integer partition = key == null ? Integer.valueOf((int) (number % PARTITIONS)) : null;
    return new ProducerRecord<>(topic, partition, timestamp, key, value);
  }

  /** Keeps topics that an earlier run filled, and replaces any that it left unfinished. */
  private Map<String, Object> load(List<String> topics, JsonNode input) throws Exception {
    if (input.get("shape").asText().equals("nexmark")) return loadNexmark(topics, input);
    long[] sizes = new long[topics.size()];
    Object expected = null;
    if (cluster.topicsStartingWith("").containsAll(topics)) {
      expected = Inputs.generate(input, (topic, key, value, timestamp) -> sizes[topic]++);
    }
    if (expected == null || !hold(topics, sizes)) {
      try (Filler filler = new Filler(topics)) {
        expected = Inputs.generate(input, filler);
        System.arraycopy(filler.sizes, 0, sizes, 0, sizes.length);
      }
    }
    return Map.of("sizes", sizes, "digest", expected.toString());
  }

  /** Queries share their topics, so each topic is filled when a query first needs it. */
  private Map<String, Object> loadNexmark(List<String> topics, JsonNode input) throws Exception {
    NexmarkEvents events = new NexmarkEvents(input.get("records").asInt());
    List<Long> sizes = new ArrayList<>();
    for (String topic : topics) {
      String kind = topic.substring(topic.lastIndexOf('-') + 1);
      long size = events.size(kind);
      sizes.add(size);
      if (cluster.topicsStartingWith(topic).contains(topic) && size(topic) == size) continue;
      try (Filler filler = new Filler(List.of(topic))) {
        events.send(kind, filler);
      }
    }
    Digest expected = NexmarkResults.of(input.get("query").asText(), events);
    return Map.of("sizes", sizes, "digest", expected.toString());
  }

  /** Replaces topics by ones that hold what it is sent. */
  private final class Filler implements Inputs.Sink, AutoCloseable {
    final long[] sizes;
    private final List<String> topics;
    private final KafkaProducer<byte[], byte[]> producer;

    Filler(List<String> topics) throws Exception {
      this.topics = topics;
      sizes = new long[topics.size()];
      delete(topics);
      create(topics);
      producer = producer(100);
    }

    @Override
    public void send(int topic, byte[] key, byte[] value, long timestamp) {
      producer.send(record(topics.get(topic), sizes[topic]++, key, value, timestamp));
    }

    @Override
    public void close() throws Exception {
      producer.close();
      if (!hold(topics, sizes)) throw new IllegalStateException("could not fill " + topics);
    }
  }

  private boolean hold(List<String> topics, long[] sizes) throws Exception {
    for (int each = 0; each < sizes.length; each++) {
      if (size(topics.get(each)) != sizes[each]) return false;
    }
    return true;
  }

  /** Prints "settled" each time that the app has, before the answer. */
  private Output awaitResult(JsonNode request) throws Exception {
    return new Finish(cluster, request)
        .awaitResult(
            () -> System.out.println("settled"),
            () -> digest(request),
            request.get("expected").asText(),
            request.get("patienceMs").asLong());
  }

  /** A digest of an output topic that covers at least its first `size` offsets. */
  record Output(long size, String digest) {}

  /** `request` has an `output` and the fields of a Comparison of race/workloads.ts. */
  private Output digest(JsonNode request) throws Exception {
    String topic = request.get("output").asText();
    boolean isTable = request.get("isTable").asBoolean();
    boolean isJson = request.get("isJson").asBoolean();
    long size = size(topic);
    Digest all = new Digest();
    Digest.LastValues last = new Digest.LastValues();
    var bytes = Serdes.ByteArray();
    cluster.read(
        topic,
        bytes,
        bytes,
        record -> {
          long key = Digest.hash(record.key());
          long value = isJson ? Digest.hashJson(record.value()) : Digest.hash(record.value());
          if (isTable) last.add(key, value);
          else all.add(key, value);
        });
    return new Output(size, (isTable ? last.digest() : all).toString());
  }
}
