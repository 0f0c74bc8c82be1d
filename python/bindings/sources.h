#pragma once

#include <nanobind/nanobind.h>

#include "engine/engine.h"

namespace tw::python {

namespace nb = nanobind;

/// What the verbs take.
struct SourceAndOptions {
  SourcePtr source;
  Options options;
};

// Python has a class for each way of being called.
struct CompiledModel : Compiled {
  Ports ports = ports_of(*source);
};
struct CompiledKernel : Compiled {};

/// A Model or a Kernel; or a bare Compiled for a language model, which only `bench` can use.
nb::object compile_to_python(const SourceAndOptions& opened);

/// For each value, its name, its type, and its extents as numbers or as formulas.
nb::list describe_values(const std::vector<Buffer>& values);

/// Calls `f` with each name and value of a mapping. `what` is for messages, as in "inputs".
template <class F>
void each_entry(nb::handle mapping, std::string_view what, const F& f) {
  if (!nb::isinstance<nb::dict>(mapping) && !nb::hasattr(mapping, "keys")) {
    fail("the {} must be a dict from names to arrays, not {}", what,
         nb::type_name(mapping.type()).c_str());
  }
  for (const auto [key, value] :
       nb::isinstance<nb::dict>(mapping)
           ? nb::borrow<nb::dict>(mapping)
           : nb::borrow<nb::dict>(nb::handle(reinterpret_cast<PyObject*>(&PyDict_Type))(mapping))) {
    std::string_view name;
    if (!nb::try_cast(key, name))
      fail("the names of the {} must be strings, not {}", what, nb::type_name(key.type()).c_str());
    f(name, value);
  }
}

}  // namespace tw::python
