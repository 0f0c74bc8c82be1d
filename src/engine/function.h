#pragma once

// A single loop-IR function, compiled as a graph of one node.

#include "execute/model.h"
#include "graph/graph.h"
#include "schedule/schedule.h"
#include "target/target.h"

namespace tw {

struct FunctionOptions {
  /// Whether the loops are compiled as they are, without the rules. They always are if one of them
  /// is parallel, vectorized or unrolled.
  bool is_scheduled = false;
  /// Parameters that are fixed now, by name. They leave the signature, and are packed once.
  std::map<std::string, Tensor> constants;
};

/// The parameters that are not constant.
std::vector<Parameter> signature_of(const Function& func, const FunctionOptions& options = {});
/// For each parameter, the position of its argument, if `positional` ones come before the `named`.
std::vector<size_t> order_arguments(const std::vector<Parameter>& signature, size_t positional,
                                    const std::vector<std::string>& named);
void check_argument_count(const std::vector<Parameter>& signature, size_t count);

/// `interpret`, on the arguments that `call_kernel` takes.
void interpret_views(const Function& func, std::span<const TensorView> arguments);

/// The schedule that `func` is compiled with.
Schedule choose_schedule(const Function& func, const Target& target);

/// Every parameter that is not constant becomes an input, outputs and scalars too.
Graph graph_of(const Function& func, const FunctionOptions& options);

/// Runs a kernel's model on one argument per parameter. A scalar is an array without dimensions.
void call_kernel(const Model& model, const std::vector<Parameter>& signature,
                 std::span<const TensorView> arguments);

}  // namespace tw
