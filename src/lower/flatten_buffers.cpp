#include "ir/traverse.h"
#include "lower/passes.h"

namespace tw {

Function flatten_buffers(Function func, const std::vector<Buffer>& buffers) {
  for (const Buffer& buffer : buffers) {
    if (buffer.rank() == 1) continue;
    func = redirect(func, buffer, buffer.reshaped({buffer.size()}),
                    [&](const Exprs& indices) { return Exprs{buffer.offset(indices)}; });
  }
  return func;
}

}  // namespace tw
