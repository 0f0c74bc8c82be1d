#pragma once

#include "device/device.h"
#include "execute/model.h"
#include "program/program.h"

namespace tw {

/// Compiles a prepared program with the GPU's driver, and puts its weights on the device.
std::shared_ptr<Model> load_on_device(const Program& program, const Gpu& gpu,
                                      const ImageCache& cache);

/// For the call that this thread has just made. None if that has waited for its kernels.
Fence fence_after(const Model& model);

/// The number of the CUDA device whose arrays the model takes, if there is one.
std::optional<int> cuda_device_of(const Model& model);

}  // namespace tw
