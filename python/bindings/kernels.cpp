#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "arrays.h"
#include "bindings.h"
#include "interruptible.h"
#include "sources.h"
#include "values.h"

namespace tw::python {
namespace {

/// The arguments of one call, as views that last as long as this object.
class KernelArguments {
 public:
  KernelArguments(const std::vector<Parameter>& signature, const nb::args& positional,
                  const nb::kwargs& keywords, std::optional<int> cuda = {})
      : cuda_(cuda) {
    std::vector<std::string> names;
    std::vector<nb::handle> given(positional.begin(), positional.end());
    for (const auto& [name, value] : keywords) {
      names.push_back(nb::cast<std::string>(name));
      given.push_back(value);
    }
    const std::vector<nb::handle> args = map(order_arguments(signature, positional.size(), names),
                                             [&](size_t at) { return given[at]; });
    arrays_.reserve(args.size());
    scalars_.reserve(args.size());
    views_.reserve(args.size());
    for (size_t i = 0; i < args.size(); ++i) views_.push_back(view(signature[i], args[i]));
  }

  std::span<const TensorView> views() const { return views_; }

 private:
  TensorView view(const Parameter& param, nb::handle value) {
    if (param.is_scalar) {
      auto* bytes = reinterpret_cast<std::byte*>(&scalars_.emplace_back());
      to_scalar(value, param.type, param.name).write(bytes);
      return {param.type, {}, bytes};
    }
    return arrays_
        .emplace_back(param.is_output ? BorrowedArray::to_write(value, "output", param.name, cuda_)
                                      : BorrowedArray::to_read(value, "input", param.name, cuda_))
        .view();
  }

  std::optional<int> cuda_;
  std::vector<BorrowedArray> arrays_;
  std::vector<uint64_t> scalars_;
  std::vector<TensorView> views_;
};

ScriptConstant to_constant(nb::handle value, const std::string& name) {
  if (nb::isinstance<nb::bool_>(value)) return {nb::cast<bool>(value)};
  if (nb::isinstance<nb::int_>(value)) return {to_scalar(value, kInt64, name).integer()};
  if (nb::isinstance<nb::float_>(value)) return {nb::cast<double>(value)};
  if (nb::isinstance<nb::str>(value)) return {expect<std::string>(value, "UTF-8 text")};
  return {map(items_of(value), [&](nb::handle item) { return to_constant(item, name); })};
}

Function parse(const nb::bytes& text, const nb::bytes& file, int first_line, std::string function,
               const std::map<std::string, nb::object>& constants) {
  ParseOptions options{std::string(view_of(file)), first_line, std::move(function)};
  for (const auto& [name, value] : constants) options.constants[name] = to_constant(value, name);
  return parse_function(view_of(text), options);
}

Function function_in(nb::handle given) {
  const nb::object source = entry_of(given);
  if (nb::isinstance<Schedule>(source)) return nb::cast<const Schedule&>(source).func();
  return *expect<const Function*>(source, "a PrimFunc or a Schedule");
}

FunctionOptions options_for(nb::handle source) {
  return {.is_scheduled = nb::isinstance<Schedule>(entry_of(source))};
}

SourceAndOptions open_kernel(nb::handle source, nb::handle constants, const Options& options) {
  const Function func = function_in(source);
  FunctionOptions own = options_for(source);
  const auto named = expect<std::map<std::string, nb::object>>(
      constants, "constants as a dict from parameter names to arrays");
  std::vector<BorrowedArray> borrowed;
  borrowed.reserve(named.size());
  for (const auto& [name, array] : named) {
    own.constants[name] =
        borrowed.emplace_back(BorrowedArray::to_read(array, "constant", name)).tensor();
  }
  return {std::make_shared<KernelSource>(func, own), options};
}

void call(const CompiledKernel& kernel, const nb::args& args, const nb::kwargs& keywords) {
  const std::vector<Parameter>& signature = kernel.source->prototype()->signature;
  const KernelArguments arguments(signature, args, keywords, cuda_device_of(*kernel.model));
  const nb::gil_scoped_release unlocked;
  call_kernel(*kernel.model, signature, arguments.views());
}

void interpret_function(nb::handle source, const nb::args& args, const nb::kwargs& keywords) {
  const Function func = function_in(source);
  const KernelArguments arguments(signature_of(func), args, keywords);
  const nb::gil_scoped_release unlocked;
  interpret_views(func, arguments.views());
}

std::string emit(nb::handle source, nb::handle target) {
  const Function func = function_in(source);
  const FunctionOptions options = options_for(source);
  const auto language = expect<std::string>(target, "the name of a target");
  const Interruptible unlocked;
  return tw::emit(KernelSource(func, options), language);
}

}  // namespace

void bind_kernels(nb::module_& module) {
  using namespace nb::literals;
  const auto script = [](const Function& func) { return to_script(func); };
  nb::class_<Function>(module, "PrimFunc", "A kernel: loops and blocks over arrays. Immutable.")
      .def_ro("name", &Function::name)
      .def("script", script, InDefaultMode(),
           "TensorIR text that parses back to an equal function.")
      .def("__repr__", script, InDefaultMode())
      .def(
          "with_attr",
          [](Function func, nb::handle key, nb::handle value) {
            const nb::object name = nb::isinstance<nb::dict>(key) ? key.attr("get")("global_symbol")
                                    : key.equal(nb::str("global_symbol")) ? nb::borrow(value)
                                                                          : nb::none();
            if (!name.is_none()) func.name = expect<std::string>(name, "a name");
            return func;
          },
          "key"_a, "value"_a = nb::none(),
          "A copy that is called as TVM's \"global_symbol\" says. Other attributes are dropped.")
      .def(
          "show", [](nb::handle self) { nb::print(nb::repr(self)); }, "Print the script.")
      .attr("__module__") = "tilewright";

  nb::class_<CompiledKernel, Compiled>(module, "Kernel",
                                       "A compiled PrimFunc. Several threads may call it at once.")
      .def("__call__", call, InDefaultMode(),
           "Run on one array or number per parameter, outputs included, in order or by name.")
      .attr("__module__") = "tilewright";

  module.def("parse", parse, "text"_a, "file"_a, "first_line"_a, "function"_a, "constants"_a,
             InDefaultMode());
  module.def("open_kernel", open_kernel, "source"_a, "constants"_a, "options"_a);
  module.def(
      "choose_schedule",
      [](nb::handle func, const Options& options) {
        return choose_schedule(*expect<const Function*>(entry_of(func), "a PrimFunc"),
                               make_target(options));
      },
      "func"_a.none(), "options"_a, InDefaultMode());
  module.def("interpret", interpret_function, "func"_a.none(), "args"_a, "keywords"_a,
             InDefaultMode(),
             "Run a function slowly and strictly, on the arguments that its Kernel takes.\n\n"
             "An access out of bounds, or a read of an unwritten temporary, is an error.");
  module.def(
      "structural_equal",
      [](nb::handle a, nb::handle b) { return structural_equal(function_in(a), function_in(b)); },
      "a"_a.none(), "b"_a.none(), "Whether two functions are the same but for names.");
  module.def("emit", emit, "func"_a.none(), "target"_a.none() = "llvm",
             "The code that a function or a schedule compiles to, as text.");
}

}  // namespace tw::python
