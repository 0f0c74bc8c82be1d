#include "runtime/library/instructions.h"

#ifdef __x86_64__
#include <cpuid.h>

#include <cstring>

namespace tw::library {
namespace {

/// The register state that the system must save: of AVX, and of AVX-512.
constexpr unsigned kYmmState = 0x06;
constexpr unsigned kZmmState = 0xe6;

struct Registers {
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
};

Registers query(unsigned leaf) {
  Registers found;
  __get_cpuid_count(leaf, 0, &found.eax, &found.ebx, &found.ecx, &found.edx);
  return found;
}

unsigned saved_state(const Registers& basic) {
  unsigned state = 0;
  if ((basic.ecx & bit_OSXSAVE) != 0) asm volatile("xgetbv" : "=a"(state) : "c"(0) : "edx");
  return state;
}

}  // namespace

bool can_run(const char* target, Message& lacks) {
  bool has_all = true;
  const auto need = [&](const char* name, unsigned word, unsigned bits) {
    if ((word & bits) == bits) return;
    lacks << (has_all ? "" : ", ") << name;
    has_all = false;
  };
  const Registers basic = query(1);
  const Registers extended = query(7);
  const unsigned state = saved_state(basic);
  const unsigned avx = (state & kYmmState) == kYmmState ? ~0U : 0;
  const unsigned avx512 = (state & kZmmState) == kZmmState ? extended.ebx : 0;
  need("SSE4.2", basic.ecx, bit_SSSE3 | bit_SSE4_1 | bit_SSE4_2 | bit_POPCNT);
  need("AVX", basic.ecx & avx, bit_AVX);
  need("AVX2", extended.ebx & avx, bit_AVX2);
  need("FMA", basic.ecx & avx, bit_FMA);
  need("F16C", basic.ecx & avx, bit_F16C);
  need("BMI2", extended.ebx, bit_BMI | bit_BMI2);
  need("MOVBE", basic.ecx, bit_MOVBE);
  need("LZCNT", query(0x80000001).ecx, bit_LZCNT);
  if (std::strcmp(target, "x86-64-v3") == 0) return has_all;
  need("AVX-512F", avx512, bit_AVX512F);
  need("AVX-512BW", avx512, bit_AVX512BW);
  need("AVX-512CD", avx512, bit_AVX512CD);
  need("AVX-512DQ", avx512, bit_AVX512DQ);
  need("AVX-512VL", avx512, bit_AVX512VL);
  return has_all;
}

}  // namespace tw::library
#else

/// Every AArch64 CPU has NEON.
bool tw::library::can_run(const char* /*target*/, Message& /*lacks*/) { return true; }

#endif
