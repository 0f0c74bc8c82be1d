#include "import/onnx/ports.h"

namespace tw::onnx {
namespace {

using Form = ValueInfo::Form;

bool is_as_declared(const ValueInfo& declared, const Value& value) {
  if (declared.has_strings() != value.has_strings) return false;
  switch (declared.form) {
    case Form::Sequence: return value.is_sequence();
    case Form::Map: return value.kind == Value::Kind::Map;
    case Form::Maps: return value.kind == Value::Kind::Maps;
    default: return value.kind == Value::Kind::Tensor;
  }
}

std::vector<Buffer> tensors_of_sequence(GraphBuilder& graph, const ValueInfo& declared,
                                        const Value& value) {
  if (!value.tensors.empty() && !value.can_be_list())
    fail("the items of output '{}' must have one type and one rank", declared.name);
  const List list = value.tensors.empty()
                        ? make_list(graph, coded_type(declared.element_type), {0}, {})
                        : value.list(graph);
  return {list.items, list.extents};
}

}  // namespace

std::string second_tensor_name(const ValueInfo& container) {
  return container.name + (container.form == Form::Sequence ? ".extents" : ".keys");
}

std::vector<ValueInfo> tensors_of_input(const ValueInfo& input) {
  if (input.form == Form::Tensor && input.element_type != 0) return {input};
  if (input.form != Form::Map || input.element_type == kStringType)
    fail("input '{}' is not a tensor or a map of numbers, and only those are supported",
         input.name);
  const DeclaredShape shape = {input.name + "_entries"};
  return {{input.name, Form::Tensor, input.element_type, 0, shape},
          {second_tensor_name(input), Form::Tensor, input.key_type, 0, shape}};
}

Value value_of_input(const ValueInfo& input, const std::vector<Buffer>& tensors) {
  return {input.is_container() ? Value::Kind::Map : Value::Kind::Tensor,
          tensors,
          {},
          input.has_strings()};
}

void add_output(GraphBuilder& graph, const ValueInfo& declared, const Value& value) {
  if (!is_as_declared(declared, value)) {
    fail("output '{}' is {}, but the file declares it as {}", declared.name, value.description(),
         declared.type.empty() ? "nothing in particular" : declared.type);
  }
  const std::vector<Buffer> tensors =
      value.is_sequence() ? tensors_of_sequence(graph, declared, value) : value.tensors;
  graph.output(declared.name, tensors[0]);
  if (declared.is_container()) graph.output(second_tensor_name(declared), tensors[1]);
}

}  // namespace tw::onnx
