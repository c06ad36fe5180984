import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.atomic.AtomicBoolean;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.state.RocksDBConfigSetter;
import org.rocksdb.BlockBasedTableConfig;
import org.rocksdb.Cache;
import org.rocksdb.LRUCache;
import org.rocksdb.Options;
import org.rocksdb.RocksDB;
import org.rocksdb.WriteBufferManager;

/** Java's side of a race. It serves the requests of job.ts. Argument: the number of threads. */
public final class JavaApp {
  /** As Streambed splits its budget. RocksDB has the rest. */
  static final double RECORD_CACHE_SHARE = 0.4;

  /** Keeps the blocks and memtables of all stores within one cache. */
  public static final class BoundedMemory implements RocksDBConfigSetter {
    static Cache cache;
    static WriteBufferManager memtables;

    @Override
    public void setConfig(String store, Options options, Map<String, Object> config) {
      BlockBasedTableConfig table = (BlockBasedTableConfig) options.tableFormatConfig();
      table.setBlockCache(cache);
      table.setCacheIndexAndFilterBlocks(true);
      table.setCacheIndexAndFilterBlocksWithHighPriority(true);
      table.setPinL0FilterAndIndexBlocksInCache(true);
      options.setTableFormatConfig(table);
      options.setWriteBufferManager(memtables);
    }

    @Override
    public void close(String store, Options options) {}
  }

  public static void main(String[] args) throws Exception {
    RocksDB.loadLibrary();
    BufferedReader requests = new BufferedReader(new InputStreamReader(System.in));
    for (String line; (line = requests.readLine()) != null; ) {
      JsonNode job = new ObjectMapper().readTree(line);
      long budget = job.get("memoryBudgetBytes").asLong();
      long recordCache = (long) (budget * RECORD_CACHE_SHARE);
      long rocksdb = budget - recordCache;
      try (var cache = new LRUCache(rocksdb, -1, false, 0.1);
          var memtables = new WriteBufferManager(rocksdb / 2, cache);
          var streams = new KafkaStreams(topology(job), settings(job, args[0], recordCache))) {
        BoundedMemory.cache = cache;
        BoundedMemory.memtables = memtables;
        streams.setStateListener(
            (state, previous) -> {
              if (state == KafkaStreams.State.ERROR) Runtime.getRuntime().halt(1);
            });
        streams.start();
        requests.readLine();
      }
      System.out.println("closed");
    }
  }

  private static Topology topology(JsonNode job) {
    AtomicBoolean started = new AtomicBoolean();
    Runnable onRecord =
        () -> {
          if (!started.get() && !started.getAndSet(true)) System.out.println("started");
        };
    StreamsBuilder builder = new StreamsBuilder();
    switch (job.get("topology").asText()) {
      case "keyed-count" ->
          builder.stream(job.get("input").asText(), Consumed.with(Serdes.String(), Serdes.String()))
              .peek((key, value) -> onRecord.run())
              .groupByKey()
              .count(Materialized.as("counts"))
              .toStream()
              .to(job.get("output").asText());
      default -> throw new IllegalArgumentException(job.toString());
    }
    return builder.build();
  }

  static Properties settings(JsonNode job, String threads, long recordCacheBytes) {
    Properties settings = new Properties();
    settings.put("application.id", job.get("applicationId").asText());
    settings.put("bootstrap.servers", job.get("brokers").asText());
    settings.put("state.dir", job.get("stateDir").asText());
    settings.put("commit.interval.ms", job.get("commitIntervalMs").asLong());
    settings.put("num.stream.threads", threads);
    settings.put("statestore.cache.max.bytes", recordCacheBytes);
    settings.put("rocksdb.config.setter", BoundedMemory.class);
    settings.put("producer.compression.type", job.get("compression").asText());
    settings.put("producer.batch.size", 256 << 10);
    settings.put("producer.linger.ms", 100);
    settings.put("consumer.max.poll.records", 10_000);
    settings.put("consumer.max.partition.fetch.bytes", 4 << 20);
    settings.put("consumer.receive.buffer.bytes", 1 << 20);
    // Below a poll's size, this would pause partitions at every poll.
    settings.put("buffered.records.per.partition", 20_000);
    return settings;
  }
}
