#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

namespace tw {

enum class Language : std::uint8_t { OpenCl, Cuda, Metal, Wgsl };

/// What a kernel may count on in one GPU language. Arrays are in the order x, y, z.
struct Gpu {
  std::string_view name;
  Language language = Language::OpenCl;
  /// The threads of one block: in all, and along each axis.
  std::int64_t max_threads = 1024;
  std::array<std::int64_t, 3> max_block = {1024, 1024, 64};
  std::array<std::int64_t, 3> max_grid = {INT32_MAX, 65535, 65535};
  std::int64_t shared_bytes = 32 << 10;
  /// How many arrays one launch may take.
  std::size_t max_buffers = 0;
  /// The largest array that every device can bind.
  std::int64_t binding_bytes = INT64_MAX;
  /// How many neighbouring threads can pass values without memory, or 0.
  std::int64_t shuffle_lanes = 0;
  /// The most that a thread can move at once between aligned places, or 0 if that is not known.
  std::int64_t move_bytes = 0;
  /// Whether a product of float32 may round its operands to 11 bits, for the tensor cores.
  bool allows_tf32 = false;
  /// Those of a mid-range GPU, unless the device is known.
  std::int64_t multiprocessors = 80;
};

std::span<const Gpu> known_gpus();

}  // namespace tw
