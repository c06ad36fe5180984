import com.fasterxml.jackson.databind.JsonNode;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.*;
import org.apache.kafka.streams.kstream.internals.NamedInternal;
import org.apache.kafka.streams.state.KeyValueStore;

/** Builds the steps of a scenario with Java's DSL: one case for each entry of operators.js. */
@SuppressWarnings("unchecked")
final class Operators {
  private static final Serde<String> TEXT = Serdes.String();

  /** What each peek and foreach saw, by the step's salt. */
  final Map<String, List<String>> calls = new TreeMap<>();

  private final StreamsBuilder builder;
  private final List<Object> results = new ArrayList<>();

  Operators(StreamsBuilder builder) {
    this.builder = builder;
  }

  void add(JsonNode step) {
    Callbacks f = new Callbacks(step.get("salt").intValue());
    Object result = switch (step.get("on").textValue()) {
          case "builder" -> onBuilder(step, f);
          case "stream" -> onStream(input(step, "from"), step, f);
          case "table" -> onTable(input(step, "from"), step, f);
          case "groupedStream" -> onGroupedStream(input(step, "from"), step, f);
          case "groupedTable" -> onGroupedTable(input(step, "from"), step, f);
          default -> throw unknown(step);
        };
    if (result instanceof List<?> several) results.addAll(several);
    else results.add(result);
  }

  private Object onBuilder(JsonNode step, Callbacks f) {
    List<String> topics = new ArrayList<>();
    step.get("topics").forEach(topic -> topics.add(topic.textValue()));
    Consumed<String, Object> consumed = Consumed.with(TEXT, serde(step)).withName(name(step));
    if (step.path("extracts").asBoolean()) {
      consumed = consumed.withTimestampExtractor((record, time) -> f.timestamp(record.key(), record.value(), record.timestamp()));
    }
    return switch (step.get("op").textValue()) {
      case "stream" -> builder.stream(topics, consumed);
      case "table" -> builder.table(topics.get(0), consumed, store(step));
      default -> throw unknown(step);
    };
  }

  private Object onStream(KStream<String, Object> stream, JsonNode step, Callbacks f) {
    Named named = named(step);
    return switch (step.get("op").textValue()) {
      case "filter" -> stream.filter(f::test, named);
      case "filterNot" -> stream.filterNot(f::test, named);
      case "map" -> stream.map((k, v) -> KeyValue.pair(f.key(k, v), f.value(k, v)), named);
      case "mapValues" -> stream.mapValues((k, v) -> f.value(k, v), named);
      case "flatMap" -> stream.flatMap((k, v) -> f.values(k, v).stream().map(item -> KeyValue.pair(f.key(k, item), item)).toList(), named);
      case "flatMapValues" -> stream.flatMapValues((k, v) -> f.values(k, v), named);
      case "selectKey" -> stream.selectKey(f::key, named);
      case "peek" -> stream.peek(recorder(f), named);
      case "foreach" -> {
        stream.foreach(recorder(f), named);
        yield List.of();
      }
      case "split" -> split(stream.split(named), step, f);
      case "merge" -> stream.merge(input(step, "other"), named);
      case "repartition" -> stream.repartition(Repartitioned.with(TEXT, serde(step)).withName(name(step)));
      case "groupBy" -> stream.groupBy(f::key, grouped(step));
      case "groupByKey" -> stream.groupByKey(grouped(step));
      case "toTable" -> stream.toTable(named, store(step));
      case "to" -> {
        stream.to(step.get("topic").textValue(), Produced.with(TEXT, serde(step)).withName(name(step)));
        yield List.of();
      }
      default -> throw unknown(step);
    };
  }

  private Object onTable(KTable<String, Object> table, JsonNode step, Callbacks f) {
    Named named = named(step);
    boolean isStored = isMaterialized(step);
    return switch (step.get("op").textValue()) {
      case "filter" -> isStored ? table.filter(f::test, named, store(step)) :
            table.filter(f::test, named);
          case "filterNot" -> isStored ? table.filterNot(f::test, named, store(step)):
            table.filterNot(f::test, named);
      case "mapValues" -> table.mapValues((k, v) -> f.value(k, v), named, store(step));
      case "groupBy" -> table.groupBy((k, v) -> KeyValue.pair(f.key(k, f.test(k, v)), f.value(k, v)), grouped(step));
      case "toStream" -> table.toStream(named);
      default -> throw unknown(step);
    };
  }

  private Object onGroupedStream(KGroupedStream<String, Object> grouped, JsonNode step, Callbacks f) {
    Named named = named(step);
    return switch (step.get("op").textValue()) {
      case "count" -> isMaterialized(step) ? grouped.count(named, store(step)) :
        grouped.count(named);
      case "reduce" -> grouped.reduce((total, v) -> f.fold("+", total, v), named, store(step));
      case "aggregate" -> grouped.<Object>aggregate(() -> "0", (k, v, total) -> f.fold("+" + k, total, v), named, store(step));
      default -> throw unknown(step);
    };
  }

  private Object onGroupedTable(KGroupedTable<String, Object> grouped, JsonNode step, Callbacks f) {
    Named named = named(step);
    return switch (step.get("op").textValue()) {
      case "count" -> grouped.count(named, store(step));
      case "reduce" -> grouped.reduce((total, v) -> f.fold("+", total, v), (total, v) -> f.fold("-", total, v), named, store(step));
      case "aggregate" ->
          grouped.<Object>aggregate(
              () -> "0",
              (k, v, total) -> f.fold("+" + k, total, v),
              (k, v, total) -> f.fold("-" + k, total, v),
              named,
              store(step));
      default -> throw unknown(step);
    };
  }

  private static List<Object> split(BranchedKStream<String, Object> split, JsonNode step, Callbacks f) {
    List<Object> branches = new ArrayList<>();
    for (JsonNode branch : step.get("branches")) {
          String label = branch.textValue();
          split.branch(
              (k, v) -> !f.test(label + k, v), Branched.withConsumer(branches::add, label));
        }
        if (step.has("defaultBranch")) {
          split.defaultBranch(
              Branched.withConsumer(branches::add, step.get("defaultBranch").textValue()));
        }
        return branches;
    }

    private ForeachAction<String, Object> recorder(Callbacks f) {
      return (key, value)
                 -> calls.computeIfAbsent("" + f.salt(), salt -> new ArrayList<>())
                        .add(key + "=" + value);
    }

    private <T> T input(JsonNode step, String field) {
      return (T) results.get(step.get(field).intValue());
    }

    private static String name(JsonNode step) {
      return step.path("name").textValue();
    }

    private static Named named(JsonNode step) {
      return step.has("name") ? Named.as(name(step)) : NamedInternal.empty();
    }

    private static <V> Serde<V> serde(JsonNode step) {
      return (Serde<V>) (step.get("type").textValue().equals("long") ? Serdes.Long() : TEXT);
    }

    private static Grouped<String, Object> grouped(JsonNode step) {
      return Grouped.with(name(step), TEXT, serde(step));
    }

    private static boolean isMaterialized(JsonNode step) {
      return step.has("store") || step.path("repeatsSerdes").asBoolean();
    }

    private static <V> Materialized<String, V, KeyValueStore<Bytes, byte[]>> store(JsonNode step) {
      JsonNode options = step.path("store");
      Materialized<String, V, KeyValueStore<Bytes, byte[]>> store = options.has("name")
          ? Materialized.as(options.get("name").textValue())
          : Materialized.with(null, null);
      if (!options.path("caching").asBoolean(true))
        store.withCachingDisabled();
      if (!options.path("logging").asBoolean(true))
        store.withLoggingDisabled();
      return store.withKeySerde(TEXT).withValueSerde(serde(step));
    }

    private static RuntimeException unknown(JsonNode step) {
      return new IllegalArgumentException("No such operator: " + step);
    }
  }
