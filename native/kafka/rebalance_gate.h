#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>

namespace streambed::kafka {

// Keeps a transaction's offsets from crossing the end of a rebalance, which would make the
// coordinator refuse them and cost a rollback. Both waits are short, because a rebalance can last
// for a dead member's whole session, and until its end the old generation may still commit.
class RebalanceGate {
 public:
  // Marks offsets as on their way for as long as it lives. It first waits for a rebalance to end.
  class Sending {
   public:
    explicit Sending(RebalanceGate& gate) : gate_(gate) {
      std::unique_lock lock(gate_.mutex_);
      const Clock::time_point limit = gate_.began_at_ + kLongestWait;
      gate_.changed_.wait_until(lock, limit, [this] { return !gate_.is_rebalancing_; });
      gate_.senders_++;
    }
    Sending(const Sending&) = delete;
    Sending(Sending&&) = delete;
    Sending& operator=(const Sending&) = delete;
    Sending& operator=(Sending&&) = delete;
    ~Sending() {
      const std::scoped_lock lock(gate_.mutex_);
      gate_.senders_--;
      gate_.changed_.notify_all();
    }

   private:
    RebalanceGate& gate_;
  };

  // Call it before the member joins again. It waits for the offsets that are on their way.
  void BeginRebalance() {
    std::unique_lock lock(mutex_);
    is_rebalancing_ = true;
    began_at_ = Clock::now();
    changed_.wait_for(lock, kLongestWait / 2, [this] { return senders_ == 0; });
  }

  void EndRebalance() {
    const std::scoped_lock lock(mutex_);
    is_rebalancing_ = false;
    changed_.notify_all();
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds kLongestWait{700};

  std::mutex mutex_;
  std::condition_variable changed_;
  Clock::time_point began_at_;
  bool is_rebalancing_ = false;
  int senders_ = 0;
};

}  // namespace streambed::kafka
