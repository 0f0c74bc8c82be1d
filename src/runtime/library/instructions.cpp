#include "runtime/library/instructions.h"

#ifdef __x86_64__
#include <cpuid.h>
#else
#include <sys/auxv.h>
#endif

#include <cstring>

namespace tw::library {
namespace {

/// Lists what a target needs and the CPU lacks.
struct Needs {
  const char* target;
  Message& lacks;
  bool has_all = true;

  bool names(const char* part) const { return std::strstr(target, part) != nullptr; }

  void operator()(const char* name, uint64_t word, uint64_t bits) {
    if ((word & bits) == bits) return;
    lacks << (has_all ? "" : ", ") << name;
    has_all = false;
  }
};

#ifdef __x86_64__
/// The register state that the system must save: of AVX, and of AVX-512.
constexpr unsigned kYmmState = 0x06;
constexpr unsigned kZmmState = 0xe6;

struct Registers {
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
};

Registers query(unsigned leaf, unsigned part = 0) {
  Registers found;
  __get_cpuid_count(leaf, part, &found.eax, &found.ebx, &found.ecx, &found.edx);
  return found;
}

unsigned saved_state(const Registers& basic) {
  unsigned state = 0;
  if ((basic.ecx & bit_OSXSAVE) != 0) asm volatile("xgetbv" : "=a"(state) : "c"(0) : "edx");
  return state;
}

void check(Needs& need) {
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
  if (need.names("v3-vnni")) need("AVX-VNNI", query(7, 1).eax & avx, bit_AVXVNNI);
  if (need.names("v3")) return;
  need("AVX-512F", avx512, bit_AVX512F);
  need("AVX-512BW", avx512, bit_AVX512BW);
  need("AVX-512CD", avx512, bit_AVX512CD);
  need("AVX-512DQ", avx512, bit_AVX512DQ);
  need("AVX-512VL", avx512, bit_AVX512VL);
  if (need.names("vnni")) need("AVX-512 VNNI", extended.ecx, bit_AVX512VNNI);
}
#else
/// Every AArch64 CPU has NEON.
void check(Needs& need) {
  if (need.names("dotprod") || need.names("i8mm"))
    need("DotProd", getauxval(AT_HWCAP), HWCAP_ASIMDDP);
  if (need.names("i8mm")) need("I8MM", getauxval(AT_HWCAP2), HWCAP2_I8MM);
}
#endif

}  // namespace

bool can_run(const char* target, Message& lacks) {
  Needs needs{target, lacks};
  check(needs);
  return needs.has_all;
}

}  // namespace tw::library
