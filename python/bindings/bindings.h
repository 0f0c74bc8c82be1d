#pragma once

#include <nanobind/nanobind.h>

namespace tw::python {

// Each of these is in the file of its name.
/// The PrimFunc or Schedule that an IRModule stands for. Anything else stands for itself.
inline nb::object entry_of(nb::handle source) {
  return nb::hasattr(source, "_entry") ? source.attr("_entry")() : nb::borrow(source);
}

void bind_kernels(nanobind::module_& module);
void bind_language_models(nanobind::module_& module);
void bind_models(nanobind::module_& module);
void bind_shipping(nanobind::module_& module);
void bind_sources(nanobind::module_& module);
void bind_torch(nanobind::module_& module);
void bind_schedules(nanobind::module_& module, nanobind::handle error);

}  // namespace tw::python
