// Work on constants runs once, and its results are stored. A widening would so make the weights two
// to eight times as large, in memory and in exports. Instead its formula goes into each reader:
//
//   w[k, n] = float32(codes[k, n] - zeros[k // 32, n]) * scales[k // 32, n]
//   y[m, n] += x[m, k] * w[k, n]
//
// Codes of 4 bits, which arrays hold one to a byte, are also packed in pairs.

#include "graph/passes/passes.h"
#include "graph/passes/sweep.h"
#include "ir/traverse.h"
#include "ir/usage.h"

namespace tw {
namespace {

/// A smaller constant stays in the caches, where reading it wide costs nothing.
constexpr int64_t kFewestElements = 4096;
constexpr int64_t kMostCodesInAByte = 4;
/// Enough for a dequantiser of any type.
constexpr double kMostArithmetic = 16;

int64_t size_of(const Buffer& value) { return value.size().as_int().value_or(0); }

class Narrower {
 public:
  explicit Narrower(bool is_for_gpu) : is_for_gpu_(is_for_gpu) {}

  void visit(Sweep& sweep, const Stage& stage) {
    if (is_depthwise(stage)) return;
    const Expr term = rewrite(stage.term(), [&](const Expr& e) {
      const bool is_large =
          e->buffer && sweep.is_constant(e->buffer) && size_of(e->buffer) >= kFewestElements;
      if (!is_large) return e;
      const Expr formula = narrowest(sweep, e);
      // A constant that only repeats a small one may as well be stored.
      const bool widens = std::ranges::any_of(loads_in(formula), [&](const Expr& part) {
        return part.type().bits < e.type().bits &&
               size_of(part->buffer) * kMostCodesInAByte >= size_of(e->buffer);
      });
      const bool is_beyond_gpu =
          is_for_gpu_ && std::ranges::any_of(loads_in(formula), [](const Expr& part) {
            return !part.type().is_standard() && part.type() != kBFloat16;
          });
      return !widens || is_beyond_gpu || arithmetic_in(formula) > kMostArithmetic
                 ? e
                 : in_pairs(sweep, stage, formula, size_of(e->buffer));
    });
    if (!term.is(stage.term())) sweep.set_term(term);
  }

 private:
  /// The element as a formula of the constants that take the least room.
  static Expr narrowest(const Sweep& sweep, const Expr& load) {
    const Stage* producer = sweep.producer(load->buffer);
    if (producer == nullptr || producer->reduction) return load;
    // Nothing but casts, arithmetic and plain indices: a choice may guard a load.
    bool is_plain = true;
    walk(producer->value, [&](const Expr& e) {
      is_plain &= e.op() != Op::Select && (!e->buffer || std::ranges::all_of(e->args, is_index));
    });
    if (!is_plain) return load;
    const Expr inner = rewrite(producer->value,
                               [&](const Expr& e) { return e->buffer ? narrowest(sweep, e) : e; });
    int64_t bits = 0;
    for (const Expr& part : loads_in(inner)) bits += size_of(part->buffer) * part.type().bits;
    if (bits >= size_of(load->buffer) * load.type().bits) return load;
    Stage narrowed = *producer;
    narrowed.value = inner;
    return narrowed.value_at(load->args);
  }

  /// Pairs lie along the terms of a sum, so that a vector of its results reads one from each byte.
  Expr in_pairs(Sweep& sweep, const Stage& reader, const Expr& formula, int64_t size) {
    return rewrite(formula, [&](const Expr& e) {
      if (!e->buffer || e.type().bits >= 8 || size_of(e->buffer) < size) return e;
      size_t dim = reader.reduce.empty() ? SIZE_MAX : index_of(e->args, reader.reduce.back().var);
      dim = std::min(dim, e->args.size() - 1);
      Buffer& pairs = pairs_[{e->buffer, dim}];
      if (!pairs) pairs = pack_pairs(sweep, e->buffer, dim);
      Exprs place = e->args;
      place[dim] = place[dim] / 2;
      const Expr shift = cast(kInt32, e.arg(dim) % 2 * 4);
      return cast(e.type(), make_op(Op::ShiftRight, {cast(kInt32, pairs[place]), shift}));
    });
  }

  static Buffer pack_pairs(Sweep& sweep, const Buffer& codes, size_t dim) {
    Exprs shape = codes->shape;
    shape[dim] = ceil_div(shape[dim], 2);
    return sweep.add(define(codes->name + "_pairs", shape, [&](const Exprs& at) {
      const auto half = [&](int which) {
        Exprs from = at;
        from[dim] = minimum(at[dim] * 2 + which, codes->shape[dim] - 1);
        return cast(kInt32, reinterpret(kUInt4, codes[from]));
      };
      return cast(kUInt8, half(0) + half(1) * 16);
    }));
  }

  bool is_for_gpu_;
  std::map<std::pair<Buffer, size_t>, Buffer> pairs_;
};

}  // namespace

Graph keep_weights_narrow(Graph graph, const Target& target) {
  const auto is_narrow = [](const auto& entry) { return entry.first->type.bits < kFloat32.bits; };
  if (std::ranges::none_of(graph.constants, is_narrow)) return graph;
  Narrower narrower(target.gpu != nullptr);
  return Sweep::over(std::move(graph),
                     [&](Sweep& sweep, const Stage& stage) { narrower.visit(sweep, stage); });
}

}  // namespace tw
