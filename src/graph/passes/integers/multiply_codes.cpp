#include "graph/codes.h"
#include "graph/passes/integers/passes.h"
#include "graph/passes/sweep.h"
#include "ir/traverse.h"
#include "ir/usage.h"

namespace tw {
namespace {

/// No more products of two differences of bytes are sure to fit an int32.
constexpr int64_t kMostTerms = INT32_MAX / (255 * 255);

class Multiplier {
 public:
  void visit(Sweep& sweep, const Stage& stage) {
    if (!is_product_sum(stage) || stage.term().op() != Op::Mul) return;
    const bool is_real = stage.buffer->type.is_float();
    if (is_real && product(axis_extents(stage.reduce)).as_int().value_or(INT64_MAX) > kMostTerms)
      return;
    std::vector<Dequantizer> parts;
    for (const Expr& operand : stage.factors()) {
      std::optional<Dequantizer> part =
          operand.op() == Op::Load ? coded(sweep, operand) : std::nullopt;
      if (!part || (is_real && part->factor.load.type().bits > 8)) return;
      const std::vector<Var> terms = axis_vars(stage.reduce);
      if (uses_any(part->factor.zero, terms) || (is_real && uses_any(part->scale, terms))) return;
      parts.push_back(*part);
    }
    const Expr term = parts[0].factor.value() * parts[1].factor.value();
    if (!is_real) return sweep.set_term(term);
    const Buffer sums = sweep.add_like(stage, term);
    sweep.set_value(cast(kFloat32, sums[stage.indices]) * (parts[0].scale * parts[1].scale));
  }

 private:
  /// The element as a dequantised code, if it is one.
  std::optional<Dequantizer> coded(Sweep& sweep, const Expr& load) {
    const Stage* stage = sweep.producer(load->buffer);
    if (stage == nullptr) return std::nullopt;
    if (!forms_.contains(load->buffer)) forms_[load->buffer] = form_of(sweep, *stage);
    const std::optional<Dequantizer>& form = forms_.at(load->buffer);
    if (!form) return std::nullopt;
    const auto at_load = [&](const Expr& part) {
      Stage own = *stage;
      own.value = part;
      return part ? own.value_at(load->args) : part;
    };
    return Dequantizer{{at_load(form->factor.load), at_load(form->factor.zero)},
                       at_load(form->scale)};
  }

  /// A stage that only moves dequantised codes gets a twin that moves the codes.
  std::optional<Dequantizer> form_of(Sweep& sweep, const Stage& stage) {
    if (std::optional<Dequantizer> own = match_dequantizer(stage)) {
      // The parameters for each channel of a 1x1 filter are indexed by its taps too.
      const VarMap units = first_point(
          filter(stage.spatial, [](const Axis& axis) { return axis.domain.extent.as_int() == 1; }));
      if (own->scale) own->scale = substitute(own->scale, units);
      Expr& zero = own->factor.zero;
      zero = substitute(zero, units);
      // Most often it is 0 for all channels.
      if (zero.op() == Op::Cast) zero = cast(kInt32, sweep.settle(zero.arg(0), stage.spatial));
      return own;
    }
    if (stage.reduction || !only_moves_data(stage.value)) return std::nullopt;
    const Exprs loads = moved_loads(stage.value);
    std::optional<Dequantizer> form = loads.empty() ? std::nullopt : coded(sweep, loads[0]);
    if (!form) return std::nullopt;
    const DType type = form->factor.load.type();
    const Expr zero = form->factor.zero;
    const Expr zero_code = form->factor.zero_code();
    // Outside its arm of a choice, the index of a scale might be out of range.
    bool fits = stage.value.op() == Op::Load ||
                (zero_code && !uses_any(zero, axis_vars(stage.spatial)) &&
                 !(form->scale && uses_any(form->scale, axis_vars(stage.spatial))));
    const Expr codes = map_moved(stage.value, [&](const Expr& leaf) {
      const std::optional<Dequantizer> part = leaf->buffer ? coded(sweep, leaf) : std::nullopt;
      if (part && part->scale == form->scale && part->factor.zero == zero &&
          part->factor.load.type() == type)
        return part->factor.load;
      fits &= !leaf->buffer && leaf->scalar().real() == 0;
      return zero_code ? zero_code : form->factor.load;
    });
    if (!fits) return std::nullopt;
    form->factor.load = sweep.add_like(stage, codes)[stage.indices];
    return form;
  }

  /// In terms of the axes of each value's stage.
  std::map<Buffer, std::optional<Dequantizer>> forms_;
};

}  // namespace

Graph multiply_codes(Graph graph) {
  Multiplier multiplier;
  return Sweep::over(std::move(graph),
                     [&](Sweep& sweep, const Stage& stage) { multiplier.visit(sweep, stage); });
}

}  // namespace tw
