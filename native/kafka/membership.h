#pragma once

#include <string>

#include "kafka/librdkafka.h"

namespace streambed::kafka {

// A consumer's place in its group at one moment. Taking it waits for librdkafka's main thread.
class Membership {
 public:
  explicit Membership(rd::Handle* consumer)
      : metadata_(rd::consumer_group_metadata(consumer), rd::consumer_group_metadata_destroy) {}

  // Empty once the consumer knows that it is out of the group.
  [[nodiscard]] std::string member_id() const {
    return metadata_ ? rd::consumer_group_metadata_member_id(metadata_.get()) : "";
  }

  // Negative once the coordinator has called it outdated.
  [[nodiscard]] int generation() const {
    return metadata_ ? rd::consumer_group_metadata_generation_id(metadata_.get()) : -1;
  }

  // Returns 0 if a commit that is permitted for this member id and generation may go out. Brokers
  // do not fence a commit that names no member or no generation, so those never match.
  [[nodiscard]] int Check(const std::string& permitted_id, int permitted_generation) const {
    if (permitted_id.empty() || permitted_id != member_id()) return rd::kErrAssignmentLost;
    return permitted_generation >= 0 && permitted_generation == generation() ? 0 : rd::kErrOutdated;
  }

  [[nodiscard]] const rd::GroupMetadata* metadata() const { return metadata_.get(); }

 private:
  rd::Owned<rd::GroupMetadata> metadata_;
};

}  // namespace streambed::kafka
