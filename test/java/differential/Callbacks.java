import java.util.ArrayList;
import java.util.List;

/** The same functions as callbacks.js. */
record Callbacks(int salt) {
  private static final String[] KEYS = {null, "", "a", "ab", "b", "c"};

  int roll(int sides, Object key, Object value) {
    return ((salt + "|" + key + "|" + value).hashCode() & 0x7fffffff) % 1009 % sides;
  }

  boolean test(Object key, Object value) {
    return roll(3, key, value) > 0;
  }

  String key(Object key, Object value) {
    return KEYS[roll(KEYS.length, key, value)];
  }

  /** Some values are long, for the lengths that take a second byte. */
  Object value(Object key, Object value) {
    int roll = roll(13, key, value);
    return roll == 0 ? null : roll == 1 ? "" : roll == 2 ? "x".repeat(70) : "v" + roll;
  }

  List<Object> values(Object key, Object value) {
    List<Object> values = new ArrayList<>();
    for (int index = 0; index < roll(4, key, value); index++)
      values.add(value(key, index + "" + value));
    return values;
  }

  /** Keeps the total's type, and depends on the order of its calls. */
  Object fold(String sign, Object total, Object value) {
    int roll = roll(11, sign + total, value);
    if (roll == 0)
      return null;
    return total instanceof Long ? (Object) (long) roll : sign + roll(1000, sign + total, value);
  }

  long timestamp(Object key, Object value, long own) {
    int roll = roll(7, key, value);
    return roll == 0 ? -1 : own + roll;
  }
}
