#include "import/onnx/strings.h"

#include "import/onnx/scope.h"

namespace tw::onnx {
namespace {

struct StringRule {
  /// The inputs from `first` up to `end` are all strings, and no others are.
  size_t first = 0;
  size_t end = 1;
  bool passes_them_on = true;
};

const std::map<std::string, StringRule>& string_rules() {
  static const auto all = [] {
    std::map<std::string, StringRule> rules = {{"Concat", {0, SIZE_MAX}},
                                               {"Equal", {0, 2, false}},
                                               {"SequenceConstruct", {0, SIZE_MAX}},
                                               {"SequenceLength", {0, 1, false}},
                                               {"Shape", {0, 1, false}},
                                               {"Size", {0, 1, false}},
                                               {"Where", {1, 3}}};
    for (const char* name :
         {"Compress", "Expand", "Flatten", "Gather", "GatherElements", "GatherND", "Identity",
          "Reshape", "SequenceAt", "Slice", "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze",
          "ai.onnx.ml::ArrayFeatureExtractor"})
      rules[name];
    return rules;
  }();
  return all;
}

bool holds_strings(const std::pair<const std::string, Attribute>& attribute) {
  const auto* tensor = std::get_if<TensorProto>(&attribute.second.value);
  return tensor != nullptr ? strings_in(*tensor).has_value()
                           : attribute.first.starts_with("value_string");
}

bool casts_to_strings(const NodeProto& node) {
  const auto to = node.attributes.find("to");
  const auto* type =
      to == node.attributes.end() ? nullptr : std::get_if<int64_t>(&to->second.value);
  return type != nullptr && *type == kStringType;
}

}  // namespace

bool gives_strings(const NodeProto& node, const Values& inputs) {
  const std::string name = full_name(node);
  if (name == "Constant" || name == "ConstantOfShape")
    return std::ranges::any_of(node.attributes, holds_strings);
  const bool takes_strings = std::ranges::any_of(inputs, &Value::has_strings);
  if (name == "Cast") {
    if (casts_to_strings(node) != takes_strings)
      fail("converting between strings and numbers is not supported");
    return takes_strings;
  }
  if (!takes_strings) return false;
  const auto rule = string_rules().find(name);
  if (rule == string_rules().end()) fail("it is given strings, which it does not support");
  const auto& [first, end, passes_them_on] = rule->second;
  for (size_t at = 0; at < inputs.size(); ++at) {
    if (inputs[at].has_strings != (first <= at && at < end))
      fail("input {} must hold {}", at, inputs[at].has_strings ? "numbers" : "strings");
  }
  return passes_them_on;
}

}  // namespace tw::onnx
