import java.util.ArrayList;
import java.util.List;
import java.util.SplittableRandom;
import orders.Account;
import orders.Line;
import orders.Order;
import orders.Status;

/** Makes Avro orders, keyed by customer, and works out each customer's account. */
final class AvroInput {
  static Digest generate(int records, int customers, Inputs.Sink sink) {
    SplittableRandom random = new SplittableRandom(1);
    Account[] accounts = new Account[customers];
    for (int at = 0; at < records; at++) {
      int customer = random.nextInt(customers);
      long cents = 0;
      List<Line> lines = new ArrayList<>();
      for (int left = random.nextInt(1, 7); left > 0; left--) {
        String sku = "sku-" + random.nextInt(10_000, 100_000);
        int quantity = random.nextInt(1, 5);
        long each = random.nextLong(100, 50_000);
        lines.add(new Line(sku, quantity, each, random.nextInt(10_000) / 1000.0));
        cents += quantity * each;
      }
      int lot = random.nextInt(10);
      Order order =
          new Order(
              Inputs.token(at),
              Inputs.eventTime(at),
              lot == 0 ? Status.CANCELLED : lot < 4 ? Status.PLACED : Status.PAID,
              Inputs.token(customer) + "@example.com",
              Inputs.country(customer),
              random.nextInt(5) == 0 ? "SAVE" + random.nextInt(50) : null,
              lines);
      byte[] value = Avro.ORDER.serializer().serialize(null, order);
      sink.send(0, Inputs.key(customer), value, order.getPlacedAt());
      if (lot == 0) continue;
      Account before = accounts[customer];
      accounts[customer] =
          new Account(
              (before == null ? 0 : before.getOrders()) + 1,
              (before == null ? 0 : before.getCoupons()) + (order.getCoupon() == null ? 0 : 1),
              (before == null ? 0 : before.getCents()) + cents,
              order.getId(),
              order.getPlacedAt());
    }
    Digest results = new Digest();
    for (int customer = 0; customer < customers; customer++) {
      byte[] account = Avro.ACCOUNT.serializer().serialize(null, accounts[customer]);
      if (account != null) results.add(Inputs.key(customer), account);
    }
    return results;
  }
}
