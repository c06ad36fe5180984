import com.fasterxml.jackson.databind.JsonNode;
import java.time.Duration;
import java.util.Objects;
import java.util.function.BiFunction;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.kstream.*;
import org.apache.kafka.streams.state.*;
import org.apache.kafka.streams.state.internals.InMemoryWindowBytesStoreSupplier;
import org.apache.kafka.streams.state.internals.InMemoryWindowStore;

/** One case for each entry of joins.js. */
final class JoinsOperators implements Step.Area {
  @Override
  public Object build(Step step) {
    Callbacks f = step.callbacks();
    return switch (step.on()) {
      case "builder" -> onBuilder(step, step.json().get("topics").get(0).textValue());
      case "stream" -> onStream(step.input(), step, f);
      case "table" -> onTable(step.input(), step.other(), step, f);
      case "groupedStream" -> step.<KGroupedStream<String, Object>>input()
          .reduce((total, v) -> Objects.requireNonNullElse(f.fold("+", total, v), v), step.named(), versioned(step));
      default -> throw step.unknown();
    };
  }

  private static Object onBuilder(Step step, String topic) {
    Consumed<String, Object> consumed = CoreOperators.consumed(step);
    return step.op().equals("globalTable")
        ? step.builder().globalTable(topic, consumed, step.store())
        : step.builder().table(topic, consumed, versioned(step));
  }

  private static Object onStream(KStream<String, Object> stream, Step step, Callbacks f) {
    ValueJoinerWithKey<String, Object, Object, Object> joiner =
        (key, left, right) -> f.fold("j" + key, "" + left, right);
    KeyValueMapper<String, Object, String> foreignKey = f::key;
    if (step.is("skipsNullKeys")) stream = stream.filter((key, value) -> key != null);
    return switch (step.op()) {
      case "joinStream" -> stream.join(otherStream(step), joiner, windows(step), stores(step));
      case "leftJoinStream" -> stream.leftJoin(otherStream(step), joiner, windows(step), stores(step));
      case "outerJoinStream" -> stream.outerJoin(otherStream(step), joiner, windows(step), stores(step));
      case "joinTable", "joinTableWithGrace" ->
          stream.join(step.<KTable<String, Object>>other(), joiner, joined(step));
      case "leftJoinTable", "leftJoinTableWithGrace" ->
          stream.leftJoin(step.<KTable<String, Object>>other(), joiner, joined(step));
      case "joinGlobalTable" ->
          stream.join(step.<GlobalKTable<String, Object>>other(), foreignKey, joiner, step.named());
      case "leftJoinGlobalTable" ->
          stream.leftJoin(step.<GlobalKTable<String, Object>>other(), foreignKey, joiner, step.named());
      case "toVersionedTable" -> stream.toTable(step.named(), versioned(step));
      default -> throw step.unknown();
    };
  }

  private static Object onTable(
      KTable<String, Object> left, KTable<String, Object> right, Step step, Callbacks f) {
    ValueJoiner<Object, Object, Object> joiner = (l, r) -> f.fold("j", "" + l, r);
    BiFunction<String, Object, String> foreignKey = f::key;
    TableJoined<String, String> names =
        step.name() == null ? TableJoined.with(null, null) : TableJoined.as(step.name());
    Named named = step.named();
    boolean hasStore = step.isMaterialized();
    KTable<String, Object> result = switch (step.op()) {
      case "joinByKey" ->
          hasStore ? left.join(right, joiner, named, step.store()) : left.join(right, joiner, named);
      case "leftJoinByKey" ->
          hasStore ? left.leftJoin(right, joiner, named, step.store()) : left.leftJoin(right, joiner, named);
      case "outerJoinByKey" ->
          hasStore ? left.outerJoin(right, joiner, named, step.store()) : left.outerJoin(right, joiner, named);
      case "joinByForeignKey" -> left.join(right, foreignKey, joiner, names, step.store());
      case "leftJoinByForeignKey" -> left.leftJoin(right, foreignKey, joiner, names, step.store());
      default -> throw step.unknown();
    };
    return hasStore || step.op().endsWith("ForeignKey") ? result : result.mapValues(v -> v, step.store());
  }

  private static KStream<String, Object> otherStream(Step step) {
    return step.other();
  }

  private static JoinWindows windows(Step step) {
    // Each call checks the size so far, so the window starts wide.
    return JoinWindows.ofTimeDifferenceAndGrace(Duration.ofDays(1), step.millis("graceMs"))
        .before(step.millis("beforeMs"))
        .after(step.millis("afterMs"));
  }

  private static StreamJoined<String, Object, Object> stores(Step step) {
    JsonNode store = step.json().path("store");
    StreamJoined<String, Object, Object> stores = StreamJoined
        .with(Step.TEXT, Step.serdeOf(step.text("leftType")), Step.serdeOf(step.text("rightType")))
        .withName(step.name())
        .withStoreName(store.path("name").textValue());
    if (!store.path("logging").asBoolean(true)) stores = stores.withLoggingDisabled();
    JsonNode sides = step.json().path("sideStores");
    if (sides.isMissingNode()) {
      return stores.withDslStoreSuppliers(
          store.path("persistent").asBoolean() ? BuiltInDslStoreSuppliers.ROCKS_DB : new LikeRocksDb());
    }
    long sizeMs = step.millis("beforeMs").plus(step.millis("afterMs")).toMillis();
    long retentionMs = sizeMs + step.millis("graceMs").toMillis();
    return stores
        .withThisStoreSupplier(LikeRocksDb.supplier(sides.get("leftStore").asText(), retentionMs, sizeMs))
        .withOtherStoreSupplier(LikeRocksDb.supplier(sides.get("rightStore").asText(), retentionMs, sizeMs));
  }

  /** In memory for speed, but as in RocksDB a null value does not move the store's time. */
  private static final class LikeRocksDb extends BuiltInDslStoreSuppliers.InMemoryDslStoreSuppliers {
    @Override
    public WindowBytesStoreSupplier windowStore(DslWindowParams params) {
      return supplier(params.name(), params.retentionPeriod().toMillis(), params.windowSize().toMillis());
    }

    static WindowBytesStoreSupplier supplier(String name, long retentionMs, long sizeMs) {
      return new InMemoryWindowBytesStoreSupplier(name, retentionMs, sizeMs, true) {
        @Override
        public WindowStore<Bytes, byte[]> get() {
          return new InMemoryWindowStore(name, retentionMs, sizeMs, true, metricsScope()) {
            @Override
            public void put(Bytes key, byte[] value, long start) {
              if (value != null) super.put(key, value, start);
            }
          };
        }
      };
    }
  }

  private static Joined<String, Object, Object> joined(Step step) {
    Duration grace = step.json().has("graceMs") ? step.millis("graceMs") : null;
    return Joined.with(Step.TEXT, Step.serdeOf(step.text("leftType")), null, step.name(), grace);
  }

  private static Materialized<String, Object, KeyValueStore<Bytes, byte[]>> versioned(Step step) {
    JsonNode store = step.json().get("store");
    Duration history = Duration.ofMillis(store.get("historyRetentionMs").longValue());
    return step.configure(Materialized.<String, Object>as(
        Stores.persistentVersionedKeyValueStore(store.get("name").textValue(), history)));
  }
}
