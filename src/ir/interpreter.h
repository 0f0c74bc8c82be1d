#pragma once

// The judge of every primitive, rule and pass: plain, slow and strict.

#include "ir/stmt.h"
#include "support/tensor.h"

namespace tw {

using Argument = std::variant<Tensor, Scalar>;

/// Runs a function, before or after lowering, with one argument per parameter. An extent that is a
/// bare variable takes its value from the argument; `sizes` gives the value of any other.
/// Fails on an access out of bounds, an axis outside its domain, or a read of an element of a
/// temporary that nothing has written.
void interpret(const Function& func, const std::vector<Argument>& arguments,
               const std::map<Var, int64_t>& sizes = {});

/// The value of an expression without loads, given the values of its variables.
Scalar evaluate(const Expr& e, const std::map<Var, int64_t>& sizes = {});

}  // namespace tw
