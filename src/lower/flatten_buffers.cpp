#include "ir/traverse.h"
#include "ir/usage.h"
#include "lower/passes.h"

namespace tw {

Function flatten_buffers(const Function& func) {
  Function flat = func;
  for (const Buffer& buffer : concat(func.buffer_params(), buffers_allocated(func.body))) {
    if (buffer.rank() == 1) continue;
    flat = redirect(flat, buffer, buffer.reshaped({buffer.size()}),
                    [&](const Exprs& indices) { return Exprs{buffer.offset(indices)}; });
  }
  return flat;
}

}  // namespace tw
