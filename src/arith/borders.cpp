#include "arith/borders.h"

#include "arith/polynomial.h"
#include "ir/traverse.h"
#include "ir/usage.h"

namespace tw {

std::optional<BorderedIndex> border_of(const Expr& index, const Var& var) {
  const Op op = index.op();
  const bool is_clamp = op == Op::Min || op == Op::Max;
  if (!is_index(index) || (!is_clamp && op != Op::Abs && op != Op::FloorMod)) return std::nullopt;
  const Exprs moving = filter(index->args, [&](const Expr& arg) { return uses(arg, var); });
  if (moving.size() != 1) return std::nullopt;
  const Expr& plain = moving[0];
  if (op == Op::Abs) return BorderedIndex{plain, le(0, plain)};
  const Expr& limit = index.arg(1 - index_of(index->args, plain));
  if (is_clamp) return BorderedIndex{plain, op == Op::Min ? le(plain, limit) : le(limit, plain)};
  const bool steps_by_one = plain == index.arg(0) && stride_along(Polynomial::of(plain), var) == 1;
  if (!steps_by_one) return std::nullopt;
  return BorderedIndex{plain, le(0, plain) & lt(plain, limit)};
}

Expr away_from_borders(const Expr& e, const Var& var) {
  return rewrite(e, [&](const Expr& index) {
    const std::optional<BorderedIndex> border = border_of(index, var);
    return border && index.op() != Op::FloorMod ? border->plain : index;
  });
}

}  // namespace tw
