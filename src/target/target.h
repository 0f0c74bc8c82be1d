#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "support/algorithm.h"
#include "support/dtype.h"

namespace tw {

enum class Architecture : std::uint8_t { X86, AArch64, Wasm };

/// Up to this stride, a vector is made by loading all that lies between its lanes, and shuffling.
inline constexpr int64_t kMaxShuffledStride = 4;

/// What the rules need to know about a CPU. It shapes tiles and never changes a result.
struct CpuShape {
  int vector_bytes = 16;
  int vector_registers = 16;
  /// How many row pointers a register tile can hold beside its counters.
  int address_registers = 9;
  /// The vector multiply-adds that must be in flight to keep the units busy.
  int fma_in_flight = 8;
  /// Whether all loads of a loop's body are made before its arithmetic, and so hold a register
  /// each.
  bool loads_first = false;
  int64_t l1_bytes = 32 << 10;
  int64_t l2_bytes = 512 << 10;

  int lanes(DType type) const { return vector_bytes / type.bytes(); }
};

struct Gpu;

struct Target {
  std::string name;
  Architecture architecture = Architecture::X86;
  /// LLVM's name for the instruction set. Empty for exactly the CPU that we run on.
  std::string cpu;
  CpuShape shape;
  /// How many threads the work is divided for. The code is right on any number.
  int threads = 1;
  /// If not null, kernels run there, and the CPU described above only prepares the weights.
  const Gpu* gpu = nullptr;
  /// The extensions that rows of the table of intrinsics ask for, by LLVM's names.
  std::vector<std::string> features;

  /// "cpu", a level such as "x86-64-v3" or "aarch64-dotprod", "wasm", or a GPU's language.
  static Target named(std::string_view name);
  /// Fails unless this machine can run the target's code, and says what it lacks.
  void require_runnable() const;
};

}  // namespace tw
