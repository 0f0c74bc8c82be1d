#pragma once

#include <cstdint>

namespace tw {

/// While it lives, this thread rounds to nearest, keeps subnormals and traps on nothing, whatever
/// the application has set. Threads that it starts meanwhile inherit that. <cfenv> would do the
/// same, but it is slow, and an export does not link libm.
class DefaultFloatMode {
 public:
  DefaultFloatMode() : before_(read()) { write(Registers()); }
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;
  ~DefaultFloatMode() { write(before_); }

 private:
#if defined(__x86_64__)
  struct Registers {
    std::uint32_t vector = 0x1f80;
    /// The C library rounds by this one when it reads and prints numbers.
    std::uint16_t x87 = 0x37f;
  };

  static Registers read() {
    Registers now;
    asm volatile("stmxcsr %0; fnstcw %1" : "=m"(now.vector), "=m"(now.x87));
    return now;
  }
  static void write(const Registers& next) {
    asm volatile("ldmxcsr %0; fldcw %1" : : "m"(next.vector), "m"(next.x87) : "memory");
  }
#elif defined(__aarch64__)
  struct Registers {
    std::uint64_t control = 0;
  };

  static Registers read() {
    Registers now;
    asm volatile("mrs %0, fpcr" : "=r"(now.control));
    return now;
  }
  static void write(const Registers& next) {
    asm volatile("msr fpcr, %0" : : "r"(next.control) : "memory");
  }
#endif

  Registers before_;
};

}  // namespace tw
