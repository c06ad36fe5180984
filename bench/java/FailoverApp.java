import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.Properties;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicLongArray;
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
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.QueryableStoreTypes;
import org.rocksdb.RocksDB;
import org.rocksdb.WriteBufferManager;

/**
 * Java's side of the failover benchmark. It serves the requests of failover/protocol.ts. Argument:
 * whether stores are transactional.
 */
public final class FailoverApp {
  private static final List<String> clockKeys = new ArrayList<>();
  private static AtomicLongArray processedAtMs;

  public static void main(String[] args) throws Exception {
    RocksDB.loadLibrary();
    BufferedReader requests = new BufferedReader(new InputStreamReader(System.in));
    KafkaStreams streams = null;
    for (String line; (line = requests.readLine()) != null; ) {
      if (streams == null) streams = start(new ObjectMapper().readTree(line), args[0]);
      List<Integer> clocks = new ArrayList<>();
      for (String key : clockKeys) clocks.add(clock(streams, key));
      System.out.printf("{\"processedAtMs\":%s,\"clocks\":%s}%n", processedAtMs, clocks);
    }
    Runtime.getRuntime().halt(0);
  }

  private static KafkaStreams start(JsonNode job, String transactionalStores) {
    job.get("clockKeys").forEach(key -> clockKeys.add(key.asText()));
    processedAtMs = new AtomicLongArray(clockKeys.size());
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
    settings.put("consumer.heartbeat.interval.ms", 200);
    // Java moves a warm task only at a probing rebalance, and allows no shorter interval than this.
    settings.put("probing.rebalance.interval.ms", 60_000);
    // All copies warm up at once, as in Streambed, so that one probing rebalance is enough.
    settings.put("max.warmup.replicas", 2 * clockKeys.size());
    KafkaStreams streams = new KafkaStreams(topology(job), settings);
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
    int partition = clockKeys.indexOf(key);
    if (partition >= 0) processedAtMs.set(partition, System.currentTimeMillis());
    return next;
  }

  private static int countOf(byte[] row) {
    return row == null || row.length == 0 ? 0 : ByteBuffer.wrap(row).getInt();
  }

  private static int clock(KafkaStreams streams, String key) {
    var rows = QueryableStoreTypes.<String, byte[]>keyValueStore();
    try {
      return countOf(
          streams
              .store(StoreQueryParameters.fromNameAndType("rows", rows).enableStaleStores())
              .get(key));
    } catch (StreamsException unreadable) {
      return 0;
    }
  }
}
