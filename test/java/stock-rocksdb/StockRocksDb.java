import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.List;
import org.rocksdb.ColumnFamilyDescriptor;
import org.rocksdb.ColumnFamilyHandle;
import org.rocksdb.ConfigOptions;
import org.rocksdb.DBOptions;
import org.rocksdb.OptionsUtil;
import org.rocksdb.RocksDB;
import org.rocksdb.RocksIterator;

/**
 * Opens each directory with the options that it finds there, prints every entry as a line of family,
 * key and value, and then adds the key "java".
 */
public final class StockRocksDb {
  public static void main(String[] directories) throws Exception {
    RocksDB.loadLibrary();
    HexFormat hex = HexFormat.of();
    for (String directory : directories) {
      DBOptions options = new DBOptions();
      List<ColumnFamilyDescriptor> descriptors = new ArrayList<>();
      OptionsUtil.loadLatestOptions(new ConfigOptions(), directory, options, descriptors);
      List<ColumnFamilyHandle> families = new ArrayList<>();
      try (RocksDB db = RocksDB.open(options, directory, descriptors, families)) {
        for (ColumnFamilyHandle family : families) {
          String name = new String(family.getName(), StandardCharsets.UTF_8);
          try (RocksIterator entries = db.newIterator(family)) {
            for (entries.seekToFirst(); entries.isValid(); entries.next()) {
              System.out.println(
                  name + " " + hex.formatHex(entries.key()) + " " + hex.formatHex(entries.value()));
            }
            entries.status();
          }
        }
        db.put("java".getBytes(StandardCharsets.UTF_8), new byte[] {1});
      }
    }
  }
}
