#pragma once

// TVM's rules for mixing types, on top of an IR whose indices are all int64.

#include "ir/expr.h"

namespace tw::script {

/// An expression, and the type that the script gives it. The two differ for indices, which are
/// held as int64, and for bare numbers, which are held as int64 or float64. So arithmetic on
/// indices alone stays in int64, and an index takes its declared type when it meets data.
struct Typed {
  Expr expr;
  DType declared;
  /// Whether Python alone computes it.
  bool bare = false;
};

inline Typed typed(const Expr& e) { return {e, e.type()}; }
Typed bare_number(const Expr& constant);
/// Reads a Python literal, in lower case and without underscores.
Typed read_number(std::string_view digits);

Expr as_index(const Typed& value);
Expr as_condition(const Typed& value);
/// A cast, which refuses a bare integer that the type cannot hold.
Expr convert(DType type, const Typed& value);

/// The type that wins among these.
DType common_type(const std::vector<Typed>& values);
/// Applies `op` once the operands have one type.
Typed operate(Op op, std::vector<Typed> operands);
Typed choose(const Typed& condition, const Typed& if_true, const Typed& if_false);
/// Applies a Python operator to one or two operands.
Typed apply_operator(std::string_view symbol, std::vector<Typed> operands);
/// The operation that `make_op` takes under this script name.
std::optional<Op> find_op(std::string_view name);

}  // namespace tw::script
