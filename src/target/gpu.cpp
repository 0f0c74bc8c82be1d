#include "target/gpu.h"

namespace tw {

std::span<const Gpu> known_gpus() {
  // OpenCL promises 1,024 bytes of arguments and CUDA 4,096. Of Metal's 31 bindings, one holds the
  // sizes. WGSL has the default limits of WebGPU.
  constexpr auto kCuda = [](std::string_view name, bool allows_tf32) {
    return Gpu{.name = name,
               .language = Language::Cuda,
               .shared_bytes = 48 << 10,
               .max_buffers = 384,
               .shuffle_lanes = 32,
               .move_bytes = 16,
               .allows_tf32 = allows_tf32};
  };
  static constexpr std::array kGpus = {
      Gpu{.name = "opencl", .language = Language::OpenCl, .max_buffers = 96},
      kCuda("cuda", false),
      kCuda("cuda-tf32", true),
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
