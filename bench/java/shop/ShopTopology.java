import java.time.Duration;
import java.util.HashMap;
import java.util.Map;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.kstream.WindowedSerdes;

/** Totals each shop's carts and purchases in hopping windows, as race/shop.ts does. */
final class ShopTopology {
  record Totals(
      long events, long cents, Map<String, Long> units, long dearestCents, String dearest) {}

  static void define(StreamsBuilder builder, String input, String output) {
    Serde<String> text = Serdes.String();
    Serde<ShopEvent> events = Json.serde(ShopEvent.class);
    Serde<Totals> totals = Json.serde(Totals.class);
    Duration size = Duration.ofMinutes(1);
    builder.stream(input, Consumed.with(text, events))
        .filter((visitor, event) -> event.items() != null && event.device().bot() == null)
        .groupBy((visitor, event) -> event.shop(), Grouped.with(text, events))
        .windowedBy(
            TimeWindows.ofSizeAndGrace(size, Topologies.WHOLE_RUN)
                .advanceBy(Duration.ofSeconds(15)))
        .aggregate(
            () -> new Totals(0, 0, new HashMap<>(), 0, ""),
            (shop, event, total) -> add(total, event),
            Topologies.store("totals", text, totals))
        .toStream()
        .to(
            output,
            Produced.with(
                WindowedSerdes.timeWindowedSerdeFrom(String.class, size.toMillis()), totals));
  }

  private static Totals add(Totals total, ShopEvent event) {
    long cents = total.cents;
    long dearestCents = total.dearestCents;
    String dearest = total.dearest;
    for (ShopEvent.Item item : event.items()) {
      long each = Math.round(item.price() * 100);
      cents += each * item.quantity();
      total.units.merge(item.category(), (long) item.quantity(), Long::sum);
      if (each > dearestCents || (each == dearestCents && item.title().compareTo(dearest) < 0)) {
        dearestCents = each;
        dearest = item.title();
      }
    }
    return new Totals(total.events + 1, cents, total.units, dearestCents, dearest);
  }
}
