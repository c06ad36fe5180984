import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.management.CompilationMXBean;
import java.lang.management.ManagementFactory;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.LongAdder;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.streams.CloseOptions;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StoreQueryParameters;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.processor.StateRestoreListener;
import org.apache.kafka.streams.state.QueryableStoreTypes;
import org.apache.kafka.streams.state.RocksDBConfigSetter;
import org.rocksdb.BlockBasedTableConfig;
import org.rocksdb.Cache;
import org.rocksdb.LRUCache;
import org.rocksdb.Options;
import org.rocksdb.RocksDB;
import org.rocksdb.WriteBufferManager;

/** Java's side of a race. It serves the requests of race/protocol.ts. */
public final class JavaApp {
  /** As Streambed splits its budget. RocksDB has the rest. */
  static final double RECORD_CACHE_SHARE = 0.4;

  private static final ObjectMapper JSON = new ObjectMapper();
  private static final CompilationMXBean JIT = ManagementFactory.getCompilationMXBean();

  /** Keeps the blocks and memtables of all stores within one cache. */
  public static final class BoundedMemory implements RocksDBConfigSetter {
    static Cache cache;
    static WriteBufferManager memtables;

    /** With Streambed's few shards. RocksDB's own number leaves none room for a large filter. */
    static Cache newCache(long bytes) {
      return new LRUCache(bytes, bytes >= 64 << 20 ? 3 : 0, false, 0.1);
    }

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

  private final AtomicBoolean started = new AtomicBoolean();
  /** Not an AtomicLong, so that two stream threads do not contend for it. */
  private final LongAdder tally = new LongAdder();

  private final CountDownLatch running = new CountDownLatch(1);
  private volatile double jitSecondsAtStart;

  public static void main(String[] args) throws Exception {
    RocksDB.loadLibrary();
    BufferedReader requests = new BufferedReader(new InputStreamReader(System.in));
    for (String line; (line = requests.readLine()) != null; ) {
      System.out.println(JSON.writeValueAsString(new JavaApp().run(JSON.readTree(line), requests)));
    }
  }

  private Map<String, Object> run(JsonNode job, BufferedReader requests) throws Exception {
    long budget = job.get("memoryBudgetBytes").asLong();
    long recordCache = (long) (budget * RECORD_CACHE_SHARE);
    long rocksdb = budget - recordCache;
    Properties settings = settings(job, job.get("threads").asText(), recordCache);
    if (job.get("guarantee").asText().equals("exactly-once")) {
      settings.put("processing.guarantee", "exactly_once_v2");
    }
    // As Streambed does, a table writes no changelog beside its topic.
    settings.put("topology.optimization", "reuse.ktable.source.topics");
    // An idle thread would otherwise be up to 100 ms late for a commit, or for closing.
    settings.put("poll.ms", 10);
    Topology topology = Topologies.define(job, this::start, this::count).build(settings);
    try (var cache = BoundedMemory.newCache(rocksdb);
        var memtables = new WriteBufferManager(rocksdb / 2, cache);
        var streams = new KafkaStreams(topology, settings)) {
      BoundedMemory.cache = cache;
      BoundedMemory.memtables = memtables;
      watch(streams);
      streams.start();
      running.await();
      String mode = job.get("mode").asText();
      if (mode.equals("live")) start();
      if (mode.equals("process")) awaitTally(job.get("tally").asLong());
      System.out.println("finished");
      double jitSeconds = jitSeconds() - jitSecondsAtStart;
      requests.readLine();
      if (!mode.equals("restore")) return Map.of("jitSeconds", jitSeconds);
      String digest = digestCounts(streams);
      // The next restore has the same application id.
      streams.close(
          CloseOptions.groupMembershipOperation(CloseOptions.GroupMembershipOperation.LEAVE_GROUP));
      return Map.of("jitSeconds", jitSeconds, "digest", digest);
    }
  }

  private void watch(KafkaStreams streams) {
    streams.setStateListener(
        (state, previous) -> {
          if (state == KafkaStreams.State.RUNNING) running.countDown();
          if (state == KafkaStreams.State.PENDING_ERROR) Runtime.getRuntime().halt(1);
        });
    streams.setGlobalStateRestoreListener(
        new StateRestoreListener() {
          @Override
          public void onRestoreStart(TopicPartition partition, String store, long from, long to) {
            if (to > from) start();
          }

          @Override
          public void onBatchRestored(TopicPartition partition, String store, long to, long size) {}

          @Override
          public void onRestoreEnd(TopicPartition partition, String store, long size) {}
        });
  }

  private void start() {
    if (started.get() || started.getAndSet(true)) return;
    System.out.println("started " + ProcessHandle.current().pid());
    jitSecondsAtStart = jitSeconds();
  }

  private static double jitSeconds() {
    return JIT.getTotalCompilationTime() / 1000.0;
  }

  private void count() {
    start();
    tally.increment();
  }

  private void awaitTally(long records) throws InterruptedException {
    while (tally.sum() < records) Thread.sleep(5);
  }

  private static String digestCounts(KafkaStreams streams) {
    var type = QueryableStoreTypes.<String, Long>keyValueStore();
    Digest.Counts digest = new Digest.Counts();
    try (var rows = streams.store(StoreQueryParameters.fromNameAndType("counts", type)).all()) {
      rows.forEachRemaining(row -> digest.add(row.key, row.value));
    }
    return digest.toString();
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
