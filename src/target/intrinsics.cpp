#include "target/intrinsics.h"

#include "target/gpu.h"

namespace tw {

std::vector<DotInstruction> dot_instructions(const Target& target) {
  using enum Architecture;
  // clang-format off
  static const std::vector<DotInstruction> table = {
      {"vpdpbusd", X86, "avx512vnni", "dot_bytes",
       {"x86.avx512.vpdpbusd.128", "x86.avx512.vpdpbusd.256", "x86.avx512.vpdpbusd.512"}},
      {"vpdpbusd", X86, "avxvnni", "dot_bytes",
       {"x86.avx512.vpdpbusd.128", "x86.avx512.vpdpbusd.256"}},
      {"vpdpwssd", X86, "avx512vnni", "dot_shorts",
       {"x86.avx512.vpdpwssd.128", "x86.avx512.vpdpwssd.256", "x86.avx512.vpdpwssd.512"}},
      {"vpdpwssd", X86, "avxvnni", "dot_shorts",
       {"x86.avx512.vpdpwssd.128", "x86.avx512.vpdpwssd.256"}},
      // Its pairs are then multiplied by ones, to add them.
      {"vpmaddubsw", X86, "", "dot_small_bytes",
       {"x86.ssse3.pmadd.ub.sw.128", "x86.avx2.pmadd.ub.sw", "x86.avx512.pmaddubs.w.512"}, 2},
      {"vpmaddwd", X86, "", "dot_shorts",
       {"x86.sse2.pmadd.wd", "x86.avx2.pmadd.wd", "x86.avx512.pmaddw.d.512"}, 1},
      {"usdot", AArch64, "i8mm", "dot_bytes", {"aarch64.neon.usdot.v4i32.v16i8"}},
      {"sdot", AArch64, "dotprod", "dot_signed_bytes", {"aarch64.neon.sdot.v4i32.v16i8"}},
      // One for each half of the words, which LLVM finds by itself.
      {"smlal", AArch64, "", "dot_shorts", {}},
      {"i32x4.dot_i16x8_s", Wasm, "", "dot_shorts", {"wasm.dot"}, 1},
  };
  // clang-format on
  return filter(table, [&](const DotInstruction& row) {
    return target.gpu == nullptr && row.architecture == target.architecture &&
           (row.feature.empty() || contains(target.features, std::string(row.feature)));
  });
}

const MatrixInstruction* find_matrix_instruction(const Gpu& gpu, DType left, DType right) {
  // clang-format off
  static constexpr std::array<MatrixInstruction, 7> kTable = {{
      {kFloat16,  kFloat16,  kFloat32, 16, "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"},
      {kBFloat16, kBFloat16, kFloat32, 16, "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32"},
      {kFloat32,  kFloat32,  kFloat32, 8,  "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32"},
      {kInt8,     kInt8,     kInt32,   32, "mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32"},
      {kInt8,     kUInt8,    kInt32,   32, "mma.sync.aligned.m16n8k32.row.col.s32.s8.u8.s32"},
      {kUInt8,    kInt8,     kInt32,   32, "mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32"},
      {kUInt8,    kUInt8,    kInt32,   32, "mma.sync.aligned.m16n8k32.row.col.s32.u8.u8.s32"},
  }};
  // clang-format on
  if (gpu.language != Language::Cuda || (left == kFloat32 && !gpu.allows_tf32)) return nullptr;
  const auto* found = std::ranges::find_if(
      kTable, [&](const MatrixInstruction& row) { return row.left == left && row.right == right; });
  return found != kTable.end() ? found : nullptr;
}

}  // namespace tw
