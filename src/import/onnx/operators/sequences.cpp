// Sequences and optionals. Each operator has two forms: for a length that is known, and for a List.

#include "import/onnx/scope.h"
#include "ops/movement.h"
#include "ops/reductions.h"

namespace tw::onnx {
namespace {

constexpr int64_t kMaxLength = 4096;

const Value& first_of(NodeView& node, const Values& inputs) {
  if (inputs.empty()) fail("input 0 is missing");
  node.allow_inputs(1);
  return inputs[0];
}

/// The position that an input gives, or else the last one, among `count` positions.
Expr position_in(NodeView& node, size_t input, const Expr& length, const Expr& count) {
  GraphBuilder& graph = node.graph;
  if (node.has_input(input) && !node.input(input)->type.is_integer())
    fail("the position must be an integer, not {}", node.input(input)->type.name());
  const Expr given = node.has_input(input) ? cast(kIndex, node.scalar(input)) : count - 1;
  graph.require(le(-length, given) & lt(given, count),
                "position {} is out of range for a sequence of {} tensors", {given, length});
  const Expr position = graph.simplify(select(lt(given, 0), given + length, given));
  return position->has_data ? graph.read_size(position) : position;
}

/// A position that is not known takes a List, which tensors of several ranks cannot make.
void require_usable(NodeView& node, size_t input, const Expr& position, const Value& sequence) {
  if (position.as_int() || sequence.can_be_list()) return;
  node.graph.demand_constant(node.input(input),
                             "among tensors of several ranks, the position must be a constant");
}

Values sequence_at(NodeView& node, const Values& inputs, const Scope& /*scope*/) {
  const Value& sequence = first_of(node, inputs);
  if (!node.has_input(1)) fail("the position is missing");
  const Expr position = position_in(node, 1, sequence.length(), sequence.length());
  if (sequence.kind == Value::Kind::List)
    return {Value::of(item_at(node.graph, sequence.list(node.graph), position))};
  const std::vector<Buffer>& items = sequence.items();
  if (items.empty()) fail("the sequence is empty");
  const std::function<std::vector<Buffer>(size_t, size_t)> pick = [&](size_t begin, size_t end) {
    if (end - begin == 1) return std::vector{items[begin]};
    const size_t middle = (begin + end) / 2;
    return node.graph.branch(
        lt(position, middle), [&] { return pick(begin, middle); },
        [&] { return pick(middle, end); });
  };
  return {Value::of(pick(0, items.size())[0])};
}

Value inserted(GraphBuilder& graph, const Value& sequence, const Buffer& item,
               const Expr& position) {
  if (sequence.kind == Value::Kind::List || !position.as_int())
    return Value::of_list(insert_item(graph, sequence.list(graph), item, position));
  std::vector<Buffer> items = sequence.items();
  items.insert(items.begin() + *position.as_int(), item);
  require_same_type(items);
  return Value::sequence(items);
}

Values sequence_insert(NodeView& node, const Values& inputs, const Scope& /*scope*/) {
  const Value& sequence = first_of(node, inputs);
  const Buffer& item = node.input(1);
  const Expr position = position_in(node, 2, sequence.length(), sequence.length() + 1);
  if (sequence.length().as_int() == 0 && sequence.kind == Value::Kind::Sequence)
    return {Value::sequence({item})};
  if (sequence.kind == Value::Kind::Sequence)
    require_usable(node, 2, position, Value::sequence(concat(sequence.items(), {item})));
  return {inserted(node.graph, sequence, item, position)};
}

Values sequence_erase(NodeView& node, const Values& inputs, const Scope& /*scope*/) {
  const Value& sequence = first_of(node, inputs);
  if (sequence.length().as_int() == 0) fail("the sequence is empty");
  const Expr position = position_in(node, 1, sequence.length(), sequence.length());
  require_usable(node, 1, position, sequence);
  if (sequence.kind == Value::Kind::List || !position.as_int())
    return {Value::of_list(erase_item(node.graph, sequence.list(node.graph), position))};
  std::vector<Buffer> items = sequence.items();
  items.erase(items.begin() + *position.as_int());
  return {Value::sequence(items)};
}

/// Whether the number of parts is fixed, and small enough to write them out.
bool has_few_parts(NodeView& node, const Expr& extent) {
  if (node.has_input(1) && node.input(1).rank() > 0) {
    const std::optional<int64_t> count = node.input(1).size().as_int();
    return count && (*count <= kMaxSizesRead || node.graph.known_elements(node.input(1)));
  }
  const std::optional<int64_t> each = node.has_input(1) ? node.scalar(1).as_int() : 1;
  return each > 0 && extent.as_int() && *extent.as_int() / *each <= kMaxLength;
}

List split_at_run_time(NodeView& node, size_t axis, bool drops_axis) {
  GraphBuilder& graph = node.graph;
  const Buffer& x = node.input(0);
  if (!node.has_input(1)) return slices_as_list(graph, x, axis, !drops_axis);
  const Buffer& given = node.input(1);
  require_rank(given, 0, 1, "'split'");
  if (given.rank() == 1) return split_into_list(graph, x, axis, convert(graph, given, kIndex));
  return chunks_as_list(graph, x, axis, cast(kIndex, node.scalar(1)));
}

Values split_to_sequence(NodeView& node, const Values& /*inputs*/, const Scope& /*scope*/) {
  GraphBuilder& graph = node.graph;
  const Buffer& x = node.input(0);
  const size_t axis = resolve_axis(node.integer("axis", 0), x.rank());
  const bool drops_axis = node.integer("keepdims", 1) == 0 && !node.has_input(1);
  const Expr extent = graph.simplify(x->shape[axis]);
  if (node.has_input(1) && !node.input(1)->type.is_integer()) fail("'split' must hold integers");
  if (!has_few_parts(node, extent))
    return {Value::of_list(split_at_run_time(node, axis, drops_axis))};
  Exprs lengths = node.has_input(1) ? graph.read_sizes(node.input(1)) : Exprs{1};
  if (!node.has_input(1) || node.input(1).rank() == 0) {
    const int64_t each = lengths[0].as_int().value();
    lengths.clear();
    for (int64_t left = extent.as_int().value(); left > 0; left -= each)
      lengths.emplace_back(std::min(each, left));
  }
  Expr start = 0;
  std::vector<Buffer> parts;
  for (const Expr& length : lengths) {
    graph.require(le(0, length) & le(length, extent - start),
                  "a part of length {} does not fit in an extent of {}", {length, extent});
    const Buffer part = cut(graph, x, {{axis, start, length}});
    parts.push_back(drops_axis ? reshape(graph, part, drop(part->shape, {axis})) : part);
    start = graph.simplify(start + length);
  }
  graph.require(eq(start, extent), "the parts add up to {}, but the extent is {}", {start, extent});
  return {Value::sequence(parts)};
}

Values concat_from_sequence(NodeView& node, const Values& inputs, const Scope& /*scope*/) {
  const Value& sequence = first_of(node, inputs);
  if (sequence.length().as_int() == 0) fail("the sequence is empty");
  const bool is_list = sequence.kind == Value::Kind::List;
  const size_t rank = sequence.tensors[0].rank() - (is_list ? 1 : 0);
  const bool stacks = node.integer("new_axis", 0) != 0;
  const size_t axis = resolve_axis(node.integer("axis"), stacks ? rank + 1 : rank);
  if (is_list) {
    const auto join = stacks ? stack_items : concatenate_items;
    return {Value::of(join(node.graph, sequence.list(node.graph), axis))};
  }
  const auto join = stacks ? stack : concatenate;
  return {Value::of(join(node.graph, sequence.items(), axis))};
}

Values sequence_map(NodeView& node, const Values& inputs, const Scope& scope) {
  GraphBuilder& graph = node.graph;
  const GraphProto& body = node.subgraph("body");
  node.allow_inputs(inputs.size());
  Expr length = first_of(node, inputs).length();
  for (const Value& input : filter(inputs, std::mem_fn(&Value::is_sequence)))
    length = graph.unify(length, input.length(), "the lengths of the sequences");
  const auto step = [&](const Expr& index, Values results, Expr& /*proceed*/) {
    const auto argument = [&](const Value& input) {
      if (!input.is_sequence()) return input;
      if (input.kind == Value::Kind::Sequence && index.as_int())
        return Value::of(input.tensors[static_cast<size_t>(*index.as_int())]);
      return Value::of(item_at(graph, input.list(graph), index));
    };
    const Values row = scope.call(body, map(inputs, argument), node.place.in_iteration(index));
    for (size_t i = 0; i < row.size(); ++i)
      results[i] = inserted(graph, results[i], row[i].tensor(), results[i].length());
    return results;
  };
  Values results(body.outputs.size(), Value::sequence({}));
  if (length.as_int() != 0 && contains(map(inputs, std::mem_fn(&Value::kind)), Value::Kind::List))
    return repeat(node, length, true, results, step);
  Expr proceed = true;
  for (int64_t at = 0; at < length.as_int(); ++at) results = step(at, results, proceed);
  return results;
}

bool has_content(NodeView& node, const Values& inputs) {
  node.allow_inputs(1);
  return !inputs.empty() && inputs[0].kind != Value::Kind::Nothing;
}

}  // namespace

StructureTable sequence_operators() {
  return {
      {"ConcatFromSequence", concat_from_sequence},
      {"Optional",
       [](NodeView& node, const Values& inputs, const Scope&) {
         node.ignore("type");
         return Values{has_content(node, inputs) ? inputs[0] : Value()};
       }},
      {"OptionalGetElement",
       [](NodeView& node, const Values& inputs, const Scope&) {
         if (!has_content(node, inputs)) fail("the optional is empty");
         return inputs;
       }},
      {"OptionalHasElement",
       [](NodeView& node, const Values& inputs, const Scope&) {
         return Values{Value::of(node.graph.literal(kBool, {}, {has_content(node, inputs)}))};
       }},
      {"SequenceAt", sequence_at},
      {"SequenceConstruct",
       [](NodeView& node, const Values&, const Scope&) {
         require_same_type(node.inputs());
         return Values{Value::sequence(node.inputs())};
       }},
      {"SequenceEmpty",
       [](NodeView& node, const Values&, const Scope&) {
         node.ignore("dtype");
         return Values{Value::sequence({})};
       }},
      {"SequenceErase", sequence_erase},
      {"SequenceInsert", sequence_insert},
      {"SequenceLength",
       [](NodeView& node, const Values& inputs, const Scope&) {
         return Values{
             Value::of(node.graph.literal(kInt64, {}, {first_of(node, inputs).length()}))};
       }},
      {"SequenceMap", sequence_map},
      {"SplitToSequence", split_to_sequence},
  };
}

}  // namespace tw::onnx
