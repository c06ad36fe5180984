import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.HexFormat;
import java.util.UUID;
import org.apache.kafka.clients.producer.internals.BuiltInPartitioner;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;

/**
 * Answers each line `question argument` of standard input with what Java's serdes and partitioner
 * give. Text travels as the hex of its UTF-16 code units, so that lone surrogates survive.
 */
public final class SerdeOracle {
  private static final HexFormat HEX = HexFormat.of();

  public static void main(String[] args) throws Exception {
    BufferedReader input =
        new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line; (line = input.readLine()) != null;) {
      String[] words = line.split(" ", -1);
      System.out.println(answer(words[0], words[1]));
    }
  }

  private static String answer(String question, String argument) {
    return switch (question) {
      case "string" -> write(Serdes.String(), ByteBuffer.wrap(HEX.parseHex(argument)).asCharBuffer().toString());
      case "long", "bigint" -> write(Serdes.Long(), Long.parseLong(argument));
      case "int" -> write(Serdes.Integer(), Integer.parseInt(argument));
      case "short" -> write(Serdes.Short(), Short.parseShort(argument));
      case "double" -> write(Serdes.Double(), Double.parseDouble(argument));
      case "float" -> write(Serdes.Float(), (float) Double.parseDouble(argument));
      case "boolean" -> write(Serdes.Boolean(), Boolean.parseBoolean(argument));
      case "uuid" -> write(Serdes.UUID(), UUID.fromString(argument));
      case "decode" -> {
        String text = Serdes.String().deserializer().deserialize("t", HEX.parseHex(argument));
        ByteBuffer units = ByteBuffer.allocate(text.length() * 2);
        units.asCharBuffer().put(text);
        yield HEX.formatHex(units.array());
      }
      case "partition" -> "" + BuiltInPartitioner.partitionForKey(HEX.parseHex(argument), 1009);
      default -> throw new IllegalArgumentException(question);
    };
  }

  private static <T> String write(Serde<T> serde, T value) {
    return HEX.formatHex(serde.serializer().serialize("t", value));
  }
}
