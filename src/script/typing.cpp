#include "script/typing.h"

#include <charconv>
#include <cmath>
#include <sstream>

#include "ir/usage.h"
#include "support/error.h"

namespace tw::script {
namespace {

bool is_const(const Typed& value) { return value.expr.op() == Op::Const; }
bool is_bare(const Typed& value) { return value.bare; }
double real(const Typed& value) { return value.expr->scalar().real(); }

bool fits(DType type, const Typed& number) {
  const Scalar narrowed = number.expr->scalar().cast(type);
  return narrowed.bits == number.expr->payload && (narrowed.real() < 0) == (real(number) < 0);
}

/// Casts the values to `declared`, unless they are indices and constants that can stay int64.
Exprs unify(DType declared, const std::vector<Typed>& values) {
  const auto is_wide = [](const Typed& value) { return value.expr.type() == kIndex; };
  const auto can_widen = [&](const Typed& value) { return is_wide(value) || is_const(value); };
  const bool stays_wide = declared == kInt32 && std::ranges::any_of(values, is_wide) &&
                          std::ranges::all_of(values, can_widen);
  return map(values,
             [&](const Typed& value) { return cast(stays_wide ? kIndex : declared, value.expr); });
}

/// Casts the terms of an int32 index and not their sum, so that analyses see its structure.
Expr widen(const Expr& e) {
  if (e.type() != kInt32) return cast(kIndex, e);
  if (e.op() == Op::Cast && is_index(e.arg(0))) return e.arg(0);
  const bool is_linear = e.op() == Op::Add || e.op() == Op::Sub || e.op() == Op::Mul;
  return is_linear ? make_op(e.op(), map(e->args, widen)) : cast(kIndex, e);
}

/// In a shift or a bitwise operation, a bare integer takes the other operand's type if it fits.
void adapt_bit_patterns(std::vector<Typed>& operands) {
  for (size_t i = 0; i < operands.size(); ++i) {
    Typed& own = operands[i];
    const DType theirs = operands[operands.size() - 1 - i].declared;
    if (own.bare && own.declared.is_integer() && theirs.is_integer() && fits(theirs, own)) {
      own.declared = theirs;
    }
  }
}

Typed compare(Op op, const std::vector<Typed>& sides) {
  DType type = common_type(sides);
  for (size_t i = 0; i < 2; ++i) {
    const Typed& own = sides[i];
    const Typed& other = sides[1 - i];
    const DType theirs = other.expr.type();
    if (own.bare && !other.bare &&
        (theirs.is_float() || (own.declared.is_integer() && fits(theirs, own)))) {
      type = theirs;
      break;
    }
    // Widening changes no answer, and leaves an index visible to analyses.
    if (type.is_signed() && own.expr.type() == kIndex) type = kIndex;
    if (own.bare && other.bare && type.is_float()) type = kFloat64;
  }
  if (type.is_bool() && info(op).domain == Domain::Number) type = kInt32;
  return typed(make_op(op, {cast(type, sides[0].expr), cast(type, sides[1].expr)}));
}

int64_t exact(Op op, int64_t a, int64_t b) {
  int64_t result = 0;
  const bool overflows = op == Op::Add   ? __builtin_add_overflow(a, b, &result)
                         : op == Op::Sub ? __builtin_sub_overflow(a, b, &result)
                                         : __builtin_mul_overflow(a, b, &result);
  if (overflows) fail("this constant does not fit in 64 bits");
  return result;
}

Typed floor_divide(Op op, const Expr& a, const Expr& b) {
  const Expr quotient = make_op(Op::Floor, {a / b});
  return typed(op == Op::FloorDiv ? quotient : a - quotient * b);
}

/// What Python makes of an operator on bare numbers.
Typed fold(Op op, const std::vector<Typed>& operands) {
  const Typed& a = operands.front();
  const Typed& b = operands.back();
  const bool divides = op == Op::Div || op == Op::FloorDiv || op == Op::FloorMod;
  if (divides && real(b) == 0) fail("division by zero");
  if (op == Op::Div || a.declared.is_float() || b.declared.is_float()) {
    const Exprs args = map(operands, [](const Typed& x) { return cast(kFloat64, x.expr); });
    const bool floors = divides && op != Op::Div;
    return bare_number(floors ? floor_divide(op, args[0], args[1]).expr : make_op(op, args));
  }
  if (op == Op::Neg && a.declared == kUInt64 && a.expr->payload == uint64_t{1} << 63) {
    return bare_number(INT64_MIN);
  }
  const int64_t x = *convert(kInt64, a).as_int();
  const int64_t y = *convert(kInt64, b).as_int();
  if (op == Op::Neg || (op == Op::FloorDiv && y == -1)) return bare_number(exact(Op::Sub, 0, x));
  if (op == Op::Add || op == Op::Sub || op == Op::Mul) return bare_number(exact(op, x, y));
  if ((op == Op::ShiftLeft || op == Op::ShiftRight) && y < 0) fail("a shift count is negative");
  if (op == Op::ShiftLeft) {
    int64_t result = x;
    for (int64_t i = 0; i < y && result != 0; ++i) result = exact(Op::Mul, result, 2);
    return bare_number(result);
  }
  return bare_number(make_op(op, map(operands, [](const Typed& each) { return each.expr; })));
}

Typed power_by_products(const Typed& base, int64_t count) {
  Typed result = count == 0 ? bare_number(1) : base;
  for (int64_t i = 1; i < count; ++i) result = apply_operator("*", {result, base});
  return result;
}

Typed power(const Typed& base, const Typed& exponent) {
  constexpr int64_t kMostFactors = 64;
  const int64_t count = exponent.expr.as_int().value_or(-1);
  if (base.declared.is_integer() && count >= 0 && count <= kMostFactors) {
    return power_by_products(base, count);
  }
  if (base.bare && exponent.bare) return bare_number(std::pow(real(base), real(exponent)));
  if (!common_type({base, exponent}).is_float()) {
    fail("expected a float, or a constant exponent from 0 to {}", kMostFactors);
  }
  if (is_const(exponent) && contains<double>({1, 2, 3, 4}, real(exponent))) {
    const Typed factor = typed(cast(common_type({base, exponent}), base.expr));
    return power_by_products(factor, static_cast<int64_t>(real(exponent)));
  }
  return operate(Op::Pow, {base, exponent});
}

}  // namespace

Typed bare_number(const Expr& constant) {
  Typed number{constant, constant.type(), true};
  if (constant.type().is_float()) number.declared = kFloat32;
  if (constant.type() == kIndex && fits(kInt32, number)) number.declared = kInt32;
  return number;
}

Typed read_number(std::string_view digits) {
  static const std::map<std::string_view, int> bases = {{"0x", 16}, {"0o", 8}, {"0b", 2}};
  const auto base = bases.find(digits.substr(0, 2));
  const bool decimal = base == bases.end();
  const char* end = digits.data() + digits.size();
  uint64_t whole = 0;
  const auto [stop, error] =
      std::from_chars(digits.data() + (decimal ? 0 : 2), end, whole, decimal ? 10 : base->second);
  if (stop == end && error == std::errc()) {
    return bare_number(make_const({whole > INT64_MAX ? kUInt64 : kInt64, whole}));
  }
  // An integer beyond 64 bits is of use only as a float.
  double value = 0;
  std::istringstream stream{std::string(digits)};
  stream.imbue(std::locale::classic());
  if (!decimal || !(stream >> value) || !stream.eof()) {
    fail("expected a number within the range of float64, but found '{}'", digits);
  }
  return bare_number(value);
}

Expr as_index(const Typed& value) {
  if (value.declared.is_float()) fail("expected an integer, but found {}", value.declared.name());
  return value.bare ? convert(kIndex, value) : widen(value.expr);
}

Expr as_condition(const Typed& value) {
  return value.declared.is_bool() ? value.expr : ne(value.expr, 0);
}

Expr convert(DType type, const Typed& value) {
  if (value.bare && value.declared.is_integer() && type.is_integer() && !fits(type, value)) {
    fail("{} does not fit in {}", real(value), type.name());
  }
  return cast(type, value.expr);
}

DType common_type(const std::vector<Typed>& values) {
  const auto rank = [](const Typed& value) {
    const DType type = value.declared;
    return std::tuple(type.is_float(), !type.is_bool(), type.bits, !type.is_signed());
  };
  const DType widest = std::ranges::max_element(values, {}, rank)->declared;
  // Neither float16 nor bfloat16 holds the other.
  const auto is_rival = [&](const Typed& value) {
    const DType type = value.declared;
    return type.is_float() && type.bits == widest.bits && type != widest;
  };
  return widest.is_float() && std::ranges::any_of(values, is_rival) ? kFloat32 : widest;
}

Typed operate(Op op, std::vector<Typed> operands) {
  const OpInfo& about = info(op);
  if (std::ssize(operands) != about.arity) {
    fail("expected {} operands for '{}', but found {}", about.arity, about.name, operands.size());
  }
  if (is_comparison(op)) return compare(op, operands);
  const bool is_pythons = op == Op::Min || op == Op::Max || op == Op::Abs;
  if (is_pythons && std::ranges::all_of(operands, is_bare)) return fold(op, operands);
  if (op >= Op::And && op <= Op::ShiftRight) adapt_bit_patterns(operands);
  DType type = common_type(operands);
  if (!type.is_float()) {
    if (op == Op::Floor || op == Op::Ceil || op == Op::Round || op == Op::Trunc) return operands[0];
    if (op == Op::Div) return operate(Op::TruncDiv, operands);
    if (about.domain == Domain::Float) type = kFloat32;
    if (type.is_bool() && about.domain != Domain::Bits) type = kInt32;
  }
  const Exprs args = unify(type, operands);
  if (type.is_float() && (op == Op::FloorDiv || op == Op::FloorMod)) {
    return floor_divide(op, args[0], args[1]);
  }
  const bool divides = op >= Op::FloorDiv && op <= Op::TruncMod;
  if (divides && operands[1].bare && real(operands[1]) == 0) fail("division by zero");
  return {make_op(op, args), type};
}

Typed choose(const Typed& condition, const Typed& if_true, const Typed& if_false) {
  const DType type = common_type({if_true, if_false});
  Exprs arms = unify(type, {if_true, if_false});
  if (condition.expr->has_data && is_const(if_true) && is_const(if_false)) {
    for (Expr& arm : arms) arm = cast(type, arm);
  }
  return {select(as_condition(condition), arms[0], arms[1]), type};
}

Typed apply_operator(std::string_view symbol, std::vector<Typed> operands) {
  static const std::map<std::string_view, Op> ops = {
      {"+", Op::Add},        {"-", Op::Sub},         {"*", Op::Mul},   {"/", Op::Div},
      {"//", Op::FloorDiv},  {"%", Op::FloorMod},    {"==", Op::Eq},   {"!=", Op::Ne},
      {"<", Op::Lt},         {"<=", Op::Le},         {">", Op::Lt},    {">=", Op::Le},
      {"&", Op::And},        {"|", Op::Or},          {"^", Op::Xor},   {"~", Op::Not},
      {"<<", Op::ShiftLeft}, {">>", Op::ShiftRight}, {"and", Op::And}, {"or", Op::Or},
      {"not", Op::Not}};
  if (symbol == "**") return power(operands[0], operands[1]);
  if (symbol == "+" && operands.size() == 1) return operands[0];
  const Op op = symbol == "-" && operands.size() == 1 ? Op::Neg : ops.at(symbol);
  if (symbol == ">" || symbol == ">=") std::swap(operands[0], operands[1]);
  if (symbol == "and" || symbol == "or" || symbol == "not") {
    for (const Typed& operand : operands) {
      if (operand.declared.is_bool() || symbol == "not") continue;
      fail("expected bools around '{}', but found {}", symbol, operand.declared.name());
    }
    const Exprs tests = map(operands, as_condition);
    // As in Python, `i > 0 and X[i - 1] > 0` reads nothing at the first element.
    if (op != Op::Not && may_guard_loads(tests[0], tests[1]))
      return typed(op == Op::And ? select(tests[0], tests[1], false)
                                 : select(tests[0], true, tests[1]));
    return typed(make_op(op, tests));
  }
  if (!is_comparison(op) && std::ranges::all_of(operands, is_bare)) return fold(op, operands);
  return operate(op, std::move(operands));
}

std::optional<Op> find_op(std::string_view name) {
  for (int code = 0; code < static_cast<int>(Op::Ramp); ++code) {
    const Op op = static_cast<Op>(code);
    if (info(op).arity > 0 && info(op).name == name) return op;
  }
  return std::nullopt;
}

}  // namespace tw::script
