// Attention is told by its formulas, whichever operators spelt it. With the element-wise stages put
// in, the weight of a value must come to exp(x - max x) / sum exp(x - max x), but for roundings.

#include "graph/passes/attention_match.h"

#include "arith/analyzer.h"
#include "arith/estimate.h"
#include "ir/gpu_hints.h"
#include "ir/traverse.h"
#include "ir/usage.h"

namespace tw {
namespace {

constexpr int kMostInlined = 100;

Expr without_roundings(Expr e) {
  while (e.op() == Op::Cast && e.arg(0).type().is_float()) e = Expr(e.arg(0));
  return e;
}

class AttentionMatcher {
 public:
  AttentionMatcher(const Sweep& sweep, const Stage& stage)
      : sweep_(sweep), stage_(stage), key_(stage.reduce[0]) {
    domain_.bind(concat(stage.spatial, stage.reduce));
  }

  std::optional<Attention> match(const Expr& weight, const Expr& value) {
    Attention found{.key = key_, .total = make_value_var("total", kFloat32)};
    const Expr whole = expand(weight, false);
    found.weight_type = narrow_form(whole).type();
    Expr share = without_roundings(whole);
    for (;
         share.op() == Op::Select && without_roundings(share.arg(1)) == make_const(share.type(), 0);
         share = without_roundings(share.arg(2))) {
      const Expr& test = share.arg(0);
      const bool is_nan_test = test == ne(share.arg(2), share.arg(2));
      if (!is_nan_test && uses(test, key_.var)) return {};
      // A softmax is NaN all along a row, or nowhere in it.
      found.blanks.push_back(is_nan_test ? ~lt(0.0, found.total) : test);
    }
    const Expr score = score_in(share);
    if (!score || !find_product(score, found)) return {};
    found.value_element = expand(value, true);
    return choose_axes(found, whole) ? std::optional(found) : std::nullopt;
  }

 private:
  /// Puts in the element-wise producers, or only those that move and widen.
  Expr expand(const Expr& e, bool only_moves) const {
    const ExprRewriter inline_load = [&](const Expr& part) {
      const Stage* producer = part.op() == Op::Load ? sweep_.producer(part->buffer) : nullptr;
      if (producer == nullptr || producer->reduction || --budget_ < 0) return part;
      const Expr plain = narrow_form(producer->value);
      // A constant stays as it has been worked out, unless it only widens another.
      const bool stays = sweep_.is_constant(part->buffer)
                             ? plain == producer->value || !is_move(plain)
                             : only_moves && !is_move(plain);
      return stays ? part : rewrite(producer->value_at(part->args), inline_load);
    };
    budget_ = kMostInlined;
    return domain_.simplify(rewrite(e, inline_load));
  }

  /// The term of the reduction that `load` reads, with `step` for its axis. Null if it is another.
  Expr term_of(const Expr& load, Reducer reducer, const Axis& step) const {
    const Stage* producer = load.op() == Op::Load ? sweep_.producer(load->buffer) : nullptr;
    if (producer == nullptr || !producer->reduction || producer->reduction->reducer != reducer ||
        producer->reduction->init != identity(reducer, load.type()) ||
        producer->reduce.size() != 1 ||
        !domain_.prove_equal(producer->reduce[0].domain.extent, step.domain.extent))
      return {};
    Stage point = *producer;
    point.reduction.reset();
    point.value = substitute(producer->term(), {{producer->reduce[0].var, step.var}});
    return point.value_at(load->args);
  }

  bool reduces_keys(const Expr& load, Reducer reducer, const Expr& term) const {
    const Expr own = uses(load, key_.var) ? Expr() : term_of(load, reducer, key_);
    return own && without_roundings(expand(own, false)) == term;
  }

  /// The x of a softmax, or null.
  Expr score_in(const Expr& share) const {
    Expr power;
    Expr total;
    if (share.op() == Op::Div) {
      std::tie(power, total) = std::pair(share.arg(0), share.arg(1));
    } else if (share.op() == Op::Mul && share.arg(1).op() == Op::Div &&
               share.arg(1).arg(0) == make_const(share.type(), 1)) {
      std::tie(power, total) = std::pair(share.arg(0), share.arg(1).arg(1));
    } else {
      return {};
    }
    power = without_roundings(power);
    total = without_roundings(total);
    // A rounded sum is taken unless it overflows.
    if (total.op() == Op::Select && without_roundings(total.arg(1)) == total.arg(2))
      total = Expr(total.arg(2));
    if (power.op() != Op::Exp || !reduces_keys(total, Reducer::Sum, power)) return {};
    const Expr gap = without_roundings(power.arg(0));
    if (gap.op() != Op::Sub || gap.type() != kFloat32) return {};
    const bool has_peak =
        reduces_keys(without_roundings(gap.arg(1)), Reducer::Max, without_roundings(gap.arg(0)));
    return has_peak ? gap.arg(0) : Expr();
  }

  bool find_product(const Expr& score, Attention& found) {
    for (const Expr& load : loads_in(score)) {
      const Stage* producer = sweep_.producer(load->buffer);
      if (producer == nullptr || !is_product_sum(*producer) || producer->reduce.size() != 1 ||
          load.type() != kFloat32 || !uses(load, key_.var) || !is_in_bounds(load))
        continue;
      found.feature = {make_index_var("feature"), AxisKind::Reduce, producer->reduce[0].domain};
      const Expr term = term_of(load, Reducer::Sum, found.feature);
      if (!term) continue;
      domain_.bind({found.feature});
      Exprs factors = map(term->args, [&](const Expr& factor) { return expand(factor, true); });
      if (uses(factors[0], key_.var)) std::swap(factors[0], factors[1]);
      if (uses(factors[0], key_.var)) continue;
      found.query_element = factors[0];
      found.key_element = factors[1];
      found.product = make_value_var("product", kFloat32);
      found.score =
          rewrite(score, [&](const Expr& e) { return e == load ? Expr(found.product) : e; });
      return true;
    }
    return false;
  }

  /// The product is worked out for every key, also where a mask would not look at it.
  bool is_in_bounds(const Expr& load) const {
    for (size_t dim = 0; dim < load->args.size(); ++dim) {
      if (!domain_.prove(le(0, load.arg(dim)) & lt(load.arg(dim), load->buffer->shape[dim])))
        return false;
    }
    return true;
  }

  bool choose_axes(Attention& found, const Expr& weight) const {
    const std::vector<Axis> rows = filter(stage_.spatial, [&](const Axis& axis) {
      return uses(found.query_element, axis.var) && !uses(found.key_element, axis.var) &&
             !uses(found.value_element, axis.var);
    });
    const std::vector<Axis> columns = filter(stage_.spatial, [&](const Axis& axis) {
      return uses(found.value_element, axis.var) && !uses(weight, axis.var);
    });
    if (rows.empty() || columns.empty()) return false;
    found.row =
        std::ranges::max(rows, {}, [](const Axis& axis) { return estimate(axis.domain.extent); });
    found.column = columns.back();
    found.batch = filter(stage_.spatial, [&](const Axis& axis) {
      return axis.var != found.row.var && axis.var != found.column.var;
    });
    return true;
  }

  const Sweep& sweep_;
  const Stage& stage_;
  Axis key_;
  Analyzer domain_;
  mutable int budget_ = 0;
};

}  // namespace

std::optional<Attention> match_attention(const Sweep& sweep, const Stage& stage) {
  if (!is_product_sum(stage) || stage.reduce.size() != 1 || stage.buffer->type != kFloat32)
    return {};
  const Exprs factors = stage.factors();
  std::optional<Attention> found = AttentionMatcher(sweep, stage).match(factors[0], factors[1]);
  return found ? found : AttentionMatcher(sweep, stage).match(factors[1], factors[0]);
}

}  // namespace tw
