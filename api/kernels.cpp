#include "convert.h"

namespace tilewright {
namespace {

/// A number becomes an array without dimensions, of the parameter's type.
std::vector<tw::Tensor> bind_to_parameters(const std::vector<tw::Parameter>& signature,
                                           const Arguments& arguments) {
  tw::check_argument_count(signature, arguments.size());
  auto next = signature.begin();
  return tw::map(arguments, [&](const auto& argument) {
    const tw::Parameter& parameter = *next++;
    const auto number = [&](auto value) {
      const tw::Scalar scalar = tw::Scalar::of(parameter.type, value);
      if (!parameter.is_scalar ||
          (!parameter.type.is_float() && scalar.real() != static_cast<double>(value))) {
        tw::fail("argument '{}' cannot be the number {}", parameter.name, value);
      }
      tw::Tensor tensor = tw::Tensor::uninitialized(parameter.type, {});
      scalar.write(tensor.data());
      return tensor;
    };
    return std::visit(tw::Cases{[](const Array& array) { return to_tensor(array); }, number},
                      argument);
  });
}

Kernel compile_function(const PrimFunc& func, bool is_scheduled, const Options& options,
                        const std::vector<NamedArray>& constants) {
  return guarded([&] {
    tw::FunctionOptions own{is_scheduled};
    for (const auto& [name, array] : constants) own.constants[name] = to_tensor(array);
    return compile_as<Kernel>(std::make_shared<tw::KernelSource>(function_of(func), own),
                              to_options(options), options.tune);
  });
}

}  // namespace

std::string PrimFunc::script() const {
  return guarded([&] { return tw::to_script(function_of(*this)); });
}

PrimFunc parse(std::string_view text) {
  return guarded([&] {
    return Access::wrap<PrimFunc>(std::make_shared<tw::Function>(tw::parse_function(text)));
  });
}

bool structural_equal(const PrimFunc& a, const PrimFunc& b) {
  return guarded([&] { return tw::structural_equal(function_of(a), function_of(b)); });
}

std::string emit(const PrimFunc& func, std::string_view target) {
  return guarded(
      [&] { return tw::emit(tw::KernelSource(function_of(func)), std::string(target)); });
}

void interpret(const PrimFunc& func, const Arguments& arguments) {
  guarded([&] {
    const std::vector<tw::Tensor> tensors =
        bind_to_parameters(tw::signature_of(function_of(func)), arguments);
    tw::interpret_views(function_of(func), tw::map(tensors, tw::TensorView::of));
  });
}

void Kernel::operator()(const Arguments& arguments) const {
  guarded([&] {
    const tw::Compiled& kernel = compiled_in(*this);
    const std::vector<tw::Parameter>& signature = kernel.source->prototype()->signature;
    const std::vector<tw::Tensor> tensors = bind_to_parameters(signature, arguments);
    tw::call_kernel(*kernel.model, signature, tw::map(tensors, tw::TensorView::of));
  });
}

Schedule auto_schedule(const PrimFunc& func, const Options& options) {
  return guarded([&] {
    Schedule schedule(func);
    Access::unwrap<tw::Schedule>(schedule) =
        tw::choose_schedule(function_of(func), tw::make_target(to_options(options)));
    return schedule;
  });
}

Kernel compile(const PrimFunc& func, const Options& options,
               const std::vector<NamedArray>& constants) {
  return compile_function(func, false, options, constants);
}

Kernel compile(const Schedule& schedule, const Options& options,
               const std::vector<NamedArray>& constants) {
  return compile_function(schedule.func(), true, options, constants);
}

}  // namespace tilewright
