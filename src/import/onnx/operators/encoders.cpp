// The operators of ai.onnx.ml that map labels, which are numbers or strings, and that make maps.

#include "import/onnx/operators/labels.h"
#include "import/onnx/scope.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/reductions.h"
#include "ops/traditional/tables.h"

namespace tw::onnx {
namespace {

/// For each of `x`, its position among the keys, or else their number.
Buffer positions_among(GraphBuilder& graph, const Buffer& x, bool are_strings, const Labels& keys) {
  if (are_strings != keys.are_strings) {
    fail("it is given {}, but its keys are {}", are_strings ? "strings" : "numbers",
         keys.are_strings ? "strings" : "numbers");
  }
  const DType type = keys.tensor.type();
  const Buffer wanted = elementwise(graph, {x}, [&](const Exprs& v) {
    // A cast would take a NaN for the category 0.
    return type.is_float()
               ? cast(type, v[0])
               : select(ne(v[0], v[0]), make_const(Scalar::lowest(type)), cast(type, v[0]));
  });
  return find_among(graph, wanted, keys.tensor);
}

bool takes_strings(const Values& inputs) { return !inputs.empty() && inputs[0].has_strings; }

Value translate_labels(NodeView& node, const Values& inputs, const Labels& keys,
                       const Labels& values, const Expr& fallback) {
  GraphBuilder& graph = node.graph;
  const int64_t count = keys.tensor.size();
  if (values.tensor.size() != count)
    fail("there are {} keys, but {} values", count, values.tensor.size());
  const Buffer table = pad(graph, values.constant(graph), {0}, {1}, fallback);
  const Buffer found = positions_among(graph, node.input(0), takes_strings(inputs), keys);
  return Value::of_labels(
      graph.compute(found->shape, [&](const Exprs& at) { return table[{found[at]}]; }),
      values.are_strings);
}

Expr fallback_for(NodeView& node, const Labels& values) {
  const DType type = values.tensor.type();
  const int64_t word = node.code("default_string", std::string(kDefaultString));
  const double real = node.real("default_float", -0.0);
  const int64_t whole = node.integer("default_int64", -1);
  if (!node.has("default_tensor"))
    return values.are_strings ? word
           : type.is_float()  ? make_const(type, real)
                              : make_const(type, whole);
  const Tensor given = node.tensor("default_tensor");
  if (given.size() != 1 || node.is_tensor_of_strings("default_tensor") != values.are_strings)
    fail("'default_tensor' must be one element of the values' type");
  return cast(type, make_const(Scalar::read(given.type(), given.data())));
}

/// Strings become their numbers, and numbers their strings.
Values map_either_way(NodeView& node, const Values& inputs, const Labels& words,
                      const Labels& numbers) {
  const Labels& values = takes_strings(inputs) ? numbers : words;
  return {translate_labels(node, inputs, takes_strings(inputs) ? words : numbers, values,
                           fallback_for(node, values))};
}

Values encode_labels(NodeView& node, const Values& inputs, const Scope& /*scope*/) {
  if (node.has("classes_strings")) {
    const Labels words = labels_of(node, {"classes_strings"});
    const Tensor positions = Tensor::uninitialized(kInt64, words.tensor.dims());
    for (int64_t at = 0; at < positions.size(); ++at) positions.set(at, at);
    return map_either_way(node, inputs, words, {positions});
  }
  const Labels keys =
      labels_of(node, {"keys_strings", "keys_int64s", "keys_floats", "keys_tensor"});
  const Labels values =
      labels_of(node, {"values_strings", "values_int64s", "values_floats", "values_tensor"});
  return {translate_labels(node, inputs, keys, values, fallback_for(node, values))};
}

Values map_categories(NodeView& node, const Values& inputs, const Scope& /*scope*/) {
  const Labels words = labels_of(node, {"cats_strings"});
  return map_either_way(node, inputs, words, labels_of(node, {"cats_int64s"}));
}

Values encode_one_hot(NodeView& node, const Values& inputs, const Scope& /*scope*/) {
  GraphBuilder& graph = node.graph;
  const Buffer& x = node.input(0);
  const Labels categories = labels_of(node, {"cats_strings", "cats_int64s"});
  const int64_t count = categories.tensor.size();
  const Buffer found = positions_among(graph, x, inputs[0].has_strings, categories);
  if (node.integer("zeros", 1) == 0) {
    const Buffer last = reduce(graph, found, Reducer::Max, axis_range(0, x.rank()), false);
    graph.require(lt(last[{}], count), "a value is in none of its categories");
  }
  return {Value::of(graph.compute(concat(x->shape, {count}), [&](const Exprs& at) {
    return cast(kFloat32, eq(found[slice(at, 0, x.rank())], at.back()));
  }))};
}

Values zip_map(NodeView& node, const Values& inputs, const Scope& /*scope*/) {
  const Buffer scores = as_rows(node);
  if (inputs[0].has_strings) fail("it takes scores, but is given strings");
  const Labels keys = labels_of(node, {"classlabels_strings", "classlabels_int64s"});
  node.graph.unify(scores->shape[1], keys.tensor.size(), "the numbers of scores and of labels");
  return {{Value::Kind::Maps, {scores, keys.constant(node.graph)}, {}, keys.are_strings}};
}

Values vectorize_map(NodeView& node, const Values& inputs, const Scope& /*scope*/) {
  GraphBuilder& graph = node.graph;
  node.allow_inputs(1);
  if (inputs.empty() || inputs[0].kind != Value::Kind::Map) fail("it takes a map");
  const Buffer& values = inputs[0].tensors[0];
  const Labels columns = labels_of(node, {"string_vocabulary", "int64_vocabulary"});
  const Buffer found = positions_among(graph, inputs[0].tensors[1], inputs[0].has_strings, columns);
  return {Value::of(spread_into_row(graph, values, found, columns.tensor.size()))};
}

}  // namespace

StructureTable encoder_operators() {
  return {
      {"ai.onnx.ml::CategoryMapper", map_categories},
      {"ai.onnx.ml::DictVectorizer", vectorize_map},
      {"ai.onnx.ml::LabelEncoder", encode_labels},
      {"ai.onnx.ml::OneHotEncoder", encode_one_hot},
      {"ai.onnx.ml::ZipMap", zip_map},
  };
}

}  // namespace tw::onnx
