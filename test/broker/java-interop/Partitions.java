import java.util.HexFormat;
import java.util.Map;
import java.util.TreeMap;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import support.Cluster;

/**
 * Writes keys with a default producer, then prints the partition of every key in each topic.
 *
 * <p>Arguments: brokers, the topic to write, further topics to read. Input: keys in hex, with commas.
 */
public final class Partitions {
  public static void main(String[] args) throws Exception {
    Serde<byte[]> bytes = Serdes.ByteArray();
    HexFormat hex = HexFormat.of();
    Map<String, Object> settings = Map.of("bootstrap.servers", args[0]);
    try (var producer = new KafkaProducer<>(settings, bytes.serializer(), bytes.serializer())) {
      for (String key : new String(System.in.readAllBytes()).split(",", -1)) {
        producer.send(new ProducerRecord<>(args[1], hex.parseHex(key), new byte[0]));
      }
    }
    Map<String, Object> topics = new TreeMap<>();
    try (Cluster cluster = new Cluster(args[0])) {
      for (int index = 1; index < args.length; index++) {
        Map<String, Integer> partitions = new TreeMap<>();
        cluster.read(
            args[index],
            bytes,
            bytes,
            record ->
                partitions.put(
                    record.key() == null ? "null" : hex.formatHex(record.key()), record.partition()));
        topics.put(args[index], partitions);
      }
    }
    Peer.print(topics);
  }
}
