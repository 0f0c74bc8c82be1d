#pragma once

// The table of intrinsics: a row for each instruction that adds up several products in each lane of
// a vector. The rules read it to shape a sum, and the code generator to emit that.

#include <array>

#include "target/target.h"

namespace tw {

struct DotInstruction {
  std::string_view name;
  Architecture architecture = Architecture::X86;
  /// Empty if every target of the architecture has it.
  std::string_view feature;
  /// The operation of the loop IR that it performs in each 32-bit lane. That gives the types of its
  /// operands, its number of terms, and its result on any other machine.
  std::string_view meaning;
  /// LLVM's names for it on vectors of 128, 256 and 512 bits. Empty where there is no such form.
  std::array<std::string_view, 3> intrinsics;
  /// What it needs beside its operands and its sum. With none, it adds to the sum itself.
  int scratch_registers = 0;
};

/// Those that the target has, the best first.
std::vector<DotInstruction> dot_instructions(const Target& target);

/// A tensor core's instruction. The 32 threads of a warp add the product of a 16 x `depth` and a
/// `depth` x 8 matrix to their sums. Thread 4 g + t holds those of rows g and g + 8, and of columns
/// 2 t and 2 t + 1.
struct MatrixInstruction {
  DType left;
  DType right;
  DType sum;
  int64_t depth = 0;
  /// In PTX, from sm_80 on.
  std::string_view name;
};

/// Null if the GPU has none for operands of these types.
const MatrixInstruction* find_matrix_instruction(const Gpu& gpu, DType left, DType right);

}  // namespace tw
