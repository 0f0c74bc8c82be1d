#pragma once

#include <functional>

#include "execute/model.h"

namespace tw {

/// Compiles the module with the GPU's driver, and puts its weights on the device. A missing driver
/// is reported before `build` is called.
std::shared_ptr<Model> load_on_device(const Gpu& gpu, const std::function<Module()>& build);

}  // namespace tw
