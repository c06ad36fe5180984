import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import orders.Account;
import orders.Order;
import org.apache.avro.Schema;
import org.apache.avro.io.BinaryDecoder;
import org.apache.avro.io.BinaryEncoder;
import org.apache.avro.io.DecoderFactory;
import org.apache.avro.io.EncoderFactory;
import org.apache.avro.specific.SpecificData;
import org.apache.avro.specific.SpecificDatumReader;
import org.apache.avro.specific.SpecificDatumWriter;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;

/**
 * Serdes for the classes generated from orders.avpr, in Confluent's wire format. A schema's id is its
 * place in that file, counted from 1, as in race/registry.ts.
 */
final class Avro {
  static {
    // Avro loads a generated class only from a package that the application has named.
    System.setProperty("org.apache.avro.SERIALIZABLE_PACKAGES", "orders");
  }

  static final Serde<Order> ORDER = serde(Order.getClassSchema(), 1);
  static final Serde<Account> ACCOUNT = serde(Account.getClassSchema(), 2);

  private static final int HEADER_BYTES = 5;

  /** What one thread reuses from record to record. */
  private static final class Buffers {
    final ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    BinaryEncoder encoder;
    BinaryDecoder decoder;
  }

  private static <T> Serde<T> serde(Schema schema, int id) {
    SpecificData model = new SpecificData();
    // The generated classes then read and write their own fields, which is Avro's fastest way.
    model.setCustomCoders(true);
    model.setFastReaderEnabled(false);
    var writer = new SpecificDatumWriter<T>(schema, model);
    var reader = new SpecificDatumReader<T>(schema, schema, model);
    byte[] header = ByteBuffer.allocate(HEADER_BYTES).put((byte) 0).putInt(id).array();
    ThreadLocal<Buffers> buffers = ThreadLocal.withInitial(Buffers::new);
    return Serdes.serdeFrom(
        (topic, value) -> {
          if (value == null) return null;
          Buffers own = buffers.get();
          own.bytes.reset();
          own.bytes.writeBytes(header);
          own.encoder = EncoderFactory.get().binaryEncoder(own.bytes, own.encoder);
          try {
            writer.write(value, own.encoder);
            own.encoder.flush();
          } catch (IOException error) {
            throw new UncheckedIOException(error);
          }
          return own.bytes.toByteArray();
        },
        (topic, bytes) -> {
          if (bytes == null) return null;
          if (ByteBuffer.wrap(bytes).getInt(1) != id) throw new IllegalArgumentException(topic);
          Buffers own = buffers.get();
          int length = bytes.length - HEADER_BYTES;
          own.decoder = DecoderFactory.get().binaryDecoder(bytes, HEADER_BYTES, length, own.decoder);
          try {
            return reader.read(null, own.decoder);
          } catch (IOException error) {
            throw new UncheckedIOException(error);
          }
        });
  }
}
