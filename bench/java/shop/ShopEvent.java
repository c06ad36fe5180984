import com.fasterxml.jackson.annotation.JsonInclude;
import java.util.List;
import java.util.Map;

/** An event of a web shop. Its type decides which fields it has, and a null field is left out. */
@JsonInclude(JsonInclude.Include.NON_NULL)
record ShopEvent(
    String id,
    String type,
    String at,
    String shop,
    Visitor visitor,
    Device device,
    Page page,
    Search search,
    List<Item> items,
    Payment payment,
    Map<String, Object> properties) {

  @JsonInclude(JsonInclude.Include.NON_NULL)
  record Visitor(String id, String name, String email, Place place, List<String> segments) {}

  record Place(String country, String city, double latitude, double longitude) {}

  @JsonInclude(JsonInclude.Include.NON_NULL)
  record Device(String agent, String language, int width, int height, Boolean bot) {}

  @JsonInclude(JsonInclude.Include.NON_NULL)
  record Page(String url, String title, String referrer) {}

  record Search(String text, int hits, List<String> filters) {}

  @JsonInclude(JsonInclude.Include.NON_NULL)
  record Item(
      String sku,
      String title,
      String category,
      int quantity,
      double price,
      Double discount,
      List<String> tags) {}

  @JsonInclude(JsonInclude.Include.NON_NULL)
  record Payment(String method, String currency, double shipping, String coupon, String note) {}
}
