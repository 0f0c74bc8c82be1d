#include "target/gpu.h"

namespace tw {

std::span<const Gpu> known_gpus() {
  // OpenCL promises 1,024 bytes of arguments and CUDA 4,096. Of Metal's 31 bindings, one holds the
  // sizes. WGSL has the default limits of WebGPU.
  static constexpr std::array kGpus = {
      Gpu{.name = "opencl", .language = Language::OpenCl, .max_buffers = 96},
      Gpu{.name = "cuda",
          .language = Language::Cuda,
          .shared_bytes = 48 << 10,
          .max_buffers = 384,
          .shuffle_lanes = 32},
      Gpu{.name = "metal", .language = Language::Metal, .max_buffers = 30, .shuffle_lanes = 32},
      Gpu{.name = "wgsl",
          .language = Language::Wgsl,
          .max_threads = 256,
          .max_block = {256, 256, 64},
          .max_grid = {65535, 65535, 65535},
          .shared_bytes = 16 << 10,
          .max_buffers = 8,
          .binding_bytes = 128 << 20},
  };
  return kGpus;
}

}  // namespace tw
