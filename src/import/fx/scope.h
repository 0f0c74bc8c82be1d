#pragma once

// The tensors and the symbols of an FX graph, by name. importer.h has the format.

#include <nlohmann/json.hpp>

#include "ops/axes.h"
#include "ops/random.h"

namespace tw::fx {

using FxJson = nlohmann::json;

DType type_named(const FxJson& name);

class FxScope {
 public:
  Expr number(const FxJson& argument);
  /// Null for None.
  Buffer tensor(const FxJson& argument) const;
  Exprs shape(const FxJson& declared);
  NoiseSeed next_seed();

  /// Whether all its symbols have values.
  bool knows(const FxJson& formula) const;
  /// Gives a formula that is not known this value. A known one must equal it.
  void bind(const FxJson& formula, const Expr& value);

  GraphBuilder graph;
  std::map<std::string, std::vector<Buffer>> tensors;
  /// An int64 that differs from call to call, or null.
  Buffer seed;

 private:
  Expr evaluate(const FxJson& formula);
  /// From the value of 2 * n + 1, that of n.
  void solve(const FxJson& formula, const Expr& value);

  std::map<FxJson, Expr> formulas_;
  uint32_t draws_ = 0;
};

}  // namespace tw::fx
