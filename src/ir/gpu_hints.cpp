#include "ir/gpu_hints.h"

namespace tw {

Expr narrow_form(const Expr& e) {
  if (e.type().bits < kFloat32.bits) return e;
  if (e.op() == Op::Cast) {
    const DType from = e.arg(0).type();
    const bool is_exact = !from.is_bool() && from.is_float() == e.type().is_float();
    return is_exact && from.bits < kFloat32.bits ? e.arg(0) : e;
  }
  if (e.op() != Op::Select) return e;
  Exprs arms = {narrow_form(e.arg(1)), narrow_form(e.arg(2))};
  for (size_t at = 0; at < 2; ++at) {
    if (arms[at].op() == Op::Const && arms[at]->scalar().bits == 0)
      arms[at] = make_const(arms[1 - at].type(), 0);
  }
  return arms[0].type() == arms[1].type() ? select(e.arg(0), arms[0], arms[1]) : e;
}

}  // namespace tw
