// The part of a member's state that cannot wait for JavaScript. The rest is in
// lib/log/kafka/member-state.ts.
#pragma once

#include <atomic>

#include "kafka/librdkafka.h"

namespace streambed::kafka {

// Follows a consumer's rebalance events as they are polled, so that a commit is refused even while
// JavaScript is too busy to have heard of them. The event thread calls `Note` and `Open`; any
// thread may call the rest.
class RebalanceTracker {
 public:
  // Takes a rebalance event with its code, and returns whether the member has been overtaken.
  bool Note(int code, int generation, bool lost) {
    const bool overtaken = Open(code) || IsOvertaken(generation);
    overtaken_ = overtaken;
    revoked_in_ = code == rd::kErrAssignPartitions || lost ? -1 : generation;
    return overtaken;
  }

  // Records that an event awaits an answer, and returns whether an earlier one still did.
  bool Open(int code) { return open_.exchange(code) != 0; }

  // Returns the code of the event that the caller must now answer, or 0 if there is none.
  int TakeOpen() { return open_.exchange(0); }

  // Whether the member rejoined while a rebalance was still open. librdkafka does that when a
  // subscribed topic changes, and so gives away partitions that are still being revoked.
  // `generation` is the member's current one, if the caller knows it.
  [[nodiscard]] bool IsOvertaken(int generation = -1) const {
    const int revoked_in = revoked_in_;
    return overtaken_ || (revoked_in >= 0 && generation >= 0 && generation != revoked_in);
  }

 private:
  std::atomic<int> open_{0};
  // The generation of the last rebalance event, if that was an orderly revocation, or -1. The
  // assignment that follows one belongs to the same generation.
  std::atomic<int> revoked_in_{-1};
  // It is never cleared, and is set before `revoked_in_` changes.
  std::atomic<bool> overtaken_{false};
};

}  // namespace streambed::kafka
