#include "target/target.h"

#include <unistd.h>

#ifndef __x86_64__
#include <sys/auxv.h>
#endif

#include <functional>

#include "support/error.h"
#include "target/gpu.h"

namespace tw {
namespace {

constexpr CpuShape kAvx2{.vector_bytes = 32};
constexpr CpuShape kAvx512{.vector_bytes = 64, .vector_registers = 32, .l2_bytes = 1 << 20};
constexpr CpuShape kNeon{.vector_registers = 32, .address_registers = 20, .fma_in_flight = 16};

/// As V8 compiles it for x86, where it keeps a register to itself.
constexpr CpuShape kWasm{.vector_registers = 15, .fma_in_flight = 6, .loads_first = true};

struct Feature {
  std::string name;
  /// As its maker writes it.
  std::string title;
  bool is_present = false;
};

#ifdef __x86_64__
constexpr Architecture kHostArchitecture = Architecture::X86;

std::vector<Feature> host_features() {
  return {{"avx512vnni", "AVX-512 VNNI", __builtin_cpu_supports("avx512vnni") != 0},
          {"avxvnni", "AVX-VNNI", __builtin_cpu_supports("avxvnni") != 0}};
}

/// The extensions of an x86-64 level that this CPU lacks.
std::vector<std::string> missing_extensions(std::string_view level) {
  std::vector<std::string> missing;
  const auto need = [&](const char* name, bool present) {
    if (!present) missing.emplace_back(name);
  };
  need("AVX2", __builtin_cpu_supports("avx2"));
  need("FMA", __builtin_cpu_supports("fma"));
  need("BMI2", __builtin_cpu_supports("bmi2"));
  if (level == "x86-64-v3") return missing;
  need("AVX-512F", __builtin_cpu_supports("avx512f"));
  need("AVX-512BW", __builtin_cpu_supports("avx512bw"));
  need("AVX-512DQ", __builtin_cpu_supports("avx512dq"));
  need("AVX-512VL", __builtin_cpu_supports("avx512vl"));
  return missing;
}

CpuShape host_registers() {
  if (missing_extensions("x86-64-v4").empty()) return kAvx512;
  return missing_extensions("x86-64-v3").empty() ? kAvx2 : CpuShape{};
}
#else
constexpr Architecture kHostArchitecture = Architecture::AArch64;

std::vector<Feature> host_features() {
  return {{"dotprod", "DotProd", (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0},
          {"i8mm", "I8MM", (getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0}};
}

std::vector<std::string> missing_extensions(std::string_view /*level*/) { return {}; }
CpuShape host_registers() { return kNeon; }
#endif

CpuShape host_shape() {
  CpuShape shape = host_registers();
#ifdef _SC_LEVEL2_CACHE_SIZE
  if (const int64_t bytes = sysconf(_SC_LEVEL1_DCACHE_SIZE); bytes > 0) shape.l1_bytes = bytes;
  if (const int64_t bytes = sysconf(_SC_LEVEL2_CACHE_SIZE); bytes > 0) shape.l2_bytes = bytes;
#endif
  return shape;
}

}  // namespace

Target Target::named(std::string_view name) {
  static const std::vector<Target> targets = [] {
    using enum Architecture;
    const auto level = [](const char* title, Architecture family, const char* base,
                          const CpuShape& registers, std::vector<std::string> extensions = {}) {
      return Target{title, family, base, registers, 1, nullptr, std::move(extensions)};
    };
    std::vector<Target> all = {
        level("cpu", kHostArchitecture, "", host_shape(),
              map(filter(host_features(), std::mem_fn(&Feature::is_present)),
                  std::mem_fn(&Feature::name))),
        level("x86-64-v3", X86, "x86-64-v3", kAvx2),
        level("x86-64-v3-vnni", X86, "x86-64-v3", kAvx2, {"avxvnni"}),
        level("x86-64-v4", X86, "x86-64-v4", kAvx512),
        level("x86-64-v4-vnni", X86, "x86-64-v4", kAvx512, {"avx512vnni"}),
        level("aarch64", AArch64, "generic", kNeon),
        level("aarch64-dotprod", AArch64, "generic", kNeon, {"dotprod"}),
        level("aarch64-i8mm", AArch64, "generic", kNeon, {"dotprod", "i8mm"}),
        level("wasm", Wasm, "generic", kWasm, {"simd128", "bulk-memory", "nontrapping-fptoint"}),
    };
    for (const Gpu& each : known_gpus())
      all.push_back({std::string(each.name), kHostArchitecture, "", host_shape(), 1, &each});
    return all;
  }();
  const auto found = std::ranges::find(targets, name, &Target::name);
  if (found == targets.end()) {
    fail("unknown target '{}'. The targets are: {}", name,
         join(map(targets, [](const Target& target) { return target.name; })));
  }
  return *found;
}

void Target::require_runnable() const {
  if (architecture == Architecture::Wasm)
    fail("target 'wasm' is for browsers and node. Use `tilewright export --target wasm`");
  if (architecture != kHostArchitecture) {
    fail("code for target '{}' cannot run on this machine's architecture", name);
  }
  if (cpu.empty()) return;
  std::vector<std::string> missing = missing_extensions(cpu);
  for (const Feature& feature : host_features()) {
    if (!feature.is_present && contains(features, feature.name)) missing.push_back(feature.title);
  }
  if (!missing.empty())
    fail("code for target '{}' cannot run here: this CPU lacks {}", name, join(missing));
}

}  // namespace tw
