import com.fasterxml.jackson.databind.JsonNode;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.FutureTask;
import java.util.concurrent.locks.LockSupport;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/**
 * Feeds a running app at a steady rate and reads its committed results. A record's timestamp is the
 * time at which it was due to be sent, so a stall hides nothing. Each result carries that of the
 * newest record behind it, and its latency is its age when it is read.
 */
final class Latency {
  private static final int LONGEST_MS = 600_000;
  private static final int LINGER_MS = 5;

  private final Referee referee;
  private final JsonNode request;
  private final List<String> inputs;
  private final long leadInMs;
  private final long periodMs;
  private final double recordsPerMs;
  /** For each period, the number of results that took each number of milliseconds. */
  private final int[][] histograms;

  private long sent;
  private volatile long startedAtMs;

  /** `request` has the fields of a Route and a Pace of race/referee.ts. */
  Latency(Referee referee, JsonNode request) {
    this.referee = referee;
    this.request = request;
    inputs = Referee.texts(request.get("topics"));
    leadInMs = request.get("leadInMs").asLong();
    periodMs = request.get("periodMs").asLong();
    recordsPerMs = request.get("recordsPerSecond").asDouble() / 1000;
    histograms = new int[request.get("periods").asInt()][LONGEST_MS + 1];
  }

  /** The percentiles of each period. */
  List<Map<String, Integer>> measure() throws Exception {
    FutureTask<Long> outputSize = new FutureTask<>(this::feed);
    Thread feeder = new Thread(outputSize);
    feeder.setDaemon(true);
    feeder.start();
    read(outputSize);
    List<Map<String, Integer>> periods = new ArrayList<>();
    for (int[] each : histograms) {
      periods.add(
          Map.of("latencyP50Ms", percentile(each, 0.5), "latencyP99Ms", percentile(each, 0.99)));
    }
    return periods;
  }

  /** Returns the size of the output once the app has committed all its input. */
  private long feed() throws Exception {
    try (var producer = referee.producer(LINGER_MS)) {
      for (String topic : inputs) producer.partitionsFor(topic);
      Inputs.generate(
          request.get("input"),
          (topic, key, value, timestamp) -> {
            // A table is not live: the app has read it already.
            if (topic >= inputs.size()) return;
            long dueMs = awaitTurn();
            producer.send(Referee.record(inputs.get(topic), sent++, key, value, dueMs));
          });
    }
    new Finish(referee.cluster, request).awaitSettled();
    return referee.size(request.get("output").asText());
  }

  private long awaitTurn() {
    if (sent == 0) startedAtMs = System.currentTimeMillis();
    long dueMs = startedAtMs + (long) (sent / recordsPerMs);
    while (System.currentTimeMillis() < dueMs) LockSupport.parkNanos(500_000);
    return dueMs;
  }

  private void read(FutureTask<Long> outputSize) throws Exception {
    Map<String, Object> settings =
        Map.of(
            "bootstrap.servers", referee.cluster.brokers,
            "isolation.level", "read_committed",
            "fetch.max.wait.ms", 50,
            "max.poll.records", 10_000);
    var bytes = new ByteArrayDeserializer();
    try (var consumer = new KafkaConsumer<>(settings, bytes, bytes)) {
      var partitions = Referee.partitions(request.get("output").asText());
      consumer.assign(partitions);
      consumer.seekToBeginning(partitions);
      while (!outputSize.isDone()
          || partitions.stream().mapToLong(consumer::position).sum() < outputSize.get()) {
        var results = consumer.poll(Duration.ofMillis(50));
        long nowMs = System.currentTimeMillis();
        for (var result : results) add(result.timestamp(), nowMs);
      }
    }
  }

  private void add(long dueMs, long readMs) {
    long period = Math.floorDiv(dueMs - startedAtMs - leadInMs, periodMs);
    if (period < 0 || period >= histograms.length) return;
    histograms[(int) period][(int) Math.min(readMs - dueMs, LONGEST_MS)]++;
  }

  private static int percentile(int[] histogram, double share) {
    long results = 0;
    for (int each : histogram) results += each;
    if (results == 0) throw new IllegalStateException("a period of live input gave no result");
    long left = (long) Math.ceil(results * share);
    int ms = 0;
    while ((left -= histogram[ms]) > 0) ms++;
    return ms;
  }
}
