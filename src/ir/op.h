#pragma once

#include <cstdint>
#include <string_view>

#include "support/dtype.h"

namespace tw {

/// What an expression node computes. docs/numerics.md defines the corner cases.
// clang-format off
enum class Op : std::uint8_t {
  Const, Var, Load,
  Cast, Reinterpret,
  Add, Sub, Mul, Div, FloorDiv, FloorMod, TruncDiv, TruncMod, Min, Max,
  Eq, Ne, Lt, Le,
  // Logical on bools and bitwise on integers. Both operands may be evaluated.
  And, Or, Xor, Not, ShiftLeft, ShiftRight,
  Neg, Abs, Floor, Ceil, Round, Trunc, Sqrt,
  // x * y + z, rounded once.
  Fma,
  // Evaluates only the chosen arm if the condition is a scalar, and both if it is a vector.
  Select,
  // Defined by the routines in math.h.
  Exp, Expm1, Log, Log1p, Sigmoid, Tanh, Erf, Sin, Cos, Atan, Pow, Fmod,
  // Routines too, on words: int32s that hold four bytes or two shorts. Most CPUs have instructions
  // for them. A dot product is added to its third operand.
  DotBytes, DotSmallBytes, DotSignedBytes, DotShorts, LookUpBytes, JoinBytes, JoinShorts, SpreadBytes,
  // These appear only after lowering.
  Ramp, Broadcast, MaskedLoad, WorkerIndex, WorkerCount,
  // The greatest lane of a vector.
  MaxLane,
  // The extent of a `while` loop, which counts as data.
  Endless,
};
// clang-format on

/// Which element types an operation takes.
enum class Domain : std::uint8_t { Any, Number, Float, Integer, Bits, Int32 };

bool accepts(Domain domain, DType type);

/// No operation takes more operands.
inline constexpr int kMaxArity = 5;

struct OpInfo {
  /// Its name as a script function, without the "T.".
  std::string_view name;
  /// How many operands `make_op` takes, or 0 if it has a factory of its own.
  int arity = 0;
  Domain domain = Domain::Any;
};

const OpInfo& info(Op op);

constexpr bool is_comparison(Op op) { return op >= Op::Eq && op <= Op::Le; }
constexpr bool is_math_function(Op op) { return op >= Op::Exp && op < Op::Ramp; }
constexpr bool is_on_words(Op op) { return op >= Op::DotBytes && op < Op::Ramp; }
constexpr bool is_dot(Op op) { return op >= Op::DotBytes && op <= Op::DotShorts; }

}  // namespace tw
