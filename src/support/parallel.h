#pragma once

#include <cstddef>
#include <functional>

namespace tw {

/// Calls `work(0)` to `work(count - 1)` on up to `threads` threads. For the compiler's own work.
/// If any call throws, the exception of the lowest index is thrown again.
void parallel_for(std::size_t count, int threads, const std::function<void(std::size_t)>& work);

}  // namespace tw
