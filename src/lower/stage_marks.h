#pragma once

// The stages of a lowered kernel, as a profile tells them apart: by the buffer that each one fills.

#include "ir/scopes.h"
#include "ir/traverse.h"

namespace tw {

/// The buffers that the statement writes, without those that live in registers.
inline std::vector<Buffer> stage_results(const Stmt& stmt) {
  std::vector<Buffer> results;
  walk(stmt, [&](const Stmt& inner) {
    const Store* store = inner.as<Store>();
    if (store != nullptr && !is_local(store->buffer)) push_unique(results, store->buffer);
  });
  return results;
}

}  // namespace tw
