#pragma once

#include "compile/module.h"
#include "program/program.h"

namespace tw {

/// Writes the kernels in the language of the module's GPU, and turns each call into launches.
DeviceProgram make_device_program(const Module& module);

}  // namespace tw
