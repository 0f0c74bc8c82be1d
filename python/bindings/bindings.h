#pragma once

#include <nanobind/nanobind.h>

namespace tw::python {

// Each of these is in the file of its name.
void bind_models(nanobind::module_& module);

}  // namespace tw::python
