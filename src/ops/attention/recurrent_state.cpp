#include "ops/attention/recurrent_state.h"

#include <numeric>

#include "ops/movement.h"
#include "ops/stage_group.h"

namespace tw {
namespace {

constexpr int64_t kRunEntries = 3;
// A task's part of a state stays in the first cache from one row to the next.
constexpr int64_t kChannelsPerTask = 512;
constexpr int64_t kValuesPerTask = 32;

/// Adds the stages that take one row into one `part` of a state, whose elements `state` gives.
using RowStep = std::function<void(StageGroup& stages, const Expr& row, const Exprs& part,
                                   const ElementRule& state)>;

/// A state has independent `parts`, each of this `shape`.
void scan_runs(GraphBuilder& graph, const std::string& name, const RunTable& table,
               const Exprs& parts, const Exprs& shape, const RowStep& step) {
  const Buffer states =
      graph.input(name + ".state", kFloat32, concat(concat({table.slots}, parts), shape));
  const Expr& rows = table.saves->shape[0];
  const Exprs extents = concat({table.runs->shape[0] / kRunEntries}, parts);
  add_tasks(graph, extents, [&](StageGroup& run, const Exprs& task) {
    const auto entry = [&](int64_t index) { return table.runs[{task[0] * kRunEntries + index}]; };
    const auto in_slot = [&](const Expr& slot) -> ElementRule {
      return
          [&, slot](const Exprs& at) { return states[concat(with_items(task, {0}, {slot}), at)]; };
    };
    const ElementRule own = in_slot(run.name_index(entry(0), table.slots));
    run.repeat(run.name_index(entry(2), rows + 1), [&](StageGroup& stages, const Expr& index) {
      const Expr row = entry(1) + index;
      step(stages, stages.name_index(row, rows), slice(task, 1), own);
      const ElementRule saved = in_slot(stages.name_index(table.saves[{row}], table.slots));
      stages.repeat(stages.name_index(minimum(table.saves[{row}], 1), 2),
                    [&](StageGroup& saving, const Expr&) { saving.store(shape, saved, own); });
    });
  });
}

}  // namespace

// The state is a ring of the last inputs, so that a row writes only its own.
Buffer carried_convolution(GraphBuilder& graph, const std::string& name, const Buffer& x,
                           const Buffer& weights, const Buffer& positions, const RunTable& table) {
  const int64_t channels = x->shape[1].as_int().value();
  const int64_t taps = weights->shape[1].as_int().value();
  const int64_t width = std::gcd(channels, kChannelsPerTask);
  const Buffer filter = transpose(graph, weights, {1, 0});
  Buffer result = graph.declare(kFloat32, x->shape);
  const auto step = [&](StageGroup& stages, const Expr& row, const Exprs& part,
                        const ElementRule& ring) {
    const auto channel = [&](const Exprs& at) { return part[0] * width + at[0]; };
    const auto place = [&](int64_t tap) { return (positions[{row}] + tap + 1) % taps; };
    stages.store(
        {width}, [&](const Exprs& at) { return ring({place(taps - 1), at[0]}); },
        [&](const Exprs& at) { return x[{row, channel(at)}]; });
    stages.store(
        {width}, [&](const Exprs& at) { return result[{row, channel(at)}]; },
        [&](const Exprs& at) {
          Expr sum = make_const(kFloat32, 0);
          for (int64_t tap = 0; tap < taps; ++tap)
            sum = multiply_add(ring({place(tap), at[0]}), filter[{tap, channel(at)}], sum);
          return sum;
        });
  };
  scan_runs(graph, name, table, {channels / width}, {taps, width}, step);
  return result;
}

// With S the state, r the retention and d = rate (v - r S'k), the next state is r S + k d'. What
// that recalls for q is r S'q + (k . q) d, so one pass over S serves both the key and the query.
Buffer gated_delta_rule(GraphBuilder& graph, const std::string& name, const GatedDeltas& inputs,
                        const RunTable& table) {
  const Exprs& shape = inputs.values->shape;
  const Expr& depth = inputs.keys->shape[2];
  const int64_t width = std::gcd(shape[2].as_int().value(), kValuesPerTask);
  const Buffer probes = stack(graph, {inputs.keys, inputs.queries}, 2);
  const Buffer overlaps =
      graph.reduce(inputs.rate->shape, Reducer::Sum, {depth}, [&](const Exprs& at, const Exprs& k) {
        return inputs.keys[concat(at, k)] * inputs.queries[concat(at, k)];
      });
  Buffer result = graph.declare(kFloat32, shape);
  const auto step = [&](StageGroup& stages, const Expr& row, const Exprs& part,
                        const ElementRule& state) {
    const Exprs head = {row, part[0]};
    const auto feature = [&](const Exprs& at) { return concat(head, {part[1] * width + at[0]}); };
    const Expr retention = inputs.retention[head];
    const Buffer recalled = stages.reduce(
        "recalled", {2, width}, Reducer::Sum, {depth}, [&](const Exprs& at, const Exprs& k) {
          return probes[concat(head, {at[0], k[0]})] * state({k[0], at[1]});
        });
    const Buffer delta = stages.compute("delta", {width}, [&](const Exprs& at) {
      return (inputs.values[feature(at)] - retention * recalled[{0, at[0]}]) * inputs.rate[head];
    });
    stages.store(
        {width}, [&](const Exprs& at) { return result[feature(at)]; },
        [&](const Exprs& at) {
          return multiply_add(overlaps[head], delta[at], retention * recalled[{1, at[0]}]);
        });
    stages.store({depth, width}, state, [&](const Exprs& at) {
      return multiply_add(probes[concat(head, {0, at[0]})], delta[{at[1]}], retention * state(at));
    });
  };
  scan_runs(graph, name, table, {shape[1], shape[2] / width}, {depth, width}, step);
  return result;
}

}  // namespace tw
