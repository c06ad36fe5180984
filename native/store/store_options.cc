#include "store/store_options.h"

#include <algorithm>
#include <initializer_list>

#include "support/arguments.h"

namespace streambed {
namespace {

// `names` are in the order of the enum.
template <typename Enum>
Enum ToEnum(const Napi::Value& value, const char* what,
            std::initializer_list<std::string_view> names) {
  const auto* const name = std::find(names.begin(), names.end(), ToText(value, what));
  if (name == names.end()) RefuseArgument(what, "a known name");
  return static_cast<Enum>(name - names.begin());
}

Layout ToLayout(const Napi::Object& options, bool timestamped) {
  using Index = Layout::Index;
  using Type = Layout::Type;
  const Layout layout{
      ToEnum<Type>(options["type"], "type", {"key-value", "window", "session", "versioned"}),
      ToEnum<Index>(options["index"], "index", {"none", "key", "timestamp", "value-end"}),
      timestamped, ToBoolean(options["duplicates"], "duplicates"),
      static_cast<int64_t>(ToSize(options["retentionMs"], "retentionMs"))};
  const bool index_fits =
      layout.index == Index::kNone ||
      (layout.index == Index::kKey ? layout.windowed() : layout.type == Type::kKeyValue);
  const bool needs_timestamps =
      layout.type == Type::kVersioned || layout.index == Index::kTimestamp;
  if (!index_fits || (needs_timestamps && !timestamped) ||
      (layout.duplicates && layout.type != Type::kWindow)) {
    RefuseArgument("The layout", "of one kind of store");
  }
  return layout;
}

}  // namespace

BufferedStore::Options ToStoreOptions(const Napi::Object& options) {
  const Layout layout = ToLayout(ToObject(options["layout"], "layout"),
                                 ToBoolean(options["timestamped"], "timestamped"));
  const bool caching = ToBoolean(options["caching"], "caching");
  if (caching && (layout.duplicates || layout.type == Layout::Type::kVersioned)) {
    RefuseArgument("caching", "off in a store that keeps every put");
  }
  return {layout, caching, static_cast<int32_t>(ToSize(options["partition"], "partition")),
          std::string(ToBytes(options["headers"], "headers")),
          ToBoolean(options["copiesHeaders"], "copiesHeaders")};
}

StoreFiles::Options ToFileOptions(const Napi::Object& options) {
  StoreFiles::Options parsed{ToText(options["checkpointFamily"], "checkpointFamily"),
                             ToText(options["checkpointKey"], "checkpointKey"),
                             {}};
  parsed.write.disableWAL = !ToBoolean(options["wal"], "wal");
  parsed.write.sync = ToBoolean(options["sync"], "sync");
  return parsed;
}

}  // namespace streambed
