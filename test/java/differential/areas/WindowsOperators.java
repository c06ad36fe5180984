import com.fasterxml.jackson.databind.JsonNode;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.kstream.*;
import org.apache.kafka.streams.kstream.internals.suppress.FinalResultsSuppressionBuilder;
import org.apache.kafka.streams.kstream.internals.suppress.SuppressedInternal;
import org.apache.kafka.streams.processor.StateStore;
import org.apache.kafka.streams.state.BuiltInDslStoreSuppliers;

/** One case for each entry of windows.js. */
@SuppressWarnings("unchecked")
final class WindowsOperators implements Step.Area {
  /** The members of a cogroup, which each of its aggregations groups anew. */
  private record Cogroup(Cogroup earlier, Step step, KStream<String, Object> stream) {
    CogroupedKStream<String, Object> build(Step aggregation) {
      CogroupedKStream<String, Object> groups = earlier == null ? null : earlier.build(aggregation);
      String name = step.text("groupName");
      Grouped<String, Object> options = Grouped.with(
          name == null ? null : name + "-" + aggregation.callbacks().salt(),
          Step.TEXT,
          Step.serdeOf(step.text("memberType")));
      KGroupedStream<String, Object> grouped = step.is("changesKeys")
          ? stream.groupBy(step.callbacks()::key, options)
          : stream.groupByKey(options);
      Aggregator<String, Object, Object> add = adder(step, aggregation);
      return groups == null ? grouped.cogroup(add) : groups.cogroup(grouped, add);
    }
  }

  private record WindowedCogroup(Cogroup members, Object windows) {}

  @Override
  public Object build(Step step) {
    return switch (step.on()) {
      case "stream" -> new Cogroup(null, step, step.input());
      case "table" -> suppressForTime(step.input(), step);
      case "groupedStream" -> windowedBy(step.input(), step);
      case "windowedGroups" -> onWindowedGroups(step);
      case "windowedTable" -> onWindowedTable(step.input(), step, step.callbacks());
      case "windowedStream" -> onWindowedStream(step.input(), step);
      case "cogrouped" -> onCogroup(step.input(), step);
      case "windowedCogrouped" -> onWindowedCogroup(step.input(), step);
      default -> throw step.unknown();
    };
  }

  private static String flat(Windowed<String> key) {
    return key.key() + "@" + key.window().start() + "-" + key.window().end();
  }

  private static Object fold(Step step, Step aggregation, String sign, Object total, Object value) {
    Object next = step.callbacks().fold(sign, total, value);
    return next == null && aggregation.is("keepsRows") ? total : next;
  }

  private static Aggregator<String, Object, Object> adder(Step step, Step aggregation) {
    return (k, v, total) -> fold(step, aggregation, "+" + k, total, v);
  }

  private static Merger<String, Object> merger(Step step) {
    return (k, left, right) -> step.callbacks().fold("m" + k, left, right);
  }

  private static Object windows(Step step) {
    JsonNode windows = step.json().get("windows");
    Duration grace = millis(windows, "graceMs");
    if (windows.has("gapMs"))
      return SessionWindows.ofInactivityGapAndGrace(millis(windows, "gapMs"), grace);
    if (windows.has("differenceMs"))
      return SlidingWindows.ofTimeDifferenceAndGrace(millis(windows, "differenceMs"), grace);
    TimeWindows tumbling = TimeWindows.ofSizeAndGrace(millis(windows, "sizeMs"), grace);
    return windows.has("advanceMs") ? tumbling.advanceBy(millis(windows, "advanceMs")) : tumbling;
  }

  private static Duration millis(JsonNode object, String field) {
    return Duration.ofMillis(object.get(field).longValue());
  }

  private static Object windowedBy(KGroupedStream<String, Object> grouped, Step step) {
    EmitStrategy emit = step.json().path("traits").path("isFinal").asBoolean()
        ? EmitStrategy.onWindowClose()
        : EmitStrategy.onWindowUpdate();
    Object windows = windows(step);
    if (windows instanceof SessionWindows sessions)
      return grouped.windowedBy(sessions).emitStrategy(emit);
    if (windows instanceof SlidingWindows sliding)
      return grouped.windowedBy(sliding).emitStrategy(emit);
    return grouped.windowedBy((TimeWindows) windows).emitStrategy(emit);
  }

  private static <V, S extends StateStore> Materialized<String, V, S> store(Step step) {
    Materialized<String, V, S> store = step.store();
    JsonNode options = step.json().path("store");
    if (options.has("retentionMs")) store.withRetention(millis(options, "retentionMs"));
    if (step.json().has("javaRetentionMs")) store.withRetention(step.millis("javaRetentionMs"));
    if (step.is("usesRocksDb")) store.withStoreType(BuiltInDslStoreSuppliers.ROCKS_DB);
    return store;
  }

  private static Object onWindowedGroups(Step step) {
    Named named = step.named();
    Reducer<Object> reducer = (total, v) -> fold(step, step, "+", total, v);
    if (step.input() instanceof SessionWindowedKStream<?, ?>) {
      SessionWindowedKStream<String, Object> groups = step.input();
      return switch (step.op()) {
        case "count" -> step.isMaterialized() ? groups.count(named, store(step)) : groups.count(named);
        case "reduce" -> groups.reduce(reducer, named, store(step));
        default -> groups.<Object>aggregate(() -> "0", adder(step, step), merger(step), named, store(step));
      };
    }
    TimeWindowedKStream<String, Object> groups = step.input();
    return switch (step.op()) {
      case "count" -> step.isMaterialized() ? groups.count(named, store(step)) : groups.count(named);
      case "reduce" -> groups.reduce(reducer, named, store(step));
      default -> groups.<Object>aggregate(() -> "0", adder(step, step), named, store(step));
    };
  }

  private static <K> Object suppressForTime(KTable<K, Object> table, Step step) {
    JsonNode limits = step.json().get("limits");
    Suppressed.EagerBufferConfig buffer = Suppressed.BufferConfig
        .maxRecords(limits.path("maxRecords").asLong(Long.MAX_VALUE))
        .withMaxBytes(limits.path("maxBytes").asLong(Long.MAX_VALUE));
    buffer = step.is("logging") ? buffer.withLoggingEnabled(Map.of()) : buffer.withLoggingDisabled();
    return table.suppress(
        Suppressed.<K>untilTimeLimit(millis(limits, "timeLimitMs"), buffer).withName(step.name()));
  }

  /** See `suppressedLastMillisecond` in differences.js. */
  private static Suppressed<Windowed<?>> untilAfterLastMillisecond(
      String name, Suppressed.StrictBufferConfig buffer) {
    return new FinalResultsSuppressionBuilder<>(name, buffer) {
      @Override
      public SuppressedInternal<Windowed<?>> buildFinalResultsSuppression(Duration grace) {
        return super.buildFinalResultsSuppression(grace.plusMillis(1));
      }
    };
  }

  private static Object onWindowedTable(
      KTable<Windowed<String>, Object> table, Step step, Callbacks f) {
    Named named = step.named();
    return switch (step.op()) {
      case "suppressForTime" -> suppressForTime(table, step);
      case "suppressUntilClose" -> {
        Suppressed.StrictBufferConfig buffer = Suppressed.BufferConfig.unbounded();
        if (!step.is("logging")) buffer = buffer.withLoggingDisabled();
        yield table.suppress(step.is("includesEnd")
            ? untilAfterLastMillisecond(step.name(), buffer)
            : Suppressed.untilWindowCloses(buffer).withName(step.name()));
      }
      case "filter" -> step.isMaterialized()
          ? table.filter((k, v) -> f.test(flat(k), v), named, derivedStore(step))
          : table.filter((k, v) -> f.test(flat(k), v), named);
      case "mapValues" -> table.mapValues((k, v) -> f.value(flat(k), v), named, derivedStore(step));
      case "groupBy" -> table.groupBy(
          (k, v) -> KeyValue.pair(f.key(flat(k), f.test(k.key(), v)), f.value(flat(k), v)),
          step.grouped());
      case "outerJoin" -> table.outerJoin(
          countsOfOther(step), (a, b) -> f.fold("j", "" + a, b), named, derivedStore(step));
      case "toStream" -> table.toStream(named);
      default -> throw step.unknown();
    };
  }

  private static KTable<Windowed<String>, Long> countsOfOther(Step step) {
    KStream<String, Object> other = step.other();
    Object groups = windowedBy(other.groupByKey(Grouped.keySerde(Step.TEXT)), step);
    return groups instanceof SessionWindowedKStream<?, ?>
        ? ((SessionWindowedKStream<String, Object>) groups).count(otherStore(step))
        : ((TimeWindowedKStream<String, Object>) groups).count(otherStore(step));
  }

  private static <S extends StateStore> Materialized<String, Long, S> otherStore(Step step) {
    Materialized<String, Long, S> store = Materialized.as("other" + step.callbacks().salt());
    store.withRetention(Duration.ofMillis(10_000_000));
    return step.is("isOtherCached") ? store : store.withCachingDisabled();
  }

  private static Serde<Windowed<String>> keySerde(Step step) {
    Object windows = windows(step);
    if (windows instanceof SessionWindows) return WindowedSerdes.sessionWindowedSerdeFrom(String.class);
    return WindowedSerdes.timeWindowedSerdeFrom(String.class,
        windows instanceof SlidingWindows sliding ? sliding.timeDifferenceMs() : ((TimeWindows) windows).size());
  }

  private static <S extends StateStore> Materialized<Windowed<String>, Object, S> derivedStore(Step step) {
    Materialized<?, Object, S> store = step.store();
    return ((Materialized<Windowed<String>, Object, S>) store).withKeySerde(keySerde(step));
  }

  private static Object onWindowedStream(KStream<Windowed<String>, Object> stream, Step step) {
    switch (step.op()) {
      case "selectKey":
        return stream.selectKey((k, v) -> k.key(), step.named());
      case "repartition":
        return stream.repartition(
            Repartitioned.with(keySerde(step), step.serde()).withName(step.name()));
      case "foreach":
        stream.foreach((k, v) -> step.recordCall(flat(k), v), step.named());
        return List.of();
      default:
        stream.to(step.text("topic"),
            Produced.<Windowed<String>, Object>valueSerde(step.serde()).withName(step.name()));
        return List.of();
    }
  }

  private static Object onCogroup(Cogroup cogroup, Step step) {
    return switch (step.op()) {
      case "cogroup" -> new Cogroup(cogroup, step, step.other());
      case "windowedBy" -> new WindowedCogroup(cogroup, windows(step));
      default -> cogroup.build(step).aggregate(() -> "0", step.named(), step.store());
    };
  }

  private static Object onWindowedCogroup(WindowedCogroup cogroup, Step step) {
    CogroupedKStream<String, Object> groups = cogroup.members().build(step);
    if (cogroup.windows() instanceof SessionWindows sessions)
      return groups.windowedBy(sessions).aggregate(() -> "0", merger(step), step.named(), store(step));
    return (cogroup.windows() instanceof SlidingWindows sliding
            ? groups.windowedBy(sliding)
            : groups.windowedBy((TimeWindows) cogroup.windows()))
        .aggregate(() -> "0", step.named(), store(step));
  }
}
