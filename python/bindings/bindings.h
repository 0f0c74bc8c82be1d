#pragma once

#include <nanobind/nanobind.h>

namespace tw::python {

// Each of these is in the file of its name.
void bind_kernels(nanobind::module_& module);
void bind_language_models(nanobind::module_& module);
void bind_models(nanobind::module_& module);
void bind_shipping(nanobind::module_& module);
void bind_sources(nanobind::module_& module);
void bind_schedules(nanobind::module_& module, nanobind::handle error);

}  // namespace tw::python
