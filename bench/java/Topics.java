import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.security.MessageDigest;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.stream.Collectors;
import org.apache.kafka.clients.admin.ListOffsetsOptions;
import org.apache.kafka.clients.admin.MemberDescription;
import org.apache.kafka.clients.admin.OffsetSpec;
import org.apache.kafka.common.IsolationLevel;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.Serdes;
import support.Cluster;

/** Prepares and checks a failover's topics, one line of JSON at a time. Argument: the brokers. */
public final class Topics {
  private static final HexFormat HEX = HexFormat.of();
  private static final int POLL_MS = 20;

  public static void main(String[] args) throws Exception {
    BufferedReader requests = new BufferedReader(new InputStreamReader(System.in));
    try (Cluster cluster = new Cluster(args[0])) {
      for (String line; (line = requests.readLine()) != null; ) {
        System.out.println(answer(cluster, new ObjectMapper().readTree(line)));
      }
    }
  }

  /** "delete" takes its topic as a prefix, and "await-timeout" as a prefix and a group. */
  private static String answer(Cluster cluster, JsonNode request) throws Exception {
    String topic = request.get("topic").asText();
    switch (request.get("action").asText()) {
      case "create" -> cluster.createTopic(topic, request.get("partitions").asInt());
      case "delete" -> cluster.deleteTopicsStartingWith(topic);
      case "digest" -> {
        return digest(cluster.table(topic, Serdes.String(), Serdes.Long()));
      }
      case "await-timeout" -> {
        return awaitTimeout(cluster, topic);
      }
      default -> throw new IllegalArgumentException(request.toString());
    }
    return "done";
  }

  /**
   * Waits until the coordinator has removed a member that was just killed, and until the
   * transactions that were open at the kill have ended. Answers with both times.
   */
  private static String awaitTimeout(Cluster cluster, String app) throws Exception {
    // Lets the broker append what the process had already sent.
    Thread.sleep(200);
    Map<TopicPartition, OffsetSpec> latest = new HashMap<>();
    var topics = cluster.admin.describeTopics(cluster.topicsStartingWith(app)).allTopicNames();
    for (var topic : topics.get().values()) {
      for (var partition : topic.partitions()) {
        latest.put(new TopicPartition(topic.name(), partition.partition()), OffsetSpec.latest());
      }
    }
    var ends = cluster.admin.listOffsets(latest).all().get();
    Set<String> members = members(cluster, app);
    // Each time is the last at which the event had not happened, so no recovery seems too short.
    long timeoutAtMs = 0;
    for (long now = System.currentTimeMillis(); members(cluster, app).containsAll(members); ) {
      timeoutAtMs = now;
      Thread.sleep(POLL_MS);
      now = System.currentTimeMillis();
    }
    long transactionEndedAtMs = 0;
    var committed = new ListOffsetsOptions(IsolationLevel.READ_COMMITTED);
    while (cluster.admin.listOffsets(latest, committed).all().get().entrySet().stream()
        .anyMatch(stable -> stable.getValue().offset() < ends.get(stable.getKey()).offset())) {
      transactionEndedAtMs = System.currentTimeMillis();
      Thread.sleep(POLL_MS);
    }
    return "{\"timeoutAtMs\":%s,\"transactionEndedAtMs\":%s}"
        .formatted(timeoutAtMs, transactionEndedAtMs);
  }

  private static Set<String> members(Cluster cluster, String group) throws Exception {
    var description = cluster.admin.describeConsumerGroups(List.of(group)).all().get().get(group);
    return description.members().stream()
        .map(MemberDescription::consumerId)
        .collect(Collectors.toSet());
  }

  private static String digest(Map<String, Long> counts) throws Exception {
    byte[] sorted = new TreeMap<>(counts).toString().getBytes();
    String hash = HEX.formatHex(MessageDigest.getInstance("SHA-256").digest(sorted), 0, 8);
    long total = counts.values().stream().mapToLong(Long::longValue).sum();
    return "%d keys, total %d, hash %s".formatted(counts.size(), total, hash);
  }
}
