#include "ir/scalar.h"

#include <bit>
#include <cmath>
#include <cstring>

#include "support/error.h"
#include "support/narrow_floats.h"

namespace tw {
namespace {

template <class T>
bool compare(Op op, T a, T b) {
  switch (op) {
    case Op::Eq: return a == b;
    case Op::Ne: return a != b;
    case Op::Lt: return a < b;
    default: return a <= b;
  }
}

template <class T>
T apply_float(Op op, T a, T b, T c) {
  switch (op) {
    case Op::Add: return a + b;
    case Op::Sub: return a - b;
    case Op::Mul: return a * b;
    case Op::Div: return a / b;
    case Op::Min: return b < a || std::isnan(b) ? b : a;
    case Op::Max: return a < b || std::isnan(b) ? b : a;
    case Op::Neg: return -a;
    case Op::Abs: return std::fabs(a);
    case Op::Floor: return std::floor(a);
    case Op::Ceil: return std::ceil(a);
    case Op::Round: return std::nearbyint(a);
    case Op::Trunc: return std::trunc(a);
    case Op::Sqrt: return std::sqrt(a);
    case Op::Fma: return std::fma(a, b, c);
    default: throw InternalError("not an operation on floats");
  }
}

uint64_t divide(Op op, const Scalar& a, const Scalar& b) {
  const bool quotient = op == Op::FloorDiv || op == Op::TruncDiv;
  if (b.bits == 0) return quotient ? 0 : a.bits;
  if (!a.type.is_signed()) return quotient ? a.bits / b.bits : a.bits % b.bits;
  const int64_t x = a.integer();
  const int64_t y = b.integer();
  if (y == -1) return quotient ? -a.bits : 0;
  const bool floors = op == Op::FloorDiv || op == Op::FloorMod;
  if (floors) return static_cast<uint64_t>(quotient ? floor_div(x, y) : floor_mod(x, y));
  return static_cast<uint64_t>(quotient ? x / y : x % y);
}

uint64_t apply_integer(Op op, const Scalar& a, const Scalar& b) {
  const bool is_signed = a.type.is_signed();
  const bool less = is_signed ? a.integer() < b.integer() : a.bits < b.bits;
  const bool negative = is_signed && a.integer() < 0;
  const bool shifts_all_out = b.bits >= static_cast<uint64_t>(a.type.bits);
  switch (op) {
    case Op::Add: return a.bits + b.bits;
    case Op::Sub: return a.bits - b.bits;
    case Op::Mul: return a.bits * b.bits;
    case Op::FloorDiv:
    case Op::FloorMod:
    case Op::TruncDiv:
    case Op::TruncMod: return divide(op, a, b);
    case Op::Min: return less ? a.bits : b.bits;
    case Op::Max: return less ? b.bits : a.bits;
    case Op::And: return a.bits & b.bits;
    case Op::Or: return a.bits | b.bits;
    case Op::Xor: return a.bits ^ b.bits;
    case Op::Not: return a.type.is_bool() ? a.bits ^ 1 : ~a.bits;
    case Op::ShiftLeft: return shifts_all_out ? 0 : a.bits << b.bits;
    case Op::ShiftRight:
      if (shifts_all_out) return negative ? ~uint64_t{0} : 0;
      return negative ? ~(~a.bits >> b.bits) : a.bits >> b.bits;
    case Op::Neg: return -a.bits;
    case Op::Abs: return negative ? -a.bits : a.bits;
    default: throw InternalError("not an operation on integers");
  }
}

template <class T>
Scalar round_to_float(DType type, T value) {
  if (type.bits == 64) return {type, std::bit_cast<uint64_t>(static_cast<double>(value))};
  if (type.bits == 32) return {type, std::bit_cast<std::uint32_t>(static_cast<float>(value))};
  return {type, static_cast<uint64_t>(format_of(type).encode(static_cast<float>(value)))};
}

}  // namespace

Scalar Scalar::of(DType type, int64_t value) {
  return Scalar{kInt64, static_cast<uint64_t>(value)}.cast(type);
}

Scalar Scalar::of(DType type, double value) { return round_to_float(kFloat64, value).cast(type); }

Scalar Scalar::from_bits(DType type, uint64_t bits) {
  if (type.is_bool()) return {type, (bits & 0xFF) != 0 ? 1U : 0U};
  const int spare = 64 - type.bits;
  if (!type.is_signed()) return {type, bits << spare >> spare};
  return {type, static_cast<uint64_t>(static_cast<int64_t>(bits << spare) >> spare)};
}

Scalar Scalar::read(DType type, const std::byte* address) {
  uint64_t bits = 0;
  std::memcpy(&bits, address, static_cast<size_t>(type.bytes()));
  return from_bits(type, bits);
}

Scalar Scalar::lowest(DType type) {
  if (type.is_float()) return round_to_float(type, -highest(type).real());
  return from_bits(type, type.is_signed() ? uint64_t{1} << (type.bits - 1) : 0);
}

Scalar Scalar::highest(DType type) {
  if (type.is_narrow_float() && !format_of(type).has_infinity)
    return {type, static_cast<uint64_t>(format_of(type).largest)};
  return type.is_float() ? round_to_float(type, INFINITY) : from_bits(type, ~lowest(type).bits);
}

void Scalar::write(std::byte* address) const {
  const uint64_t stored = type.bits < 8 ? bits & 0xF : bits;
  std::memcpy(address, &stored, static_cast<size_t>(type.bytes()));
}

double Scalar::real() const {
  if (type.is_signed()) return static_cast<double>(integer());
  if (!type.is_float()) return static_cast<double>(bits);
  if (type.bits == 64) return std::bit_cast<double>(bits);
  if (type.bits == 32) return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
  return format_of(type).decode(static_cast<int>(bits));
}

Scalar Scalar::cast(DType to) const {
  if (to.is_bool()) return {to, real() != 0 ? 1U : 0U};
  if (to.is_float()) {
    if (type.is_float()) return round_to_float(to, real());
    return type.is_signed() ? round_to_float(to, integer()) : round_to_float(to, bits);
  }
  if (!type.is_float()) return from_bits(to, bits);
  const double value = real();
  if (std::isnan(value)) return {to, 0};
  if (value <= lowest(to).real()) return lowest(to);
  if (value >= highest(to).real()) return highest(to);
  return {to, to.is_signed() ? static_cast<uint64_t>(static_cast<int64_t>(value))
                             : static_cast<uint64_t>(value)};
}

Scalar apply(Op op, std::span<const Scalar> operands) {
  const Scalar& a = operands.front();
  const Scalar& b = operands[operands.size() > 1 ? 1 : 0];
  const Scalar& c = operands.back();
  const DType type = a.type;
  if (is_comparison(op)) {
    bool holds = compare(op, a.bits, b.bits);
    if (type.is_signed()) holds = compare(op, a.integer(), b.integer());
    if (type.is_float()) holds = compare(op, a.real(), b.real());
    return {kBool, holds ? 1U : 0U};
  }
  if (!type.is_float()) return Scalar::from_bits(type, apply_integer(op, a, b));
  if (type.bits == 64) return round_to_float(type, apply_float(op, a.real(), b.real(), c.real()));
  const auto narrow = [](const Scalar& x) { return static_cast<float>(x.real()); };
  return round_to_float(type, apply_float(op, narrow(a), narrow(b), narrow(c)));
}

}  // namespace tw
