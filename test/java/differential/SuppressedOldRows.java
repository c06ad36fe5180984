import java.lang.reflect.InvocationHandler;
import java.lang.reflect.Method;
import java.util.HashMap;
import java.util.Map;
import java.util.Objects;
import java.util.function.Consumer;
import org.apache.kafka.streams.kstream.internals.Change;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.internals.TimeOrderedKeyValueBuffer;
import org.apache.kafka.streams.state.internals.TimeOrderedKeyValueBuffer.Eviction;

/**
 * Stands before the buffer of Java's suppress, and gives each change that leaves it the old row of
 * the key's first held change, in place of the last one's. The buffer and its changelog are Java's own.
 */
@SuppressWarnings("unchecked")
final class SuppressedOldRows implements InvocationHandler {
  private final Object buffer;
  private final Runnable onCorrected;
  private final Map<Object, Change<Object>> firstChanges = new HashMap<>();

  private SuppressedOldRows(Object buffer, Runnable onCorrected) {
    this.buffer = buffer;
    this.onCorrected = onCorrected;
  }

  /** Leaves any other processor as it is. */
  static void correct(Object processor, Runnable onCorrected) {
    if (!processor.getClass().getSimpleName().equals("KTableSuppressProcessor")) return;
    Internals.set(processor, "buffer", Internals.proxy(TimeOrderedKeyValueBuffer.class,
        new SuppressedOldRows(Internals.get(processor, "buffer"), onCorrected)));
  }

  @Override
  public Object invoke(Object proxy, Method method, Object[] arguments) {
    if (method.getName().equals("put")) {
      Record<Object, Change<Object>> record = (Record<Object, Change<Object>>) arguments[1];
      firstChanges.putIfAbsent(record.key(), record.value());
    } else if (method.getName().equals("evictWhile")) {
      Consumer<Object> send = (Consumer<Object>) arguments[1];
      arguments[1] = (Consumer<Eviction<Object, Change<Object>>>) held -> send.accept(corrected(held));
    }
    return Internals.invoke(method, buffer, arguments);
  }

  private Object corrected(Eviction<Object, Change<Object>> held) {
    Object oldRow = firstChanges.remove(held.key()).oldValue;
    Change<Object> last = held.value();
    if (Objects.equals(oldRow, last.oldValue)) return held;
    onCorrected.run();
    Change<Object> change = new Change<>(last.newValue, oldRow, last.isLatest);
    return Internals.create(Eviction.class, held.key(), change, held.recordContext());
  }
}
