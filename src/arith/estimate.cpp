#include "arith/estimate.h"

#include "ir/traverse.h"

namespace tw {
namespace {

/// For a size that has no role, such as one that comes from data.
constexpr int64_t kUnknownSize = 128;

int64_t with_guesses(const Expr& size, int64_t least) {
  constexpr int64_t kTypicalWorkers = 4;
  constexpr int64_t kLargest = int64_t{1} << 40;
  const auto guess = [&](const Expr& e) -> Expr {
    if (e.op() == Op::WorkerCount) return kTypicalWorkers;
    if (e.op() == Op::MaxLane || e.op() == Op::Endless) return make_const(e.type(), kUnknownSize);
    if (e.op() != Op::Var && !e->buffer) return e;
    return make_const(e.type(), e->guess > 0 ? std::max<int64_t>(e->guess, least) : kUnknownSize);
  };
  return std::clamp<int64_t>(rewrite(size, guess).as_int().value_or(kUnknownSize), 0, kLargest);
}

}  // namespace

int64_t estimate(const Expr& size) { return with_guesses(size, 1); }

int64_t generous_estimate(const Expr& size) { return with_guesses(size, kUnknownSize); }

int64_t guess_extent(DType type, size_t rank, size_t axis) {
  constexpr int64_t kBatch = 1;
  constexpr int64_t kTokens = 100;
  constexpr int64_t kSamples = 32000;
  constexpr int64_t kFrames = 500;
  constexpr int64_t kImageSide = 320;
  constexpr int64_t kVolumeSide = 48;
  if (axis == 0 && rank > 1) return kBatch;
  if (rank <= 2) return type.is_float() ? kSamples : kTokens;
  if (rank == 3) return axis == 1 ? kTokens : kFrames;
  return rank == 4 ? kImageSide : kVolumeSide;
}

}  // namespace tw
