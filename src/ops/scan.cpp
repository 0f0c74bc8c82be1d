#include "ops/scan.h"

#include "ops/slicing.h"

namespace tw {

std::vector<Buffer> scan_tensors(GraphBuilder& graph, const std::vector<Buffer>& inputs,
                                 const std::vector<ScanAxis>& ins,
                                 const std::vector<ScanAxis>& outs, const ScanBody& body) {
  const size_t states = inputs.size() - ins.size();
  const std::vector<Buffer> scanned = slice(inputs, states);
  const Axes axes = map(axis_range(0, ins.size()),
                        [&](size_t i) { return resolve_axis(ins[i].axis, scanned[i].rank()); });
  Expr length = scanned[0]->shape[axes[0]];
  for (size_t i = 0; i < ins.size(); ++i)
    length = graph.unify(length, scanned[i]->shape[axes[i]], "the lengths of the scanned inputs");
  const auto position = [&](const ScanAxis& how, const Expr& index) {
    return how.is_reversed ? length - 1 - index : index;
  };
  const auto step = [&](const Var& index, std::vector<Buffer> arguments) {
    for (size_t i = 0; i < ins.size(); ++i) {
      arguments.push_back(
          slice_at(graph, scanned[i], axes[i], position(ins[i], index), scanned[i]->type));
    }
    const std::vector<Buffer> results = body(index, arguments);
    return Iteration{slice(results, 0, states), slice(results, states)};
  };
  Iteration last = graph.loop(length, true, slice(inputs, 0, states), step);
  for (size_t i = 0; i < outs.size(); ++i) {
    const Buffer& whole = last.stacked[i];
    const size_t axis = resolve_axis(outs[i].axis, whole.rank());
    const Exprs shape = insert_at(slice(whole->shape, 1), axis, length);
    last.carried.push_back(graph.compute(shape, [&](const Exprs& at) {
      return whole[concat({position(outs[i], at[axis])}, drop(at, {axis}))];
    }));
  }
  return last.carried;
}

}  // namespace tw
