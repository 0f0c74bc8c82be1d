#pragma once

#include <functional>
#include <map>
#include <string_view>

#include "ir/stmt.h"

namespace tw {

/// A run of the elements of a parameter, which a GPU binds as an array of its own.
struct ParameterPart {
  Buffer whole;
  int64_t first = 0;
};

/// Flat vector loops without blocks, ready for a back end.
struct LoweredKernel {
  /// Its parameters are the original buffers, then `temporaries`, then the original's `symbols()`.
  /// Buffers that it still allocates itself are small enough for the stack.
  Function func;
  /// Working memory that the caller provides. Sizes may use `worker_count()`.
  std::vector<Buffer> temporaries;
  std::map<Buffer, ParameterPart> parts;
};

using PassObserver = std::function<void(std::string_view pass, const Function& result)>;

/// The whole pipeline. `observe`, if given, sees the function after each pass.
LoweredKernel lower(const Function& func, const PassObserver& observe = {});

}  // namespace tw
