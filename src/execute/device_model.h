#pragma once

#include "execute/model.h"
#include "program/program.h"
#include "target/gpu.h"

namespace tw {

/// Compiles a prepared program with the GPU's driver, and puts its weights on the device.
std::shared_ptr<Model> load_on_device(const Program& program, const Gpu& gpu);

}  // namespace tw
