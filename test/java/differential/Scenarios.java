import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.Set;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.function.BiConsumer;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.header.internals.RecordHeaders;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.StreamsConfig.InternalConfig;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.TopologyTestDriver;
import org.apache.kafka.streams.processor.internals.ProcessorNode;
import org.apache.kafka.streams.processor.internals.ProcessorTopology;
import org.apache.kafka.streams.state.BuiltInDslStoreSuppliers;
import org.apache.kafka.streams.test.TestRecord;

/**
 * Reads pairs of lines from standard input: a file's path, and a scenario from scenarios.js. Runs
 * it through Java's test driver and writes what it did to the file. The argument is a directory for
 * state.
 */
public final class Scenarios {
  private static final ObjectMapper JSON = new ObjectMapper();
  private static final HexFormat HEX = HexFormat.of();

  public static void main(String[] args) throws Exception {
    Properties settings = new Properties();
    settings.put(StreamsConfig.APPLICATION_ID_CONFIG, "app");
    // differences.js lists the settings that are not Java's defaults.
    settings.put(
        StreamsConfig.TOPOLOGY_OPTIMIZATION_CONFIG, StreamsConfig.REUSE_KTABLE_SOURCE_TOPICS);
    settings.put(StreamsConfig.DEFAULT_KEY_SERDE_CLASS_CONFIG, Serdes.StringSerde.class);
    settings.put(StreamsConfig.DEFAULT_VALUE_SERDE_CLASS_CONFIG, Serdes.StringSerde.class);
    settings.put(StreamsConfig.DSL_STORE_SUPPLIERS_CLASS_CONFIG,
        BuiltInDslStoreSuppliers.InMemoryDslStoreSuppliers.class);
    settings.put(InternalConfig.EMIT_INTERVAL_MS_KSTREAMS_OUTER_JOIN_SPURIOUS_RESULTS_FIX, 0L);
    settings.put(InternalConfig.EMIT_INTERVAL_MS_KSTREAMS_WINDOWED_AGGREGATION, 0L);
    BufferedReader input =
        new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String file; (file = input.readLine()) != null;) {
      // A driver that fails leaves its files and their locks behind.
      settings.put(
          StreamsConfig.STATE_DIR_CONFIG, Files.createTempDirectory(Path.of(args[0]), "").toString());
      Map<String, Object> result;
      try {
        result = run(JSON.readTree(input.readLine()), settings);
      } catch (RuntimeException error) {
        StringWriter trace = new StringWriter();
        error.printStackTrace(new PrintWriter(trace));
        result = Map.of("error", trace.toString());
      }
      Files.write(Path.of(file), JSON.writeValueAsBytes(result));
    }
  }

  private static Map<String, Object> run(JsonNode scenario, Properties settings)
      throws ReflectiveOperationException {
    StreamsBuilder builder = new StreamsBuilder();
    List<Object> results = new ArrayList<>();
    Map<String, List<String>> calls = new TreeMap<>();
    for (JsonNode step : scenario.get("steps")) new Step(step, builder, results, calls).build();
    Topology topology = builder.build(settings);
    Map<String, List<Object>> topics = new TreeMap<>();
    Set<String> exemptions = new TreeSet<>();
    try (TopologyTestDriver driver = new TopologyTestDriver(topology, settings, Instant.EPOCH)) {
      correct(driver, exemptions);
      BiConsumer<String, TestRecord<byte[], byte[]>> note = (topic, record) ->
          topics.computeIfAbsent(topic, name -> new ArrayList<>()).add(shown(record));
      int commitEvery = scenario.path("commitEvery").intValue();
      if (commitEvery > 0) runBatched(new HandDriver(driver, note), scenario, commitEvery);
      else runEach(driver, scenario, note);
    }
    return Map.of("description", topology.describe().toString(), "topics", topics, "calls", calls,
        "exemptions", exemptions);
  }

  /** A correction adds its id in differences.js to `exemptions` when it changes what Java does. */
  private static void correct(TopologyTestDriver driver, Set<String> exemptions) {
    ProcessorTopology topology = Internals.get(driver, "processorTopology");
    for (ProcessorNode<?, ?, ?, ?> node : topology.processors()) {
      Object processor = Internals.get(ProcessorNode.class, node, "processor");
      if (processor == null) continue;
      SuppressedOldRows.correct(processor, () -> exemptions.add("suppressedOldRows"));
      UnmatchedWithinGrace.correct(processor, () -> exemptions.add("unmatchedWithinGrace"));
    }
  }

  private static void runEach(TopologyTestDriver driver, JsonNode scenario,
      BiConsumer<String, TestRecord<byte[], byte[]>> note) {
    for (JsonNode record : scenario.get("records")) {
      driver
          .createInputTopic(
              record.get("topic").textValue(), new ByteArraySerializer(), new ByteArraySerializer())
          .pipeInput(parse(record));
      long advanceMs = record.path("advanceMs").longValue();
      if (advanceMs > 0) driver.advanceWallClockTime(Duration.ofMillis(advanceMs));
    }
    ByteArrayDeserializer bytes = new ByteArrayDeserializer();
    for (String topic : driver.producedTopicNames()) {
      driver.createOutputTopic(topic, bytes, bytes)
          .readRecordsToList()
          .forEach(record -> note.accept(topic, record));
    }
  }

  private static void runBatched(HandDriver driver, JsonNode scenario, int commitEvery) {
    int count = 0;
    for (JsonNode record : scenario.get("records")) {
      driver.pipe(record.get("topic").textValue(), parse(record));
      long advanceMs = record.path("advanceMs").longValue();
      if (advanceMs > 0) driver.advanceWallClock(advanceMs);
      if (++count % commitEvery == 0) driver.commit();
    }
    driver.commit();
  }

  private static TestRecord<byte[], byte[]> parse(JsonNode record) {
    RecordHeaders headers = new RecordHeaders();
    for (JsonNode header : record.get("headers")) {
      String value = header.get(1).textValue();
      headers.add(header.get(0).textValue(), value == null ? null : HEX.parseHex(value));
    }
    return new TestRecord<>(utf8(record.get("key")), utf8(record.get("value")), headers,
        record.get("timestamp").longValue());
  }

  private static byte[] utf8(JsonNode text) {
    return text.isNull() ? null : text.textValue().getBytes(StandardCharsets.UTF_8);
  }

  private static List<Object> shown(TestRecord<byte[], byte[]> record) {
    List<Object> headers = new ArrayList<>();
    for (Header header : record.headers())
      headers.add(Arrays.asList(header.key(), hex(header.value())));
    return Arrays.asList(hex(record.key()), hex(record.value()), record.timestamp(), headers);
  }

  private static String hex(byte[] bytes) {
    return bytes == null ? null : HEX.formatHex(bytes);
  }
}
