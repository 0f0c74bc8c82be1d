// If, Loop and Scan.

#include "import/onnx/scope.h"
#include "ops/creation.h"
#include "ops/movement.h"
#include "ops/scan.h"

namespace tw::onnx {
namespace {

constexpr int64_t kMaxUnrolled = 1024;
/// Each guess that is wrong costs a compilation.
constexpr int64_t kMaxGuessedIterations = 8;

/// The construct must be built again, since its ListJoiner has learnt something.
struct ListsChanged {};
/// An iteration gives a carried value another rank, or content where it had none.
struct OutlineChanged {};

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

/// The iterations from `first` on, as a loop of the plan.
Values loop_from(GraphBuilder& graph, int64_t first, const Expr& count, const Expr& proceed,
                 const Values& initial, const LoopStep& step) {
  for (ListJoiner lists;;) {
    const Values outline = lists.apply(graph, initial);
    const auto body = [&](const Var& index, const std::vector<Buffer>& carried) {
      Expr goes_on = true;
      const Values results = step(index + first, unflatten(outline, carried), goes_on);
      const Values next = lists.apply(graph, slice(results, 0, outline.size()));
      if (lists.learn(outline, next)) throw ListsChanged();
      for (size_t i = 0; i < next.size(); ++i) {
        const bool changes_type = outline[i].kind == Value::Kind::Tensor &&
                                  outline[i].tensor()->type != next[i].tensor()->type;
        if (!changes_type && !have_one_outline(outline[i], next[i])) throw OutlineChanged();
      }
      return Iteration{flatten(next), tensors_of(slice(results, outline.size())), goes_on};
    };
    try {
      const Expr left = count.as_int() == INT64_MAX ? count : count - first;
      const Iteration last = graph.loop(left, proceed, flatten(outline), body);
      return concat(unflatten(outline, last.carried), values_of(last.stacked));
    } catch (const ListsChanged&) {
      continue;
    }
  }
}

/// What a loop that never runs has stacked.
Values empty_stacks(GraphBuilder& graph, const Values& carried, const LoopStep& step) {
  const auto first_inner_id = static_cast<uint64_t>(next_id());
  std::vector<Buffer> parts;
  graph.rehearse([&] {
    Expr proceed = true;
    parts = tensors_of(slice(step(make_size_var("never"), carried, proceed), carried.size()));
  });
  return map(parts, [&](const Buffer& part) {
    const Exprs shape = map(part->shape, [&](const Expr& extent) {
      return extent->newest_var < first_inner_id ? extent : 0;
    });
    return Value::of(full(graph, concat({0}, shape), make_const(part->type, 0)));
  });
}

/// A body may declare its counter or its condition as a vector of one element.
Dims single_shape(const GraphProto& body, size_t input) {
  const bool is_vector =
      input < body.inputs.size() && body.inputs[input].shape.value_or(DeclaredShape()).size() == 1;
  return is_vector ? Dims{1} : Dims{};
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
  node.allow_inputs(inputs.size());
  const auto step = [&](const Expr& index, const Values& carried, Expr& proceed) {
    const Buffer counter = graph.literal(kInt64, single_shape(body, 0), {index});
    const Buffer yes = graph.literal(kBool, single_shape(body, 1), {true});
    const Values results = scope.call(body, concat(values_of({counter, yes}), carried),
                                      node.place.in_iteration(index));
    // With a trip count and no condition, the specification ignores the body's.
    if (node.has_input(1) || !node.has_input(0)) proceed = condition_in(graph, results[0].tensor());
    return slice(results, 1);
  };
  return repeat(node, count, starts, initial, step);
}

std::vector<ScanAxis> scan_axes(NodeView& node, const std::string& axes_name,
                                const std::string& directions_name, size_t count) {
  const Dims axes = node.integers(axes_name, Dims(count, 0));
  const Dims directions = node.integers(directions_name, Dims(count, 0));
  if (axes.size() != count || directions.size() != count)
    fail("'{}' and '{}' must have {} entries", axes_name, directions_name, count);
  return map(axis_range(0, count), [&](size_t i) { return ScanAxis{axes[i], directions[i] != 0}; });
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
  node.allow_inputs(inputs.size());
  const auto scan_one = [&](const NodePlace& place, const std::vector<Buffer>& operands) {
    const auto step = [&](const Var& index, const std::vector<Buffer>& arguments) {
      return tensors_of(scope.call(body, values_of(arguments), place.in_iteration(index)));
    };
    return scan_tensors(node.graph, operands, ins, outs, step);
  };
  if (!is_batched) return values_of(scan_one(node.place, tensors));
  return values_of(scan_tensors(node.graph, tensors, std::vector<ScanAxis>(tensors.size()),
                                std::vector<ScanAxis>(body.outputs.size()),
                                [&](const Var& row, const std::vector<Buffer>& operands) {
                                  return scan_one(node.place.in_iteration(row), operands);
                                }));
}

Values translate_arm(NodeView& node, bool taken, const ArmTranslator& arm) {
  node.ignore(taken ? "else_branch" : "then_branch");
  return arm(node.subgraph(taken ? "then_branch" : "else_branch"), node.place.step(taken ? 1 : 0));
}

}  // namespace

Values choose(NodeView& node, const ArmTranslator& arm) {
  const Expr condition = condition_in(node.graph, node.input(0));
  for (ListJoiner lists;;) {
    std::optional<Values> outline;
    bool is_mismatched = false;
    const auto flat_arm = [&](bool taken) {
      return [&, taken] {
        const Values results = lists.apply(node.graph, translate_arm(node, taken, arm));
        if (outline && lists.learn(*outline, results)) throw ListsChanged();
        is_mismatched |= outline && !std::ranges::equal(*outline, results, have_one_outline);
        outline = results;
        return flatten(results);
      };
    };
    try {
      const std::vector<Buffer> flat =
          node.graph.branch(condition, flat_arm(true), flat_arm(false));
      if (is_mismatched) throw ArmsDiffer("the branches give values of different kinds");
      return unflatten(outline.value(), flat);
    } catch (const ListsChanged&) {
      continue;
    }
  }
}

Values choose_by_guess(NodeView& node, const ArmTranslator& arm) {
  const bool taken = node.graph.guess(
      node.place.path, condition_in(node.graph, node.input(0)), true,
      "the branches give different ranks or types, and this code is for the other one");
  return translate_arm(node, taken, arm);
}

// Iterations are written out while that keeps a sequence's length known, or until the carried
// values keep their outline. The plan's loop does the rest.
Values repeat(NodeView& node, const Expr& count, Expr proceed, Values carried,
              const LoopStep& step) {
  GraphBuilder& graph = node.graph;
  const size_t width = carried.size();
  std::vector<std::vector<Buffer>> stacks;
  const auto add_to_stacks = [&](const std::vector<Buffer>& parts) {
    stacks.resize(parts.size());
    for (size_t i = 0; i < parts.size(); ++i) stacks[i].push_back(parts[i]);
  };
  for (int64_t index = 0, guessed = 0;; ++index) {
    const Expr runs = graph.simplify(lt(index, count) & proceed);
    if (index > 0 && is_false(runs)) break;
    const bool is_short = is_true(runs) && count.as_int().value_or(INT64_MAX) <= kMaxUnrolled;
    const bool unrolls = (is_short || is_false(runs)) &&
                         contains(map(carried, std::mem_fn(&Value::kind)), Value::Kind::Sequence);
    try {
      if (!unrolls) {
        const Values results = loop_from(graph, index, count, proceed, carried, step);
        carried = slice(results, 0, width);
        add_to_stacks(tensors_of(slice(results, width)));
        break;
      }
    } catch (const OutlineChanged&) {
      guessed += runs.op() != Op::Const ? 1 : 0;
      if (guessed > kMaxGuessedIterations || index == kMaxUnrolled)
        fail("a carried value keeps changing its rank, so the loop needs a small, fixed count");
    }
    if (!graph.guess(node.place.in_iteration(index).path, runs, true,
                     "a carried value changes its rank, and this code is for another number of "
                     "iterations")) {
      if (index == 0 && node.output_count() > width)
        add_to_stacks(tensors_of(empty_stacks(graph, carried, step)));
      break;
    }
    const Values results = step(index, carried, proceed);
    carried = slice(results, 0, width);
    add_to_stacks(map(tensors_of(slice(results, width)), [&](const Buffer& part) {
      return reshape(graph, part, concat({1}, part->shape));
    }));
  }
  for (const auto& parts : stacks) carried.push_back(Value::of(concatenate(graph, parts, 0)));
  return carried;
}

StructureTable control_operators() {
  return {
      {"If",
       [](NodeView& node, const Values&, const Scope& scope) {
         return choose(node, [&](const GraphProto& arm, const NodePlace& place) {
           return scope.call(arm, {}, place);
         });
       }},
      {"Loop", loop},
      {"Scan", scan},
  };
}

}  // namespace tw::onnx
