import java.lang.reflect.InvocationHandler;
import java.lang.reflect.Method;
import org.apache.kafka.streams.processor.internals.InternalProcessorContext;
import org.apache.kafka.streams.state.TimestampedWindowStoreWithHeaders;
import org.apache.kafka.streams.state.WindowStoreIterator;

/**
 * Makes a side of Java's left or outer join keep a record without a match until its window and grace
 * have passed. Java decides that by its stream time while its search for matches is open, so this
 * stands before the other side's store, and shows another time until the search is closed.
 */
final class UnmatchedWithinGrace implements InvocationHandler {
  private final Object store;
  private final Object timeTracker;
  private final InternalProcessorContext<?, ?> context;
  private final long waitMs;
  private final Runnable onCorrected;

  private UnmatchedWithinGrace(Class<?> type, Object processor, long waitMs, Runnable onCorrected) {
    store = Internals.get(type, processor, "otherWindowStore");
    timeTracker = Internals.get(type, processor, "sharedTimeTracker");
    context = Internals.get(type, processor, "internalProcessorContext");
    this.waitMs = waitMs;
    this.onCorrected = onCorrected;
  }

  /** Leaves any other processor as it is. */
  static void correct(Object processor, Runnable onCorrected) {
    Class<?> type = processor.getClass().getSuperclass();
    if (!type.getSimpleName().equals("KStreamKStreamJoinProcessor")) return;
    Class<?> joinType = type.getEnclosingClass();
    Object join = Internals.get(type, processor, "this$0");
    if (!Internals.<Boolean>get(joinType, join, "outer")) return;
    long waitMs = Internals.<Long>get(joinType, join, "joinAfterMs")
        + Internals.<Long>get(joinType, join, "joinGraceMs");
    Internals.set(type, processor, "otherWindowStore", Internals.proxy(
        TimestampedWindowStoreWithHeaders.class,
        new UnmatchedWithinGrace(type, processor, waitMs, onCorrected)));
  }

  /** The processor calls only `fetch(key, from, to)`. */
  @Override
  public Object invoke(Object proxy, Method fetch, Object[] arguments) {
    WindowStoreIterator<?> matches = (WindowStoreIterator<?>) Internals.invoke(fetch, store, arguments);
    long time = Internals.get(timeTracker, "streamTime");
    boolean isDue = context.recordContext().timestamp() + waitMs < time;
    if (matches.hasNext() || isDue == (long) arguments[2] < time) return matches;
    onCorrected.run();
    Internals.set(timeTracker, "streamTime", isDue ? Long.MAX_VALUE : Long.MIN_VALUE);
    return Internals.proxy(WindowStoreIterator.class, (iterator, method, given) -> {
      if (method.getName().equals("close")) Internals.set(timeTracker, "streamTime", time);
      return Internals.invoke(method, matches, given);
    });
  }
}
