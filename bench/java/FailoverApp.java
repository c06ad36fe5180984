import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.ByteBuffer;
import java.util.Collection;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.ThreadLocalRandom;
import org.apache.kafka.clients.consumer.Consumer;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StoreQueryParameters;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.errors.StreamsException;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.processor.internals.DefaultKafkaClientSupplier;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.QueryableStoreTypes;
import org.rocksdb.RocksDB;
import org.rocksdb.WriteBufferManager;

/**
 * Java's side of the failover benchmark. It serves the requests of failover/protocol.ts. Argument:
 * whether stores are transactional.
 */
public final class FailoverApp {
  private static volatile long assignedAtMs;
  private static volatile long processingAtMs;

  /** Streams has no listener for assignments, so its consumer's is wrapped. */
  private static final class WatchedClients extends DefaultKafkaClientSupplier {
    @Override
    public Consumer<byte[], byte[]> getConsumer(Map<String, Object> config) {
      return new KafkaConsumer<>(config, new ByteArrayDeserializer(), new ByteArrayDeserializer()) {
        @Override
        public void subscribe(Collection<String> topics, ConsumerRebalanceListener listener) {
          super.subscribe(topics, new Watcher(listener));
        }
      };
    }
  }

  private record Watcher(ConsumerRebalanceListener streams) implements ConsumerRebalanceListener {
    @Override
    public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
      if (!partitions.isEmpty()) {
        processingAtMs = 0;
        assignedAtMs = System.currentTimeMillis();
      }
      streams.onPartitionsAssigned(partitions);
    }

    @Override
    public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
      streams.onPartitionsRevoked(partitions);
    }

    @Override
    public void onPartitionsLost(Collection<TopicPartition> partitions) {
      streams.onPartitionsLost(partitions);
    }
  }

  public static void main(String[] args) throws Exception {
    RocksDB.loadLibrary();
    BufferedReader requests = new BufferedReader(new InputStreamReader(System.in));
    KafkaStreams streams = null;
    for (String line; (line = requests.readLine()) != null; ) {
      if (streams == null) streams = start(new ObjectMapper().readTree(line), args[0]);
      System.out.printf(
          "{\"assignedAtMs\":%s,\"processingAtMs\":%s,\"clock\":%s}%n",
          assignedAtMs, processingAtMs, clock(streams));
    }
    Runtime.getRuntime().halt(0);
  }

  private static KafkaStreams start(JsonNode job, String transactionalStores) {
    long budget = job.get("memoryBudgetBytes").asLong();
    long recordCache = (long) (budget * JavaApp.RECORD_CACHE_SHARE);
    var cache = JavaApp.BoundedMemory.newCache(budget - recordCache);
    JavaApp.BoundedMemory.cache = cache;
    JavaApp.BoundedMemory.memtables = new WriteBufferManager((budget - recordCache) / 2, cache);
    Properties settings = JavaApp.settings(job, "1", recordCache);
    settings.put("processing.guarantee", StreamsConfig.EXACTLY_ONCE_V2);
    settings.put(StreamsConfig.TRANSACTIONAL_STATE_STORES_CONFIG, transactionalStores);
    settings.put("num.standby.replicas", 1);
    settings.put("consumer.session.timeout.ms", job.get("sessionTimeoutMs").asInt());
    // As Streambed's. It decides how soon a standby hears of the rebalance.
    settings.put("consumer.heartbeat.interval.ms", 500);
    KafkaStreams streams = new KafkaStreams(topology(job), settings, new WatchedClients());
    streams.setStateListener(
        (state, previous) -> {
          if (state == KafkaStreams.State.PENDING_ERROR) Runtime.getRuntime().halt(1);
        });
    streams.start();
    return streams;
  }

  private static Topology topology(JsonNode job) {
    int rowBytes = job.get("rowBytes").asInt();
    StreamsBuilder builder = new StreamsBuilder();
    builder.stream(job.get("input").asText(), Consumed.with(Serdes.String(), Serdes.Integer()))
        .groupByKey()
        .aggregate(
            () -> new byte[0],
            (key, count, row) -> update(key, count, row, rowBytes),
            Materialized.<String, byte[], KeyValueStore<Bytes, byte[]>>as("rows")
                .withValueSerde(Serdes.ByteArray()))
        .toStream()
        .mapValues(row -> (long) countOf(row))
        .to(job.get("output").asText(), Produced.with(Serdes.String(), Serdes.Long()));
    return builder.build();
  }

  private static byte[] update(String key, int count, byte[] row, int rowBytes) {
    if (countOf(row) != count - 1) {
      throw new IllegalStateException(key + " is at " + countOf(row) + " for " + count);
    }
    byte[] next = new byte[rowBytes];
    ThreadLocalRandom.current().nextBytes(next);
    ByteBuffer.wrap(next).putInt(count);
    if (processingAtMs == 0) processingAtMs = System.currentTimeMillis();
    return next;
  }

  private static int countOf(byte[] row) {
    return row == null || row.length == 0 ? 0 : ByteBuffer.wrap(row).getInt();
  }

  private static int clock(KafkaStreams streams) {
    var rows = QueryableStoreTypes.<String, byte[]>keyValueStore();
    try {
      return countOf(
          streams
              .store(StoreQueryParameters.fromNameAndType("rows", rows).enableStaleStores())
              .get("clock"));
    } catch (StreamsException unreadable) {
      return 0;
    }
  }
}
