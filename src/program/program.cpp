#include "program/program.h"

#include "runtime/arena.h"
#include "support/error.h"

namespace tw {

Tensor allocate_weights(int64_t bytes) {
  TwPages pages = {};
  if (tw_pages_reserve(&pages, bytes) == nullptr)
    fail("out of memory for {} bytes of weights", bytes);
  return {kUInt8, {bytes}, pages.start, std::shared_ptr<void>(pages.start, [pages](void*) mutable {
            tw_pages_release(&pages);
          })};
}

}  // namespace tw
