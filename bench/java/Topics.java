import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.security.MessageDigest;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.Map;
import java.util.TreeMap;
import org.apache.kafka.clients.admin.ListOffsetsOptions;
import org.apache.kafka.clients.admin.OffsetSpec;
import org.apache.kafka.common.IsolationLevel;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.Serdes;
import support.Cluster;

/** Prepares and checks a failover's topics, one line of JSON at a time. Argument: the brokers. */
public final class Topics {
  private static final HexFormat HEX = HexFormat.of();

  public static void main(String[] args) throws Exception {
    BufferedReader requests = new BufferedReader(new InputStreamReader(System.in));
    try (Cluster cluster = new Cluster(args[0])) {
      for (String line; (line = requests.readLine()) != null; ) {
        System.out.println(answer(cluster, new ObjectMapper().readTree(line)));
      }
    }
  }

  /** "delete" and "await-transactions" take their topic as a prefix. */
  private static String answer(Cluster cluster, JsonNode request) throws Exception {
    String topic = request.get("topic").asText();
    switch (request.get("action").asText()) {
      case "create" -> cluster.createTopic(topic, request.get("partitions").asInt());
      case "delete" -> cluster.admin.deleteTopics(cluster.topicsStartingWith(topic)).all().get();
      case "digest" -> {
        return digest(cluster.table(topic, Serdes.String(), Serdes.Long()));
      }
      case "await-transactions" -> {
        awaitTransactions(cluster, topic);
        return Long.toString(System.currentTimeMillis());
      }
      default -> throw new IllegalArgumentException(request.toString());
    }
    return "done";
  }

  /** Returns once the transactions that are open in partition 0 of these topics have ended. */
  private static void awaitTransactions(Cluster cluster, String prefix) throws Exception {
    // Lets the broker append what a process that was just killed had already sent.
    Thread.sleep(200);
    Map<TopicPartition, OffsetSpec> latest = new HashMap<>();
    for (String topic : cluster.topicsStartingWith(prefix)) {
      latest.put(new TopicPartition(topic, 0), OffsetSpec.latest());
    }
    var stable = new ListOffsetsOptions(IsolationLevel.READ_COMMITTED);
    for (var end : cluster.admin.listOffsets(latest).all().get().entrySet()) {
      while (cluster.admin.listOffsets(latest, stable).partitionResult(end.getKey()).get().offset()
          < end.getValue().offset()) {
        Thread.sleep(20);
      }
    }
  }

  private static String digest(Map<String, Long> counts) throws Exception {
    byte[] sorted = new TreeMap<>(counts).toString().getBytes();
    String hash = HEX.formatHex(MessageDigest.getInstance("SHA-256").digest(sorted), 0, 8);
    long total = counts.values().stream().mapToLong(Long::longValue).sum();
    return "%d keys, total %d, hash %s".formatted(counts.size(), total, hash);
  }
}
