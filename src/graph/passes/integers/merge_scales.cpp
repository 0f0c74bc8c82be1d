// The quantised sum of two dequantised values,
//
//   round((float(a - a_zero) * a_scale + float(b - b_zero) * b_scale) / scale) + zero
//
// has the factors p = a_scale / scale and q = b_scale / scale, which are worked out in float64:
//
//   round(fma(float(b - b_zero), q, fma(float(a - a_zero), p, 0))) + zero
//
// The zero points come off in integers: times a large factor, they would swallow the other terms.
// A ReLU or a clip just before the quantiser only narrows the range of its codes.

#include <cmath>

#include "graph/codes.h"
#include "graph/passes/integers/passes.h"
#include "graph/passes/sweep.h"
#include "ir/bytes.h"
#include "ir/formulas.h"
#include "ir/traverse.h"
#include "ir/usage.h"

namespace tw {
namespace {

constexpr size_t kMostAddends = 16;

/// The sum of `float32(integer) * factor` over the terms, plus the offset. Factors and the offset
/// are float64.
struct WeightedSum {
  std::vector<std::pair<Expr, Expr>> terms;
  Expr offset = 0.0;
};

/// `rounding`'s result within `low` and `high`, in fewer instructions. Its steps must be no NaN.
Expr round_by_shifting(const Rounding& rounding, const Expr& low, const Expr& high) {
  const Expr shift = make_const(kFloat32, kRoundingShift);
  // The bits of a positive float are in the order of its value, and those of any other are less.
  const Expr origin = reinterpret(kInt32, shift) - cast(kInt32, rounding.zero);
  const Expr code =
      maximum(reinterpret(kInt32, rounding.steps + shift), origin + cast(kInt32, low)) - origin;
  // LLVM makes one instruction of an unsigned minimum and a cast.
  const DType wide = rounding.type.is_signed() ? kInt32 : kUInt32;
  return cast(rounding.type, minimum(cast(wide, code), cast(wide, high)));
}

class Merger {
 public:
  Merger(Sweep& sweep, const Stage& stage) : sweep_(sweep), stage_(stage) {}

  /// Null unless the quantiser reads a weighted sum of integers.
  Expr merge(const Quantizer& quantizer) {
    if (quantizer.rounding.zero.op() != Op::Const || quantizer.scale.op() != Op::Const ||
        !(quantizer.scale->scalar().real() > 0))
      return {};
    Rounding rounding = quantizer.rounding;
    Expr low = make_const(Scalar::lowest(rounding.type));
    Expr high = make_const(Scalar::highest(rounding.type));
    Expr number = look_into(quantizer.number);
    for (; (number.op() == Op::Min || number.op() == Op::Max) && number.arg(1).op() == Op::Const &&
           !std::isnan(number.arg(1)->scalar().real());
         number = look_into(number.arg(0))) {
      const Expr bound = clamp(
          nearest_code(rounding.type, number.arg(1) / quantizer.scale, rounding.zero), low, high);
      (number.op() == Op::Max ? low : high) = bound;
    }
    WeightedSum sum;
    if (!add(number, 1.0 / cast(kFloat64, quantizer.scale), sum) || sum.terms.empty()) return {};
    rounding.steps = settle_finite(sum.offset);
    for (const auto& [integer, factor] : sum.terms) {
      const Expr settled = settle_finite(factor);
      if (!rounding.steps || !settled) return {};
      rounding.steps = multiply_add(integer, settled, rounding.steps);
    }
    return round_by_shifting(rounding, low, high);
  }

 private:
  /// As a float32 constant. Null unless all its elements are finite.
  Expr settle_finite(const Expr& e) const {
    Expr settled = sweep_.settle(cast(kFloat32, e), stage_.spatial);
    if (settled.op() == Op::Const)
      return std::isfinite(settled->scalar().real()) ? settled : Expr();
    const Tensor* table = settled->buffer ? sweep_.elements(settled->buffer) : nullptr;
    for (int64_t at = 0; table != nullptr && at < table->size(); ++at) {
      if (!std::isfinite(table->get<float>(at))) return {};
    }
    return table != nullptr ? settled : Expr();
  }

  /// The formula of an element-wise value, if it is a dequantiser or is read nowhere else.
  Expr look_into(const Expr& e) const {
    const Stage* producer = e.op() == Op::Load ? sweep_.producer(e->buffer) : nullptr;
    if (producer == nullptr || producer->reduction || is_parameter(e)) return e;
    const bool is_free = match_dequantizer(*producer) || sweep_.readers(e->buffer).size() == 1;
    return is_free ? look_into(producer->value_at(e->args)) : e;
  }

  bool is_parameter(const Expr& e) const {
    return std::ranges::all_of(loads_in(e), [&](const Expr& load) {
      return sweep_.is_constant(load->buffer) && std::ranges::all_of(load->args, is_index);
    });
  }

  /// Adds `given * factor` to the sum, or returns false.
  bool add(const Expr& given, const Expr& factor, WeightedSum& sum) const {
    if (given.type() != kFloat32 || sum.terms.size() > kMostAddends) return false;
    if (is_parameter(given)) {
      sum.offset = sum.offset + cast(kFloat64, given) * factor;
      return true;
    }
    const Expr e = look_into(given);
    const auto wide = [&](size_t side) { return cast(kFloat64, e.arg(side)); };
    switch (e.op()) {
      case Op::Add: return add(e.arg(0), factor, sum) && add(e.arg(1), factor, sum);
      case Op::Sub: return add(e.arg(0), factor, sum) && add(e.arg(1), -factor, sum);
      case Op::Div: return is_parameter(e.arg(1)) && add(e.arg(0), factor / wide(1), sum);
      case Op::Mul:
        if (is_parameter(e.arg(0))) return add(e.arg(1), factor * wide(0), sum);
        return is_parameter(e.arg(1)) && add(e.arg(0), factor * wide(1), sum);
      case Op::Cast: sum.terms.emplace_back(e, factor); return e.arg(0).type() == kInt32;
      default: return false;
    }
  }

  Sweep& sweep_;
  const Stage& stage_;
};

Expr with_dequantizers(const Sweep& sweep, const Expr& term) {
  return rewrite(term, [&](const Expr& e) {
    const Stage* producer = e.op() == Op::Load ? sweep.producer(e->buffer) : nullptr;
    const bool joins =
        producer != nullptr && !sweep.is_constant(e->buffer) && match_dequantizer(*producer);
    return joins ? producer->value_at(e->args) : e;
  });
}

}  // namespace

Graph merge_scales(Graph graph) {
  return Sweep::over(std::move(graph), [](Sweep& sweep, const Stage& stage) {
    if (const std::optional<Quantizer> quantizer = match_quantizer(stage)) {
      if (const Expr merged = Merger(sweep, stage).merge(*quantizer))
        return sweep.set_value(merged);
    }
    // These read each element many times, or are on their way to a stage that does.
    if (is_product_sum(stage) || (!stage.reduction && only_moves_data(stage.value))) return;
    const Expr term = with_dequantizers(sweep, stage.term());
    if (!term.is(stage.term())) sweep.set_term(term);
  });
}

}  // namespace tw
