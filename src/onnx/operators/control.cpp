// If, Loop and Scan.

#include "graph/ops/movement.h"
#include "onnx/scope.h"

namespace tw::onnx {
namespace {

constexpr int64_t kMaxUnrolled = 1024;

Expr only_element(const GraphBuilder& graph, const Buffer& value, DType type,
                  std::string_view what) {
  if (value->type != type) fail("{} must be {}, but is {}", what, type.name(), value->type.name());
  if (graph.prove(ne(value.size(), 1))) fail("{} must have one element", what);
  return graph.fold(value[Exprs(value.rank(), 0)]);
}

Expr condition_in(GraphBuilder& graph, const Buffer& value) {
  graph.require(eq(value.size(), 1), "the condition must have one element, but has {}",
                {value.size()});
  return only_element(graph, value, kBool, "the condition");
}

std::vector<Buffer> tensors_of(const Values& values) {
  return map(values, [](const Value& value) { return value.tensor(); });
}

Values values_of(const std::vector<Buffer>& tensors) { return map(tensors, Value::of); }

/// A loop that carries sequences is written out, since their lengths must be known.
Values unrolled_loop(NodeView& node, const Expr& count, Expr proceed, Values carried,
                     const std::function<Values(const Expr&, const Values&, Expr&)>& step) {
  std::vector<std::vector<Buffer>> stacks;
  for (int64_t index = 0;; ++index) {
    const Expr runs = node.graph.simplify(lt(index, count) & proceed);
    if (is_false(runs)) break;
    if (!is_true(runs) || index == kMaxUnrolled) {
      const std::string why =
          fmt::format("a loop that carries a sequence must run a fixed number of times, {} at most",
                      kMaxUnrolled);
      if (!count.as_int()) node.graph.demand_constant(node.input(0), why);
      throw Error(why);
    }
    const Values results = step(index, carried, proceed);
    stacks.resize(results.size() - carried.size());
    for (size_t i = 0; i < stacks.size(); ++i) {
      const Buffer& part = results[carried.size() + i].tensor();
      stacks[i].push_back(reshape(node.graph, part, concat({1}, part->shape)));
    }
    carried = slice(results, 0, carried.size());
  }
  for (const auto& parts : stacks) carried.push_back(Value::of(concatenate(node.graph, parts, 0)));
  return carried;
}

Values loop(NodeView& node, const Values& inputs, const Scope& scope) {
  GraphBuilder& graph = node.graph;
  const GraphProto& body = node.subgraph("body");
  const Values initial = slice(inputs, 2);
  if (body.outputs.size() <= initial.size())
    fail("the body must give the condition and {} carried values", initial.size());
  if (node.has_input(0))
    graph.require(eq(node.input(0).size(), 1), "the trip count must have one element");
  const Expr count =
      node.has_input(0) ? only_element(graph, node.input(0), kInt64, "the trip count") : INT64_MAX;
  const Expr starts = node.has_input(1) ? condition_in(graph, node.input(1)) : true;
  const auto step = [&](const Expr& index, const Values& carried, Expr& proceed) {
    const Values results = scope.call(
        body,
        concat(values_of({graph.literal(kInt64, {}, {index}), graph.literal(kBool, {}, {true})}),
               carried));
    // With a trip count and no condition, the specification ignores the body's.
    if (node.has_input(1) || !node.has_input(0)) proceed = condition_in(graph, results[0].tensor());
    return slice(results, 1);
  };
  const auto is_tensor = [](const Value& value) { return value.kind == Value::Kind::Tensor; };
  if (!std::ranges::all_of(initial, is_tensor))
    return unrolled_loop(node, count, starts, initial, step);
  const Iteration last = graph.loop(count, starts, tensors_of(initial),
                                    [&](const Var& index, const std::vector<Buffer>& carried) {
                                      Expr proceed = true;
                                      const std::vector<Buffer> results =
                                          tensors_of(step(index, values_of(carried), proceed));
                                      return Iteration{slice(results, 0, carried.size()),
                                                       slice(results, carried.size()), proceed};
                                    });
  return values_of(concat(last.carried, last.stacked));
}

/// How one input of a Scan is taken apart, or one output is put together.
struct ScanAxis {
  int64_t axis = 0;
  bool is_reversed = false;
};

std::vector<ScanAxis> scan_axes(NodeView& node, const std::string& axes_name,
                                const std::string& directions_name, size_t count) {
  const Dims axes = node.integers(axes_name, Dims(count, 0));
  const Dims directions = node.integers(directions_name, Dims(count, 0));
  if (axes.size() != count || directions.size() != count)
    fail("'{}' and '{}' must have {} entries", axes_name, directions_name, count);
  return map(axis_range(0, count), [&](size_t i) { return ScanAxis{axes[i], directions[i] != 0}; });
}

using TensorFunction = std::function<std::vector<Buffer>(const std::vector<Buffer>&)>;

/// `inputs` are the states and then the scanned tensors, and so are the arguments of `body`.
std::vector<Buffer> scan_tensors(GraphBuilder& graph, const std::vector<Buffer>& inputs,
                                 const std::vector<ScanAxis>& ins,
                                 const std::vector<ScanAxis>& outs, const TensorFunction& body) {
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
      arguments.push_back(graph.compute(drop(scanned[i]->shape, {axes[i]}), [&](Exprs at) {
        at.insert(at.begin() + static_cast<std::ptrdiff_t>(axes[i]), position(ins[i], index));
        return scanned[i][at];
      }));
    }
    const std::vector<Buffer> results = body(arguments);
    return Iteration{slice(results, 0, states), slice(results, states)};
  };
  Iteration last = graph.loop(length, true, slice(inputs, 0, states), step);
  for (size_t i = 0; i < outs.size(); ++i) {
    const Buffer& whole = last.stacked[i];
    const size_t axis = resolve_axis(outs[i].axis, whole.rank());
    Exprs shape = slice(whole->shape, 1);
    shape.insert(shape.begin() + static_cast<std::ptrdiff_t>(axis), length);
    last.carried.push_back(graph.compute(shape, [&](const Exprs& at) {
      return whole[concat({position(outs[i], at[axis])}, drop(at, {axis}))];
    }));
  }
  return last.carried;
}

Values scan(NodeView& node, const Values& inputs, const Scope& scope) {
  const GraphProto& body = node.subgraph("body");
  const bool is_batched = node.opset < 9;
  if (is_batched && node.has_input(0)) fail("sequence_lens is not supported");
  const std::vector<Buffer> tensors = tensors_of(slice(inputs, is_batched ? 1 : 0));
  const auto count = static_cast<size_t>(node.integer("num_scan_inputs"));
  if (count < 1 || count > tensors.size())
    fail("'num_scan_inputs' must be from 1 to {}", tensors.size());
  const size_t states = tensors.size() - count;
  if (body.outputs.size() < states) fail("the body must give {} states", states);
  const auto ins = scan_axes(node, "scan_input_axes",
                             is_batched ? "directions" : "scan_input_directions", count);
  const auto outs =
      scan_axes(node, "scan_output_axes", "scan_output_directions", body.outputs.size() - states);
  const auto scan_one = [&](const std::vector<Buffer>& operands) {
    return scan_tensors(node.graph, operands, ins, outs, [&](const std::vector<Buffer>& arguments) {
      return tensors_of(scope.call(body, values_of(arguments)));
    });
  };
  if (!is_batched) return values_of(scan_one(tensors));
  return values_of(scan_tensors(node.graph, tensors, std::vector<ScanAxis>(tensors.size()),
                                std::vector<ScanAxis>(body.outputs.size()), scan_one));
}

}  // namespace

Values choose(NodeView& node, const std::function<Values(const GraphProto&)>& arm) {
  // Sequences cross the branch as their tensors, so both arms must have the same outline.
  Values outline;
  bool has_outline = false;
  bool is_mismatched = false;
  const auto flat_arm = [&](const GraphProto& body) {
    return [&] {
      const Values results = arm(body);
      const auto is_alike = [](const Value& a, const Value& b) {
        return a.kind == b.kind && a.tensors.size() == b.tensors.size();
      };
      is_mismatched |= has_outline && !std::ranges::equal(outline, results, is_alike);
      outline = results;
      has_outline = true;
      std::vector<Buffer> flat;
      for (const Value& result : results) flat = concat(std::move(flat), result.tensors);
      return flat;
    };
  };
  const std::vector<Buffer> flat = node.graph.branch(condition_in(node.graph, node.input(0)),
                                                     flat_arm(node.subgraph("then_branch")),
                                                     flat_arm(node.subgraph("else_branch")));
  if (is_mismatched) throw ArmsDiffer("the branches give values of different kinds or lengths");
  auto next = flat.begin();
  for (Value& value : outline) {
    for (Buffer& tensor : value.tensors) tensor = *next++;
  }
  return outline;
}

StructureTable control_operators() {
  return {
      {"If",
       [](NodeView& node, const Values&, const Scope& scope) {
         return choose(node, [&](const GraphProto& arm) { return scope.call(arm, {}); });
       }},
      {"Loop", loop},
      {"Scan", scan},
  };
}

}  // namespace tw::onnx
