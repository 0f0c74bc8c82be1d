#include "arith/estimate.h"

#include "ir/traverse.h"

namespace tw {

int64_t estimate(const Expr& size) {
  constexpr int64_t kTypicalSymbol = 128;
  constexpr int64_t kTypicalWorkers = 4;
  constexpr int64_t kLargest = int64_t{1} << 40;
  const auto guess = [](const Expr& e) -> Expr {
    if (e.op() == Op::WorkerCount) return kTypicalWorkers;
    return e.op() == Op::Var || e->buffer ? make_const(e.type(), kTypicalSymbol) : e;
  };
  return std::clamp<int64_t>(rewrite(size, guess).as_int().value_or(kTypicalSymbol), 0, kLargest);
}

}  // namespace tw
