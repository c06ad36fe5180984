import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.common.acl.AccessControlEntry;
import org.apache.kafka.common.acl.AclBinding;
import org.apache.kafka.common.acl.AclBindingFilter;
import org.apache.kafka.common.acl.AclOperation;
import org.apache.kafka.common.acl.AclPermissionType;
import org.apache.kafka.common.quota.ClientQuotaAlteration;
import org.apache.kafka.common.quota.ClientQuotaEntity;
import org.apache.kafka.common.quota.ClientQuotaFilter;
import org.apache.kafka.common.resource.PatternType;
import org.apache.kafka.common.resource.ResourcePattern;
import org.apache.kafka.common.resource.ResourceType;

/**
 * Sets ACLs and produce quotas on the broker that the argument names, and ends once it has them.
 *
 * <p>Each line of the input is "quota CLIENT BYTES" or "allow USER OPERATION TYPE PATTERN NAME",
 * which can also start with "deny".
 */
public final class Limits {
  public static void main(String[] args) throws Exception {
    List<AclBinding> acls = new ArrayList<>();
    try (Admin admin = Admin.create(Map.of("bootstrap.servers", args[0]))) {
      for (String line : new String(System.in.readAllBytes(), StandardCharsets.UTF_8).split("\n")) {
        String[] words = line.split(" ");
        if (words[0].equals("quota")) setQuota(admin, words[1], Double.parseDouble(words[2]));
        else acls.add(aclOf(words));
      }
      if (acls.isEmpty()) return;
      admin.createAcls(acls).all().get();
      while (!admin.describeAcls(AclBindingFilter.ANY).values().get().containsAll(acls))
        Thread.sleep(20);
    }
  }

  private static void setQuota(Admin admin, String client, double bytes) throws Exception {
    var entity = new ClientQuotaEntity(Map.of(ClientQuotaEntity.CLIENT_ID, client));
    var rate = new ClientQuotaAlteration.Op("producer_byte_rate", bytes);
    admin.alterClientQuotas(List.of(new ClientQuotaAlteration(entity, List.of(rate)))).all().get();
    while (!admin.describeClientQuotas(ClientQuotaFilter.all()).entities().get().containsKey(entity))
      Thread.sleep(20);
  }

  private static AclBinding aclOf(String[] words) {
    return new AclBinding(
        new ResourcePattern(
            ResourceType.valueOf(words[3]), words[5], PatternType.valueOf(words[4])),
        new AccessControlEntry(
            "User:" + words[1], "*", AclOperation.valueOf(words[2]),
            AclPermissionType.fromString(words[0])));
  }
}
