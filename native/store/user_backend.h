// A backend that reads a user's byte store through lib/state/custom/user-bytes.ts. Only the
// JavaScript thread may use it.
#pragma once

#include <napi.h>
#include <rocksdb/write_batch.h>

#include <memory>
#include <string>

#include "store/backend.h"

namespace streambed {

// `reads` has get(key), which gives bytes or undefined, and scan(lower, upper, reverse, maxRows),
// which gives a packed batch that is empty at the end.
std::shared_ptr<const Backend> NewUserBackend(const Napi::Object& reads);

// Packs a write batch. A record whose origin is 1 deletes the range from its key to its value.
std::string PackChanges(const rocksdb::WriteBatch& batch);

}  // namespace streambed
