// Sequences and optionals, which are taken apart while the graph is built.

#include "graph/ops/movement.h"
#include "onnx/scope.h"

namespace tw::onnx {
namespace {

constexpr int64_t kMaxLength = 4096;

const Value& first_of(const Values& inputs) {
  if (inputs.empty()) fail("input 0 is missing");
  return inputs[0];
}

/// The position that an input gives, or else the last one, among `count` positions.
std::ptrdiff_t position_in(NodeView& node, size_t input, int64_t length, int64_t count) {
  const Dims given = node.constants("position", input).value_or(Dims{count - 1});
  if (given.size() != 1) fail("the position must be one number");
  const int64_t position = given[0] < 0 ? given[0] + length : given[0];
  if (position < 0 || position >= count)
    fail("position {} is out of range for a sequence of {} tensors", given[0], length);
  return position;
}

Values sequence_at(NodeView& node, const Values& inputs, const Scope& /*scope*/) {
  const std::vector<Buffer>& items = first_of(inputs).items();
  const int64_t length = std::ssize(items);
  const Expr given = cast(kIndex, node.scalar(1));
  node.graph.require(le(-length, given) & lt(given, length),
                     "position {} is out of range for a sequence of {} tensors", {given, length});
  if (items.empty()) fail("the sequence is empty");
  const Expr position = given % length;
  const std::function<std::vector<Buffer>(size_t, size_t)> pick = [&](size_t begin, size_t end) {
    if (end - begin == 1) return std::vector{items[begin]};
    const size_t middle = (begin + end) / 2;
    return node.graph.branch(
        lt(position, middle), [&] { return pick(begin, middle); },
        [&] { return pick(middle, end); });
  };
  return {Value::of(pick(0, items.size())[0])};
}

Values sequence_insert(NodeView& node, const Values& inputs, const Scope& /*scope*/) {
  std::vector<Buffer> items = first_of(inputs).items();
  items.insert(items.begin() + position_in(node, 2, std::ssize(items), std::ssize(items) + 1),
               node.input(1));
  require_same_type(items);
  return {Value::sequence(items)};
}

Values sequence_erase(NodeView& node, const Values& inputs, const Scope& /*scope*/) {
  std::vector<Buffer> items = first_of(inputs).items();
  items.erase(items.begin() + position_in(node, 1, std::ssize(items), std::ssize(items)));
  return {Value::sequence(items)};
}

Values split_to_sequence(NodeView& node, const Values& /*inputs*/, const Scope& /*scope*/) {
  GraphBuilder& graph = node.graph;
  const Buffer& x = node.input(0);
  const size_t axis = resolve_axis(node.integer("axis", 0), x.rank());
  const bool drops_axis = node.integer("keepdims", 1) == 0 && !node.has_input(1);
  const Expr extent = graph.simplify(x->shape[axis]);
  Exprs lengths = node.sizes("split", 1).value_or(Exprs{1});
  if (!node.has_input(1) || node.input(1).rank() == 0) {
    const int64_t each = node.constants("split", 1).value_or(Dims{1})[0];
    if (each < 1) fail("the length of the parts must be positive, but is {}", each);
    const int64_t total = extent.as_int().value_or(-1);
    if (total < 0 || total / each > kMaxLength)
      fail("the number of parts must be fixed, and {} at most", kMaxLength);
    lengths.clear();
    for (int64_t left = total; left > 0; left -= each) lengths.emplace_back(std::min(each, left));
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
  std::vector<Buffer> items = first_of(inputs).items();
  if (items.empty()) fail("the sequence is empty");
  const size_t rank = items[0].rank();
  const bool stacks = node.integer("new_axis", 0) != 0;
  const size_t axis = resolve_axis(node.integer("axis"), stacks ? rank + 1 : rank);
  for (Buffer& item : items) {
    if (!stacks) break;
    item = reshape(node.graph, item,
                   concat(concat(slice(item->shape, 0, axis), {1}), slice(item->shape, axis)));
  }
  return {Value::of(concatenate(node.graph, items, axis))};
}

Values sequence_map(NodeView& node, const Values& inputs, const Scope& scope) {
  const GraphProto& body = node.subgraph("body");
  const size_t length = first_of(inputs).items().size();
  Values results(body.outputs.size(), Value::sequence({}));
  for (size_t at = 0; at < length; ++at) {
    const Values row = scope.call(body, map(inputs, [&](const Value& input) {
                                    if (input.kind != Value::Kind::Sequence) return input;
                                    if (input.tensors.size() != length)
                                      fail("the sequences must have one length");
                                    return Value::of(input.tensors[at]);
                                  }));
    for (size_t i = 0; i < row.size(); ++i) results[i].tensors.push_back(row[i].tensor());
  }
  return results;
}

bool has_content(const Values& inputs) {
  return !inputs.empty() && inputs[0].kind != Value::Kind::Nothing;
}

}  // namespace

StructureTable sequence_operators() {
  return {
      {"ConcatFromSequence", concat_from_sequence},
      {"Optional",
       [](NodeView& node, const Values& inputs, const Scope&) {
         node.ignore("type");
         return Values{inputs.empty() ? Value() : inputs[0]};
       }},
      {"OptionalGetElement",
       [](NodeView&, const Values& inputs, const Scope&) {
         if (!has_content(inputs)) fail("the optional is empty");
         return inputs;
       }},
      {"OptionalHasElement",
       [](NodeView& node, const Values& inputs, const Scope&) {
         return Values{Value::of(node.graph.literal(kBool, {}, {has_content(inputs)}))};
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
             Value::of(node.graph.literal(kInt64, {}, {first_of(inputs).items().size()}))};
       }},
      {"SequenceMap", sequence_map},
      {"SplitToSequence", split_to_sequence},
  };
}

}  // namespace tw::onnx
