#include "graph/codes.h"

#include "ir/formulas.h"

namespace tw {

Expr nearest_code(DType type, const Expr& steps, const Expr& zero) {
  return cast(type, cast(kFloat32, round_to_even(steps)) + zero);
}

std::optional<Rounding> match_rounding(const Expr& e) {
  if (e.op() != Op::Cast || !e.type().is_integer() || e.type().bits > 16) return std::nullopt;
  const Expr& sum = e.arg(0);
  if (sum.op() != Op::Add || sum.type() != kFloat32 || sum.arg(0).op() != Op::Round)
    return std::nullopt;
  // Any other addend might not be whole.
  const Expr& zero = sum.arg(1);
  const bool is_code = zero.op() == Op::Const
                           ? cast(kFloat32, cast(e.type(), zero)) == zero
                           : zero.op() == Op::Cast && zero.arg(0).type() == e.type();
  return is_code ? std::optional(Rounding{e.type(), sum.arg(0).arg(0), zero}) : std::nullopt;
}

std::optional<Quantizer> match_quantizer(const Stage& stage) {
  const std::optional<Rounding> rounding = match_rounding(stage.value);
  if (!rounding || rounding->steps.op() != Op::Div) return std::nullopt;
  const Expr& number = rounding->steps.arg(0);
  if (number.op() != Op::Load || !stage.pairs_with(number)) return std::nullopt;
  return Quantizer{*rounding, number, rounding->steps.arg(1)};
}

std::optional<Dequantizer> match_dequantizer(const Stage& stage) {
  const Expr& value = stage.value;
  const bool is_scaled =
      value.op() == Op::Mul && value.type() == kFloat32 && value.arg(0).op() == Op::Cast;
  const std::optional<IntegerFactor> factor =
      match_integer_factor(is_scaled ? value.arg(0).arg(0) : value);
  if (stage.reduction || !factor || !stage.pairs_with(factor->load)) return std::nullopt;
  return Dequantizer{*factor, is_scaled ? value.arg(1) : Expr()};
}

Expr map_moved(const Expr& e, const std::function<Expr(const Expr&)>& f) {
  if (e.op() != Op::Select) return f(e);
  const Expr first = map_moved(e.arg(1), f);
  return select(e.arg(0), first, map_moved(e.arg(2), f));
}

Exprs moved_loads(const Expr& e) {
  if (e.op() == Op::Select) return concat(moved_loads(e.arg(1)), moved_loads(e.arg(2)));
  return e->buffer ? Exprs{e} : Exprs();
}

}  // namespace tw
