import orders.Account;
import orders.Line;
import orders.Order;
import orders.Status;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Produced;

/** Keeps each customer's account of Avro orders, as race/avro.ts does. */
final class AvroTopology {
  static void define(StreamsBuilder builder, String input, String output) {
    builder.stream(input, Consumed.with(Serdes.String(), Avro.ORDER))
        .filter((customer, order) -> order.getStatus() != Status.CANCELLED)
        .groupByKey()
        .aggregate(
            () -> new Account(0L, 0L, 0L, "", 0L),
            (customer, order, account) -> add(account, order),
            Topologies.store("accounts", Serdes.String(), Avro.ACCOUNT))
        .toStream()
        .to(output, Produced.with(Serdes.String(), Avro.ACCOUNT));
  }

  private static Account add(Account account, Order order) {
    long cents = account.getCents();
    for (Line line : order.getLines()) cents += line.getQuantity() * line.getCents();
    return new Account(
        account.getOrders() + 1,
        account.getCoupons() + (order.getCoupon() == null ? 0 : 1),
        cents,
        order.getId(),
        order.getPlacedAt());
  }
}
