#include "engine/function_arguments.h"

#include "ir/printer.h"
#include "ir/traverse.h"
#include "ir/usage.h"
#include "plan/arguments.h"
#include "support/error.h"
#include "support/text.h"

namespace tw {
namespace {

Expr parse_value(const Var& var, const std::string& text) {
  if (var.type().is_float()) {
    if (const auto real = parse_number<double>(text)) return make_const(var.type(), *real);
  } else if (const auto whole = parse_number<int64_t>(text)) {
    const Scalar value = Scalar::of(var.type(), *whole);
    const bool may_be_negative = var.type().is_signed() && var->role != VarRole::Size;
    if (value.integer() == *whole && (*whole >= 0 || may_be_negative)) return make_const(value);
  }
  fail("'{}' is {}, so it cannot be {}", var->name,
       var->role == VarRole::Size ? "a size" : var.type().name(), text);
}

VarMap parse_numbers(const Function& func, const std::map<std::string, std::string>& numbers) {
  const std::vector<Var> vars = symbols(func);
  const std::vector<std::string> names = map(vars, [](const Var& var) { return var->name; });
  VarMap values;
  for (const auto& [name, text] : numbers) {
    if (!contains(names, name))
      fail("'{}' has no scalar or size named '{}'. It has: [{}]", func.name, name, join(names));
    const Var& var = vars[index_of(names, name)];
    values[var] = parse_value(var, text);
  }
  return values;
}

/// Adds the sizes that the known shapes determine, by the steps that a call would take.
void solve_sizes(const Function& func, const std::map<std::string, Dims>& shapes, VarMap& values) {
  const std::vector<Buffer> params = func.buffer_params();
  const std::vector<std::string> names = map(params, [](const Buffer& b) { return b->name; });
  std::vector<Buffer> known;
  for (const auto& [name, dims] : shapes) {
    if (!contains(names, name))
      fail("'{}' has no array named '{}'. It has: {}", func.name, name, join(names));
    const Buffer& param = params[index_of(names, name)];
    if (dims.size() != param.rank()) {
      fail("'{}' must have shape {}, but has shape {}", name, format_shape(param->shape),
           format_dims(dims));
    }
    known.push_back(param.reshaped(substitute(param->shape, values)));
  }
  for (const Step& step : bind_inputs(known, {})) {
    if (const auto* read = std::get_if<ReadExtent>(&step.form)) {
      values[read->var] = shapes.at(known[read->input]->name)[read->axis];
    } else if (const auto* size = std::get_if<ComputeSize>(&step.form)) {
      values[size->var] = substitute(size->value, values);
    }
  }
  for (const Buffer& buffer : known) {
    const Dims& dims = shapes.at(buffer->name);
    const Exprs expected = substitute(buffer->shape, values);
    if (expected != Exprs(dims.begin(), dims.end())) {
      fail("'{}' must have shape {}, but has shape {}", buffer->name, format_shape(expected),
           format_dims(dims));
    }
  }
}

Tensor blank_argument(const Param& param, const VarMap& values) {
  if (const auto* buffer = std::get_if<Buffer>(&param)) {
    return Tensor::zeros((*buffer)->type,
                         map(substitute((*buffer)->shape, values),
                             [](const Expr& extent) { return extent.as_int().value(); }));
  }
  const Scalar value = values.at(std::get<Var>(param))->scalar();
  Tensor tensor = Tensor::uninitialized(value.type, {});
  value.write(tensor.data());
  return tensor;
}

}  // namespace

CompletedArguments complete_arguments(const Function& func, const std::vector<Parameter>& signature,
                                      const GivenArguments& given) {
  CompletedArguments all{given.arrays, parse_numbers(func, given.numbers)};
  std::map<std::string, Dims> shapes = given.shapes;
  for (const auto& [name, tensor] : given.arrays) shapes[name] = tensor.dims();
  solve_sizes(func, shapes, all.sizes);
  for (const Var& var : symbols(func)) {
    if (!all.sizes.contains(var))
      fail("no array determines '{0}'. Give it as {0}=NUMBER", var->name);
  }
  for (size_t i = 0; i < signature.size(); ++i) {
    const Parameter& param = signature[i];
    const bool is_given = std::ranges::count(given.arrays, param.name, &NamedTensor::name) > 0;
    if (param.is_scalar || (param.is_output && !is_given))
      all.arrays.push_back({param.name, blank_argument(func.params[i], all.sizes)});
  }
  return all;
}

}  // namespace tw
