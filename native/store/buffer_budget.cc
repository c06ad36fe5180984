#include "store/buffer_budget.h"

#include <algorithm>
#include <utility>

namespace streambed {
namespace {

// An open and a frozen generation are alive at once. With two fifths of a share for each, a fifth
// is left for the cache, and for the records that are processed between two checks.
constexpr double kGenerationPart = 0.4;
// The part of its share that an account keeps, however much the others hold.
constexpr double kGuaranteedPart = 0.25;
// Decoded rows may take this part of a generation's size.
constexpr double kDecodedPart = 0.4;
// A flush of less than this part of a generation does not show how a full one would grow.
constexpr double kTellingFlushPart = 0.125;
// One extreme flush must not make the following commits tiny.
constexpr double kMostGrowth = 64;

double Read(const std::atomic<int64_t>& counter) {
  return static_cast<double>(counter.load(std::memory_order_relaxed));
}

}  // namespace

double BufferAccount::GenerationBytes() const {
  const BufferBudget& budget = BufferBudget::Instance();
  const double limit = Read(budget.limit);
  const double fair = limit * kGenerationPart / std::max(Read(budget.live_accounts), 1.0);
  const double held_by_others =
      Read(budget.uncommitted) - static_cast<double>(uncommitted_.bytes());
  return std::clamp((limit - held_by_others) / 2, fair * kGuaranteedPart, fair);
}

bool BufferAccount::NeedsCommit() const {
  return static_cast<double>(open_bytes_) * flush_growth_ > GenerationBytes();
}

void BufferAccount::NoteFlush(double before) {
  const auto after = static_cast<double>(open_bytes_);
  const double largest = std::max(after, before * flush_growth_);
  if (before <= 0 || largest < GenerationBytes() * kTellingFlushPart) return;
  // The factor rises at once but at most halves, so one mild flush does not undo what was learnt.
  flush_growth_ = std::clamp(std::max(after / before, flush_growth_ / 2), 1.0, kMostGrowth);
}

bool BufferAccount::ChargeDecoded(size_t bytes) {
  decoded_.Set(bytes);
  return static_cast<double>(bytes) <= GenerationBytes() * kDecodedPart;
}

GenerationCharge::GenerationCharge(std::shared_ptr<BufferAccount> account)
    : account_(std::move(account)) {
  if (account_ && account_->store_count_++ == 0) BufferBudget::Instance().live_accounts++;
}

GenerationCharge::~GenerationCharge() {
  Discard();
  if (account_ && --account_->store_count_ == 0) BufferBudget::Instance().live_accounts--;
}

void GenerationCharge::Freeze() {
  if (!account_) return;
  account_->open_bytes_ -= open_bytes_;
  frozen_bytes_ += std::exchange(open_bytes_, 0);
}

void GenerationCharge::Settle() {
  if (account_) account_->uncommitted_.Remove(std::exchange(frozen_bytes_, 0));
}

void GenerationCharge::Discard() {
  Freeze();
  Settle();
}

}  // namespace streambed
