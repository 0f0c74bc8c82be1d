#pragma once

#include "arith/analyzer.h"

namespace tw {

/// Inverts splits and fusions. Given that each of `indices` equals the value at the same position,
/// returns an expression in those values for every unknown that they determine.
/// `context` must bind the unknowns. All other variables are taken as fixed.
VarMap solve(const Exprs& indices, const Exprs& values, const std::vector<Var>& unknowns,
             const Analyzer& context);

/// The unknowns that must be equal wherever the indices are.
std::vector<Var> determined_by(const Exprs& indices, const std::vector<Var>& unknowns,
                               const Analyzer& context);

}  // namespace tw
