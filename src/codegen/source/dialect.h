#pragma once

// How one language spells things. The defaults are those of C.
//
// A value is held in a bool, an integer of 32 or 64 bits, a float32 or a float64. Narrower types
// exist only in the device's memory, and in `narrow`.

#include <array>
#include <memory>
#include <optional>

#include "codegen/source/text.h"
#include "ir/expr.h"
#include "support/error.h"
#include "target/gpu.h"

namespace tw {

/// The type that holds values of this one.
DType held_type(DType type);

struct SourceVariable {
  std::string name;
  DType type;
  /// The number of elements of an array on the chip.
  int64_t size = 0;
  bool is_written = false;
  /// Whether that array's elements lie as they do in the device's memory.
  bool is_packed = false;

  bool holds_values() const { return size > 0 && !is_packed; }
};

/// All that comes before the statements of a kernel.
struct KernelHead {
  std::string name;
  std::vector<SourceVariable> buffers;
  std::vector<SourceVariable> scalars;
  std::vector<SourceVariable> shared;
  std::array<int64_t, 3> threads;
  /// Whether threads read what others wrote to the device's memory.
  bool has_exchange = false;

  /// Compilers move accesses through a `restrict` pointer across barriers.
  bool can_restrict(const SourceVariable& buffer) const {
    return !has_exchange || !buffer.is_written;
  }
};

class Dialect {
 public:
  static std::unique_ptr<Dialect> make(Language language);

  Dialect() = default;
  Dialect(const Dialect&) = delete;
  Dialect& operator=(const Dialect&) = delete;
  virtual ~Dialect() = default;

  // The file.
  virtual std::string preamble() const = 0;
  /// Whether arrays are declared outside the kernel that uses them.
  virtual bool has_global_arrays() const { return false; }
  virtual void open_kernel(Lines& out, const KernelHead& head) = 0;
  virtual std::string function_head(const SourceVariable& function,
                                    const std::vector<SourceVariable>& params) = 0;

  // Statements.
  virtual std::string constant(const SourceVariable& local, const Text& value);
  virtual std::string variable(const SourceVariable& local);
  virtual std::string loop_head(const SourceVariable& counter, const Text& end);
  virtual std::string branch_head(const Text& condition) const {
    return "if (" + condition.code + ")";
  }
  virtual std::string unroll_hint() const { return "#pragma unroll"; }
  virtual std::string barrier(bool covers_device_memory) const = 0;
  virtual std::string store(const SourceVariable& buffer, const Text& index, const Text& value);
  /// The function that performs one of the instructions in lower/gpu, on the addresses it is given.
  virtual std::string instruction(const std::string& name);

  // Expressions. Each is the language's own operation, whatever it does in corner cases.
  /// Fails if the language has no such type.
  virtual std::string type_name(DType type) = 0;
  virtual Text literal(const Scalar& value);
  virtual Text block_index(size_t axis) const = 0;
  virtual Text thread_index(size_t axis) const = 0;
  virtual Text load(const SourceVariable& buffer, const Text& index);
  virtual Text convert(const Text& value, DType from, DType to);
  virtual Text reinterpret(const Text& value, DType from, DType to) = 0;
  /// Rounds or wraps a held value to the narrow type.
  virtual Text narrow(const Text& value, DType type);
  /// Between a float32 and the bits of a float16, in an int32.
  virtual Text to_half_bits(const Text& value) = 0;
  virtual Text from_half_bits(const Text& bits) = 0;
  virtual Text binary(const Text& left, std::string_view sign, const Text& right, DType type);
  virtual Text choose(const Text& condition, const Text& first, const Text& second) const;
  /// The built-in for this operation, or nothing.
  virtual std::string function(Op op, DType type);
  virtual Text shuffle_down(const Text& value, const Text& distance) const;
  /// A float32 quotient that is rounded correctly, if the language has one.
  virtual std::optional<Text> exact_quotient(const Text& /*left*/, const Text& /*right*/) const {
    return std::nullopt;
  }
  /// Whether `choose` does. No division may then fail.
  virtual bool computes_both_arms() const { return false; }
  virtual bool wraps_signed_integers() const { return false; }
  /// Whether its compilers may take `x != x` for false.
  virtual bool ignores_nan() const { return false; }

  /// Puts a function at the top of the file, unless it is there. Returns the name.
  std::string define(const std::string& name, std::string_view source);
  bool is_defined(const std::string& name) const { return contains(defined_, name); }
  const std::string& definitions() const { return definitions_; }

 protected:
  /// What follows a 64-bit number.
  virtual std::string wide_suffix() const { return "L"; }
  /// "T name(T a, T b)".
  std::string c_function_head(const SourceVariable& function,
                              const std::vector<SourceVariable>& params);
  /// The name among those for bool, int8 to int64, uint8 to uint64 and float16 to float64. An empty
  /// one is missing from the language.
  static std::string look_up_type(DType type, const std::array<std::string_view, 12>& names,
                                  std::string_view language);
  /// The type of an array's elements in the device's memory.
  std::string element_name(DType type) { return type_name(type.is_bool() ? kUInt8 : type); }

 private:
  std::vector<std::string> defined_;
  std::string definitions_;
};

std::unique_ptr<Dialect> make_opencl_dialect();
std::unique_ptr<Dialect> make_cuda_dialect();
std::unique_ptr<Dialect> make_metal_dialect();
std::unique_ptr<Dialect> make_wgsl_dialect();

}  // namespace tw
