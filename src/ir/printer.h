#pragma once

#include "ir/stmt.h"

namespace tw {

/// The function as TensorIR script. If `marked` is one of its loops or blocks, a line of carets
/// underlines it.
std::string to_script(const Function& func, const Stmt& marked = {});
std::string to_script(const Stmt& stmt);
std::string to_script(const Expr& e);
/// "(n, 3, h + 2)", as Python prints a tuple.
std::string format_shape(const Exprs& shape);

}  // namespace tw
