import com.fasterxml.jackson.databind.JsonNode;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.FutureTask;
import org.apache.kafka.clients.admin.ListOffsetsOptions;
import org.apache.kafka.clients.admin.OffsetSpec;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.common.IsolationLevel;
import org.apache.kafka.common.TopicPartition;
import support.Cluster;

/**
 * Tells from the broker alone when an app of any topology has finished. It has settled once it has
 * committed all its input and all of its internal topics, and its output has no open transaction.
 */
final class Finish {
  private static final long POLL_MS = 5;
  private static final long LONGEST_POLL_MS = 100;

  private final Cluster cluster;
  private final String group;
  private final List<String> inputs;
  private final List<TopicPartition> output;
  /** The inputs and the internal topics that the app reads. */
  private final List<TopicPartition> read = new ArrayList<>();

  /** `request` has the fields of a Route of race/referee.ts. */
  Finish(Cluster cluster, JsonNode request) {
    this.cluster = cluster;
    group = request.get("group").asText();
    inputs = Referee.texts(request.get("topics"));
    output = Referee.partitions(request.get("output").asText());
  }

  /**
   * Calls `onSettled` each time that the app settles anew, since closing windows can take a further
   * commit. Returns the output's digest once it is the expected one, or once the app has been
   * settled for `patienceMs`.
   */
  Referee.Output awaitResult(
      Runnable onSettled, Callable<Referee.Output> digest, String expected, long patienceMs)
      throws Exception {
    for (; ; ) {
      long written = awaitSettled();
      onSettled.run();
      var result = new FutureTask<>(digest);
      new Thread(result).start();
      long giveUpAtMs = System.currentTimeMillis() + patienceMs;
      for (boolean isKnown = false; sum(ends(watched())) == written; isKnown = result.isDone()) {
        boolean isRight = isKnown && result.get().digest().equals(expected);
        if (isRight || (isKnown && System.currentTimeMillis() > giveUpAtMs)) return result.get();
        Thread.sleep(POLL_MS);
      }
    }
  }

  /** Returns the sum of the end offsets of all that the app reads, and of its output. */
  long awaitSettled() throws Exception {
    if (read.isEmpty()) {
      for (String topic : inputs) read.addAll(Referee.partitions(topic));
      awaitInput();
      for (String topic : cluster.topicsStartingWith(group)) {
        boolean isInternal = topic.endsWith("-repartition") || topic.endsWith("-topic");
        if (isInternal) read.addAll(Referee.partitions(topic));
      }
    }
    for (; ; Thread.sleep(POLL_MS)) {
      // The offsets are read first, so the ends include all that the committed records led to.
      long committed = committed();
      var ends = ends(watched());
      long outputEnd = output.stream().mapToLong(ends::get).sum();
      if (committed < sum(ends) - outputEnd) continue;
      if (sum(ends(output, IsolationLevel.READ_COMMITTED)) == outputEnd) return sum(ends);
    }
  }

  /** Asks seldom while the end is far off, since the referee shares the app's cores. */
  private void awaitInput() throws Exception {
    long size = sum(ends(read));
    long startMs = System.currentTimeMillis();
    for (long done; (done = committed()) < size; ) {
      long elapsedMs = System.currentTimeMillis() - startMs;
      long leftMs = done == 0 ? elapsedMs : elapsedMs * (size - done) / done;
      Thread.sleep(Math.max(POLL_MS, Math.min(leftMs / 16, LONGEST_POLL_MS)));
    }
  }

  private List<TopicPartition> watched() {
    List<TopicPartition> all = new ArrayList<>(read);
    all.addAll(output);
    return all;
  }

  private long committed() throws Exception {
    Map<TopicPartition, OffsetAndMetadata> offsets =
        cluster.admin.listConsumerGroupOffsets(group).partitionsToOffsetAndMetadata().get();
    return read.stream().map(offsets::get).mapToLong(at -> at == null ? 0 : at.offset()).sum();
  }

  private Map<TopicPartition, Long> ends(List<TopicPartition> partitions) throws Exception {
    return ends(partitions, IsolationLevel.READ_UNCOMMITTED);
  }

  private Map<TopicPartition, Long> ends(List<TopicPartition> partitions, IsolationLevel isolation)
      throws Exception {
    Map<TopicPartition, OffsetSpec> latest = new HashMap<>();
    for (TopicPartition each : partitions) latest.put(each, OffsetSpec.latest());
    Map<TopicPartition, Long> ends = new HashMap<>();
    var answers = cluster.admin.listOffsets(latest, new ListOffsetsOptions(isolation)).all().get();
    answers.forEach((partition, end) -> ends.put(partition, end.offset()));
    return ends;
  }

  private static long sum(Map<TopicPartition, Long> offsets) {
    return offsets.values().stream().mapToLong(Long::longValue).sum();
  }
}
