#pragma once

// One call of an ATen operator, as its converter sees it. PyTorch has checked the arguments, and
// says what type and shape each result has.

#include <nlohmann/json_fwd.hpp>

#include "ops/axes.h"
#include "ops/random.h"

namespace tw::fx {

class FxScope;

using Tensors = std::vector<Buffer>;

class AtenCall {
 public:
  AtenCall(FxScope& scope, const nlohmann::json& node);

  // Arguments go by the names in the operator's schema.
  /// False for None, and for a name that this overload lacks.
  bool has(const char* name) const;
  bool is_tensor(const char* name) const;
  /// Null for None, in a list too. A number becomes a tensor without dimensions.
  Buffer tensor(const char* name = "self") const;
  Tensors tensors(const char* name) const;
  /// The same as the type that the operator computes in, which is float32 for narrow floats.
  Buffer widened(const char* name = "self") const;
  /// With one dimension if it has none, since PyTorch lets a scalar have an axis 0.
  Buffer with_axis(const char* name = "self") const;
  /// An index, a float64 or a bool, which may depend on sizes.
  Expr number(const char* name) const;
  Exprs sizes(const char* name) const;
  // These must be constants.
  int64_t integer(const char* name) const;
  double real(const char* name) const;
  bool flag(const char* name) const { return has(name) && integer(name) != 0; }
  Dims integers(const char* name) const;
  std::string text(const char* name) const;
  size_t axis(const Buffer& of, const char* name = "dim") const;
  /// One axis or a list of them. None and an empty list stand for all.
  Axes axes(const Buffer& of, const char* name = "dim") const;

  DType type(size_t result = 0) const;
  Exprs shape(size_t result = 0) const;
  size_t result_count() const;
  bool is_used(size_t result) const;
  /// For a comparison, the type that both sides are promoted to.
  DType common_type() const;
  /// Other noise than that of any other call, unless both have one "seed": two floats in [0, 1).
  NoiseSeed seed() const;

  GraphBuilder& graph;

 private:
  const nlohmann::json& argument(const char* name) const;

  FxScope& scope_;
  const nlohmann::json& node_;
};

/// It may give a result another type of the same kind, or drop or add extents of 1. One that is not
/// used may be null.
using Converter = std::function<Tensors(const AtenCall&)>;

struct AtenOperator {
  /// With spaces between them, such as "add.Tensor add.Scalar".
  std::string_view names;
  Converter convert;
};
using AtenTable = std::vector<AtenOperator>;

/// For a converter with one result.
template <class F>
Converter single(F convert) {
  return [convert = std::move(convert)](const AtenCall& call) { return Tensors{convert(call)}; };
}

// Each has a file in operators/.
AtenTable pointwise_operators();
AtenTable reduction_operators();
AtenTable view_operators();
AtenTable creation_operators();
AtenTable indexing_operators();
AtenTable product_operators();
AtenTable window_operators();
AtenTable normalization_operators();

}  // namespace tw::fx
