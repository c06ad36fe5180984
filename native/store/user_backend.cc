#include "store/user_backend.h"

#include <algorithm>
#include <optional>

#include "support/arguments.h"

namespace streambed {
namespace {

constexpr double kFirstPageRows = 8;
constexpr double kMaxPageRows = 1024;

Napi::FunctionReference Keep(const Napi::Value& value) {
  if (!value.IsFunction()) RefuseArgument("A byte store's read", "a function");
  return Napi::Persistent(value.As<Napi::Function>());
}

class UserCursor : public Backend::Cursor {
 public:
  explicit UserCursor(const Napi::FunctionReference& scan) : scan_(scan) {}

  bool Seek(const KeySpan& span) override {
    lower_ = span.lower;
    upper_ = span.upper;
    reverse_ = span.reverse;
    page_rows_ = kFirstPageRows;
    return ReadPage();
  }

  bool Next() override {
    if (!rest_.done()) return Step();
    if (reverse_) {
      upper_ = key();
    } else {
      lower_.assign(key()).push_back('\0');
    }
    page_rows_ = std::min(page_rows_ * 4, kMaxPageRows);
    return ReadPage();
  }

  [[nodiscard]] std::string_view key() const override { return row_.key.value_or(""); }
  [[nodiscard]] std::string_view value() const override { return row_.value.value_or(""); }

 private:
  bool ReadPage() {
    if (upper_ && *upper_ <= lower_) return false;
    const Napi::Env env = scan_.Env();
    const Napi::HandleScope scope(env);
    const Napi::Value page = scan_.Call(
        {CopyToBuffer(env, lower_), upper_ ? CopyToBuffer(env, *upper_) : env.Undefined(),
         Napi::Boolean::New(env, reverse_), Napi::Number::New(env, page_rows_)});
    page_ = ToBytes(page, "A byte store's page");
    rest_ = PackedReader(page_);
    return !rest_.done() && Step();
  }

  bool Step() {
    row_ = rest_.NextRecord();
    return true;
  }

  const Napi::FunctionReference& scan_;
  std::string lower_;
  std::optional<std::string> upper_;
  bool reverse_ = false;
  double page_rows_ = kFirstPageRows;
  std::string page_;
  PackedReader rest_{""};
  PackedRecord row_;
};

class UserBackend : public Backend {
 public:
  explicit UserBackend(const Napi::Object& reads)
      : get_(Keep(reads["get"])), scan_(Keep(reads["scan"])) {}

  NullableBytes Get(std::string_view key, std::string& scratch) const override {
    const Napi::HandleScope scope(get_.Env());
    const Napi::Value value = get_.Call({CopyToBuffer(get_.Env(), key)});
    if (value.IsUndefined()) return std::nullopt;
    return scratch = ToBytes(value, "A byte store's value");
  }

  [[nodiscard]] std::unique_ptr<Cursor> NewCursor() const override {
    return std::make_unique<UserCursor>(scan_);
  }

 private:
  Napi::FunctionReference get_;
  Napi::FunctionReference scan_;
};

struct Packer : rocksdb::WriteBatch::Handler {
  void Put(const rocksdb::Slice& key, const rocksdb::Slice& value) override {
    Add(key, value.ToStringView(), 0);
  }
  void Delete(const rocksdb::Slice& key) override { Add(key, std::nullopt, 0); }
  rocksdb::Status DeleteRangeCF(uint32_t /*family*/, const rocksdb::Slice& lower,
                                const rocksdb::Slice& upper) override {
    Add(lower, upper.ToStringView(), 1);
    return rocksdb::Status::OK();
  }

  void Add(const rocksdb::Slice& key, const NullableBytes& value, int32_t origin) {
    AppendRecord(changes, {-1, -1, -1, origin, key.ToStringView(), value, {}});
  }

  std::string changes;
};

}  // namespace

std::shared_ptr<const Backend> NewUserBackend(const Napi::Object& reads) {
  return std::make_shared<UserBackend>(reads);
}

std::string PackChanges(const rocksdb::WriteBatch& batch) {
  Packer packer;
  Check(batch.Iterate(&packer));
  return std::move(packer.changes);
}

}  // namespace streambed
