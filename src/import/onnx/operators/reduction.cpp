#include "import/onnx/operator.h"
#include "ops/reductions.h"
#include "ops/updates.h"

namespace tw::onnx {
namespace {

using Reduce = std::function<Buffer(GraphBuilder&, const Buffer&, const Axes&, bool keep_dims)>;

NodeImporter along_axes(const Reduce& build) {
  return [build](NodeView& node) {
    const Buffer& x = node.input(0);
    const Dims given = node.constants("axes", 1).value_or(Dims());
    const bool empty_means_all = node.integer("noop_with_empty_axes", 0) == 0;
    const Axes axes =
        given.empty() && empty_means_all ? axis_range(0, x.rank()) : resolve_axes(given, x.rank());
    return build(node.graph, x, axes, node.integer("keepdims", 1) != 0);
  };
}

NodeImporter over_space(const Reduce& build) {
  return [build](NodeView& node) {
    require_rank(node.input(0), 2, SIZE_MAX, "the input");
    return build(node.graph, node.input(0), axis_range(2, node.input(0).rank()), true);
  };
}

Reduce plain(Reducer reducer) {
  return [reducer](GraphBuilder& graph, const Buffer& x, const Axes& axes, bool keep_dims) {
    return reduce(graph, x, reducer, axes, keep_dims);
  };
}

Reduce norm_of(int64_t p) {
  return [p](GraphBuilder& graph, const Buffer& x, const Axes& axes, bool keep_dims) {
    return norm(graph, x, p, axes, keep_dims);
  };
}

Outputs running_log_sum_exp(NodeView& node) {
  const Buffer& x = node.input(0);
  return accumulate_log_sum_exp(node.graph, x, resolve_axis(node.integer("axis", 0), x.rank()));
}

NodeImporter position(Reducer extreme) {
  return [extreme](NodeView& node) {
    const Buffer& x = node.input(0);
    return position_of(node.graph, x, extreme, resolve_axis(node.integer("axis", 0), x.rank()),
                       node.integer("keepdims", 1) != 0, node.integer("select_last_index", 0) != 0);
  };
}

}  // namespace

OperatorTable reduction_operators() {
  return {
      {"ArgMax", position(Reducer::Max)},
      {"ArgMin", position(Reducer::Min)},
      {"GlobalAveragePool", over_space(mean)},
      {"GlobalLpPool",
       [](NodeView& node) { return over_space(norm_of(node.integer("p", 2)))(node); }},
      {"GlobalMaxPool", over_space(plain(Reducer::Max))},
      {"LogCumSumExp", running_log_sum_exp},
      {"ReduceL1", along_axes(norm_of(1))},
      {"ReduceL2", along_axes(norm_of(2))},
      {"ReduceLogSum", along_axes(log_sum)},
      {"ReduceLogSumExp", along_axes(log_sum_exp)},
      {"ReduceMax", along_axes(plain(Reducer::Max))},
      {"ReduceMean", along_axes(mean)},
      {"ReduceMin", along_axes(plain(Reducer::Min))},
      {"ReduceProd", along_axes(plain(Reducer::Product))},
      {"ReduceSum", along_axes(plain(Reducer::Sum))},
      {"ReduceSumSquare", along_axes(sum_of_squares)},
  };
}

}  // namespace tw::onnx
