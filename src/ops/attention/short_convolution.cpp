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

Buffer paged_convolution(GraphBuilder& graph, const std::string& name, const Buffer& x,
                         const Buffer& weights, const Expr& pages, const PageTable& table) {
  const Expr& channels = x->shape[1];
  const int64_t taps = weights->shape[1].as_int().value();
  const Buffer filter = transpose(graph, weights, {1, 0});
  const Buffer state = graph.input(name + ".inputs", kFloat32, {pages, kCachePage, channels});
  const auto stored = [&](StageGroup& stages, const Expr& row, const Expr& position) -> Row {
    const Expr page = stages.name_index(table.page(row, position / kCachePage), pages);
    const Expr slot = stages.name_index(position % kCachePage, kCachePage);
    return [=](const Expr& channel) { return state[{page, slot, channel}]; };
  };
  add_tasks(graph, {table.rows()}, [&](StageGroup& stages, const Exprs& task) {
    const Row own = stored(stages, task[0], table.position(task[0]));
    stages.store(
        {channels}, [&](const Exprs& at) { return own(at[0]); },
        [&](const Exprs& at) { return x[{task[0], at[0]}]; });
  });
  return store_rows(graph, table.rows(), channels, [&](StageGroup& stages, const Expr& row) -> Row {
    const Expr earlier = stages.name_index(minimum(table.position(row), taps - 1), taps);
    std::vector<Row> inputs;
    for (int64_t back = taps - 1; back >= 0; --back)
      inputs.push_back(stored(stages, row, maximum(table.position(row) - back, 0)));
    return [=](const Expr& channel) {
      Expr sum = make_const(kFloat32, 0);
      for (int64_t tap = 0; tap < taps; ++tap) {
        const Expr input = select(le(taps - 1 - tap, earlier), inputs[tap](channel), 0.0);
        sum = multiply_add(input, filter[{tap, channel}], sum);
      }
      return sum;
    };
  });
}

}  // namespace tw
