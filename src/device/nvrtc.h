#pragma once

#include <string>

#include "device/device.h"

namespace tw {

/// Machine code if NVRTC knows the architecture, such as 90 for sm_90, and otherwise PTX for the
/// driver to finish.
std::string compile_cuda(const std::string& source, int architecture, const ImageCache& cache);

}  // namespace tw
