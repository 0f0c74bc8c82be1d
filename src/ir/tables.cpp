#include "ir/tables.h"

#include "ir/traverse.h"

namespace tw {

Expr make_table(const Var& axis, const Exprs& formulas) {
  Expr value = formulas.back();
  for (size_t i = formulas.size() - 1; i-- > 0;) value = select(eq(axis, i), formulas[i], value);
  return value;
}

bool is_table_axis(const Expr& value, const Var& axis, const Expr& extent) {
  constexpr int64_t kMaxFormulas = 9;
  if (extent.as_int().value_or(kMaxFormulas + 1) > kMaxFormulas) return false;
  bool found = false;
  walk(value,
       [&](const Expr& e) { found |= e.op() == Op::Eq && e.arg(0) == axis && e.arg(1).as_int(); });
  return found;
}

std::vector<Axis> table_axes(const Stage& stage) {
  return filter(stage.spatial, [&](const Axis& axis) {
    return is_table_axis(stage.value, axis.var, axis.domain.extent);
  });
}

}  // namespace tw
