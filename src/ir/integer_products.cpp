#include "ir/integer_products.h"

#include "ir/bytes.h"
#include "ir/formulas.h"
#include "ir/usage.h"

namespace tw {
namespace {

/// What `e` is made from by casts that keep its value.
Expr before_widening(const Expr& e) {
  if (e.op() != Op::Cast) return e;
  const DType from = e.arg(0).type();
  const bool keeps_value = from.is_integer() && e.type().is_integer() &&
                           from.bits < e.type().bits && (e.type().is_signed() || !from.is_signed());
  return keeps_value ? before_widening(e.arg(0)) : e;
}

std::optional<IntegerFactor> match_clamped(const Expr& e) {
  const Exprs loads = loads_in(e);
  if (e.type() != kInt32 || loads.empty() || loads[0].type() != kInt8) return std::nullopt;
  const IntegerFactor factor{loads[0], e.op() == Op::Sub ? e.arg(1) : make_const(kInt32, 0), true};
  return factor.value() == e ? std::optional(factor) : std::nullopt;
}

}  // namespace

Expr IntegerFactor::code() const {
  return is_clamped ? clamp(load, -kSmallByte, kSmallByte) : load;
}

Expr IntegerFactor::zero_code() const {
  const Expr code = zero.op() == Op::Const ? cast(load.type(), zero) : before_widening(zero);
  return code.type() == load.type() && cast(kInt32, code) == zero ? code : Expr();
}

bool IntegerFactor::fits_short() const {
  if (load.type().bits > 8) return load.type() == kInt16 && zero.as_int() == 0;
  return zero_code() || before_widening(zero).type().bits <= 8;
}

std::optional<IntegerFactor> match_integer_factor(const Expr& e) {
  if (e.type() != kInt32) return std::nullopt;
  const bool has_zero = e.op() == Op::Sub;
  const Expr load = before_widening(has_zero ? e.arg(0) : e);
  if (load.op() != Op::Load || !load.type().is_integer() || load.type().bits > 16)
    return std::nullopt;
  return IntegerFactor{load, has_zero ? e.arg(1) : make_const(kInt32, 0)};
}

std::vector<IntegerFactor> integer_factors(const Stage& stage) {
  if (!is_product_sum(stage) || stage.term().op() != Op::Mul) return {};
  std::vector<IntegerFactor> found;
  for (const Expr& operand : stage.factors()) {
    std::optional<IntegerFactor> factor = match_integer_factor(operand);
    if (!factor && !found.empty()) factor = match_clamped(operand);
    if (!factor || uses_any(factor->zero, axis_vars(stage.reduce))) return {};
    found.push_back(*factor);
  }
  return found;
}

}  // namespace tw
