#include "engine/arguments.h"

#include <random>

#include "arith/estimate.h"
#include "execute/benchmark.h"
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
    if (!contains(names, name)) {
      if (contains(map(symbols(func), [](const Var& var) { return var->name; }), name))
        fail("'{}' must be a number, not an array", name);
      fail("'{}' has no array named '{}'. It has: {}", func.name, name, join(names));
    }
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

std::vector<NamedTensor> with_names(std::vector<NamedTensor> arrays,
                                    const std::vector<Buffer>& inputs) {
  for (NamedTensor& array : arrays) {
    if (!array.name.empty()) continue;
    const auto is_free = [&](const Buffer& declared) {
      return std::ranges::count(arrays, declared->name, &NamedTensor::name) == 0;
    };
    const auto free = std::ranges::find_if(inputs, is_free);
    if (free == inputs.end())
      fail("the model has {} inputs, but {} arrays are given", inputs.size(), arrays.size());
    array.name = (*free)->name;
  }
  return arrays;
}

/// A given array's own shape counts before one that is given for its name.
std::map<std::string, Dims> known_shapes(const std::vector<NamedTensor>& arrays,
                                         const GivenArguments& given) {
  std::map<std::string, Dims> shapes = shapes_of(arrays);
  shapes.insert(given.shapes.begin(), given.shapes.end());
  return shapes;
}

std::vector<Buffer> settled(const std::vector<Buffer>& inputs, const VarMap& sizes) {
  return map(inputs,
             [&](const Buffer& input) { return input.reshaped(substitute(input->shape, sizes)); });
}

BoundArguments bind_to_kernel(const Prototype& prototype, const GivenArguments& given) {
  const Function& func = prototype.header;
  BoundArguments all{with_names(given.arrays, func.buffer_params())};
  VarMap sizes = parse_numbers(func, given.numbers);
  solve_sizes(func, known_shapes(all.arrays, given), sizes);
  for (const Var& var : symbols(func)) {
    if (!sizes.contains(var)) fail("no array determines '{0}'. Give it as {0}=NUMBER", var->name);
  }
  for (size_t i = 0; i < prototype.signature.size(); ++i) {
    const Parameter& param = prototype.signature[i];
    if (!param.is_scalar && !param.is_output) continue;
    const auto array = std::ranges::find(all.arrays, param.name, &NamedTensor::name);
    if (array != all.arrays.end()) {
      array->tensor = TensorView::of(array->tensor).copy();
      all.written.push_back(*array);
      continue;
    }
    all.arrays.push_back({param.name, blank_argument(func.params[i], sizes)});
    if (param.is_output) all.written.push_back(all.arrays.back());
  }
  all.inputs = settled(func.buffer_params(), sizes);
  return all;
}

}  // namespace

BoundArguments bind_arguments(const Model& model, const Prototype* prototype,
                              const GivenArguments& given) {
  if (prototype != nullptr) return bind_to_kernel(*prototype, given);
  if (!given.numbers.empty())
    fail("input '{}' must be an array, not a number", given.numbers.begin()->first);
  BoundArguments all{with_names(given.arrays, model.inputs())};
  const VarMap sizes = sizes_in_shapes(model, known_shapes(all.arrays, given));
  all.inputs = settled(model.inputs(), sizes);
  return all;
}

BoundArguments example_arguments(const Model& model, const Prototype* prototype,
                                 GivenArguments given) {
  if (prototype != nullptr) {
    const Function& func = prototype->header;
    VarMap known = parse_numbers(func, given.numbers);
    solve_sizes(func, known_shapes(with_names(given.arrays, func.buffer_params()), given), known);
    for (const Var& var : symbols(func)) {
      if (!known.contains(var))
        given.numbers[var->name] = std::to_string(var->role == VarRole::Size ? estimate(var) : 1);
    }
  }
  BoundArguments bound = bind_arguments(model, prototype, given);
  for (Buffer& input : bound.inputs)
    input = input.reshaped(
        map(input->shape, [](const Expr& extent) { return Expr(estimate(extent)); }));
  bound.arrays = with_random_inputs(bound);
  return bound;
}

std::vector<NamedTensor> with_random_inputs(BoundArguments bound) {
  std::mt19937 random;
  std::uniform_real_distribution<double> uniform(-1, 1);
  for (const Buffer& input : bound.inputs) {
    if (std::ranges::count(bound.arrays, input->name, &NamedTensor::name) > 0) continue;
    const Dims dims = map(input->shape, [&](const Expr& extent) {
      if (!extent.as_int())
        fail("input '{}' has the open shape {}. Give it a file or a shape", input->name,
             format_shape(input->shape));
      return *extent.as_int();
    });
    const Tensor tensor = Tensor::zeros(input->type, dims);
    for (int64_t i = 0; input->type.is_float() && i < tensor.size(); ++i) {
      Scalar::of(input->type, uniform(random)).write(tensor.data() + i * input->type.bytes());
    }
    bound.arrays.push_back({input->name, tensor});
  }
  return std::move(bound.arrays);
}

}  // namespace tw
