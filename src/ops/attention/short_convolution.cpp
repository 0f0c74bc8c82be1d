#include "ops/attention/short_convolution.h"

#include "ops/attention/gates.h"
#include "ops/attention/linear_attention.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/reductions.h"

namespace tw {

Convolved causal_convolution(GraphBuilder& graph, const Buffer& x, const CausalFilter& filter,
                             const Buffer& past) {
  const Buffer& weights = filter.weights;
  const Expr history = graph.simplify((weights->shape[2] - 1) * filter.dilation);
  const Buffer whole = concatenate(
      graph, {state_or_zeros(graph, past, x->type, with_items(x->shape, {2}, {history})), x}, 2);
  const DType wide = accumulator_type(x->type);
  Buffer y = graph.reduce(
      x->shape, Reducer::Sum, {weights->shape[2]}, [&](const Exprs& at, const Exprs& tap) {
        return cast(wide, whole[{at[0], at[1], at[2] + tap[0] * filter.dilation}]) *
               cast(wide, weights[{at[1], 0, tap[0]}]);
      });
  if (filter.bias) y = along_axis(graph, Op::Add, y, filter.bias, 1);
  if (filter.applies_silu) y = elementwise(graph, {y}, [](const Exprs& v) { return silu(v[0]); });
  return {convert(graph, y, x->type), cut(graph, whole, {{2, x->shape[2], history}})};
}

GatedConvolution::GatedConvolution(GraphBuilder& graph, const std::string& name,
                                   const Buffer& weights, const Expr& pages, PageTable table)
    : table_(std::move(table)),
      filter_(transpose(graph, weights, {1, 0})),
      inputs_(graph.input(name + ".inputs", kFloat32, {pages, kCachePage, weights->shape[0]})) {}

Row GatedConvolution::inputs_at(StageGroup& stages, const Expr& row, const Expr& position) const {
  const Expr page = stages.name_index(table_.page(row, position / kCachePage), inputs_->shape[0]);
  const Expr slot = stages.name_index(position % kCachePage, kCachePage);
  return [=, inputs = inputs_](const Expr& channel) { return inputs[{page, slot, channel}]; };
}

RowRule GatedConvolution::apply(GraphBuilder& graph, const MatrixRule& parts) const {
  const Expr width = filter_->shape[1];
  add_tasks(graph, {table_.rows()}, [&](StageGroup& stages, const Exprs& task) {
    const Row own = inputs_at(stages, task[0], table_.position(task[0]));
    stages.store(
        {width}, [&](const Exprs& at) { return own(at[0]); },
        [&](const Exprs& at) { return parts(task[0], at[0]) * parts(task[0], 2 * width + at[0]); });
  });
  return [=, *this](StageGroup& stages, const Expr& row) -> Row {
    const int64_t taps = filter_->shape[0].as_int().value();
    const Expr earlier = stages.name_index(minimum(table_.position(row), taps - 1), taps);
    std::vector<Row> inputs;
    for (int64_t back = taps - 1; back >= 0; --back)
      inputs.push_back(inputs_at(stages, row, maximum(table_.position(row) - back, 0)));
    return [=, filter = filter_](const Expr& channel) {
      Expr sum = make_const(kFloat32, 0);
      for (int64_t tap = 0; tap < taps; ++tap) {
        const Expr input = select(le(taps - 1 - tap, earlier), inputs[tap](channel), 0.0);
        sum = multiply_add(input, filter[{tap, channel}], sum);
      }
      return parts(row, width + channel) * sum;
    };
  };
}

}  // namespace tw
