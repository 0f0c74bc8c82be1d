#include "codegen/source/expressions.h"

#include <cmath>
#include <utility>

#include "codegen/source/formulas.h"
#include "codegen/source/identifiers.h"
#include "ir/traverse.h"
#include "ir/usage.h"
#include "lower/gpu/launch.h"

namespace tw {
namespace {

/// Empty if the operation is no operator.
std::string_view sign_of(Op op) {
  switch (op) {
    case Op::Add: return "+";
    case Op::Sub: return "-";
    case Op::Mul: return "*";
    case Op::Div:
    case Op::FloorDiv:
    case Op::TruncDiv: return "/";
    case Op::FloorMod:
    case Op::TruncMod: return "%";
    case Op::Eq: return "==";
    case Op::Ne: return "!=";
    case Op::Lt: return "<";
    case Op::Le: return "<=";
    case Op::And: return "&";
    case Op::Or: return "|";
    case Op::Xor: return "^";
    case Op::ShiftLeft: return "<<";
    case Op::ShiftRight: return ">>";
    default: return "";
  }
}

bool is_ring_op(Op op) { return op == Op::Add || op == Op::Sub || op == Op::Mul; }

/// Whether the result needs no rounding or wrapping if the operands need none.
bool stays_in_type(Op op) {
  return op == Op::Min || op == Op::Max || op == Op::And || op == Op::Or || op == Op::Xor ||
         op == Op::ShiftRight || is_comparison(op);
}

bool is_power_of_two(const Expr& e) {
  int exponent = 0;
  return e.op() == Op::Const && std::fabs(std::frexp(e->scalar().real(), &exponent)) == 0.5;
}

std::string short_name(DType type) { return fmt::format("{}{}", type.name()[0], type.bits); }

}  // namespace

bool ExprWriter::is_narrowed(const Expr& e) const { return !is_formula_ && is_bounded_index(e); }

DType ExprWriter::type_of(const Expr& e) const {
  return is_narrowed(e) ? index_type_ : held_type(e.type());
}

Bounds ExprWriter::bounds_of(const Expr& e) const {
  if (e.as_int() && (e.type().is_signed() || e.as_int() >= 0)) return Bounds::exactly(*e.as_int());
  if (!is_index(e)) return {};
  const Polynomial p = known.normalize(substitute(e, definitions));
  Bounds bounds = known.bounds(p);
  if (bounds.low < 0 && known.prove_nonnegative(p)) bounds.low = 0;
  return bounds;
}

Text ExprWriter::write_data(const Expr& e) {
  const DType type = held_type(e.type());
  if (e.op() == Op::Const) {
    dialect_.type_name(type);
    return dialect_.literal(e->scalar().cast(type));
  }
  return type_of(e) == type ? write(e) : dialect_.convert(write(e), type_of(e), type);
}

Text ExprWriter::write_index(const Expr& e) {
  if (type_of(e) == index_type_) return write(e);
  // The low word of a sum or a product needs only the low words of its operands.
  if (is_ring_op(e.op()))
    return infix_text(write_index(e.arg(0)), sign_of(e.op()), write_index(e.arg(1)));
  if (e.op() == Op::Select)
    return write_choice(e, [&](const Expr& arm) { return write_index(arm); });
  if (e.op() == Op::Cast && type_of(e.arg(0)) == index_type_) return write(e.arg(0));
  return dialect_.convert(write(e), kInt64, index_type_);
}

Text ExprWriter::write_place(const Buffer& buffer, const Expr& index) {
  const SourceVariable& array = buffers.at(buffer);
  return {array.size == 1 ? array.name
                          : fmt::format("{}[{}]", array.name, write_index(index).code)};
}

std::string ExprWriter::write_store(const Store& store) {
  const SourceVariable& array = buffers.at(store.buffer);
  // Storing a narrow float in its own size rounds it.
  Expr stored = store.value;
  if (!array.holds_values() && stored.type().is_narrow_float() && stored.op() == Op::Cast &&
      stored.arg(0).type() == kFloat32)
    stored = store.value.arg(0);
  const Text value = write_data(stored);
  if (array.holds_values())
    return fmt::format("{} = {};", write_place(store.buffer, store.indices[0]).code, value.code);
  return dialect_.store(array, write_index(store.indices[0]),
                        store.buffer->type == kBFloat16 ? to_bits(value, kBFloat16) : value);
}

Text ExprWriter::to_bits(const Text& value, DType narrow_float) {
  return narrow_float == kFloat16 ? dialect_.to_half_bits(value)
                                  : call("tw_to_bfloat_bits", to_bfloat_bits, {value});
}

Text ExprWriter::from_bits(const Text& bits, DType narrow_float) {
  return narrow_float == kFloat16 ? dialect_.from_half_bits(bits)
                                  : call("tw_from_bfloat_bits", from_bfloat_bits, {bits});
}

Text ExprWriter::narrow(const Text& value, DType type) {
  return type == kBFloat16 ? from_bits(to_bits(value, type), type) : dialect_.narrow(value, type);
}

/// The largest steps come first, as a person would write an address.
Text ExprWriter::write_sum(const Expr& e) {
  const Polynomial p = Polynomial::of(e);
  std::vector<Term> terms = p.terms();
  if (p.constant() != 0 || terms.empty()) terms.push_back({p.constant(), {}});
  std::ranges::sort(terms, {}, [](const Term& term) {
    return std::tuple(term.coefficient <= 0, -std::ssize(term.atoms), -std::abs(term.coefficient),
                      term.atoms);
  });
  Text sum;
  for (const Term& term : terms) {
    std::vector<Text> factors = map(term.atoms, [&](const Expr& atom) { return write(atom); });
    if (std::abs(term.coefficient) != 1 || factors.empty())
      factors.push_back(dialect_.literal(Scalar::of(index_type_, std::abs(term.coefficient))));
    Text part = factors[0];
    for (const Text& factor : slice(factors, 1)) part = infix_text(part, "*", factor);
    if (sum.code.empty()) {
      sum = term.coefficient < 0 ? prefix_text("-", part) : part;
    } else {
      sum = infix_text(sum, term.coefficient < 0 ? "-" : "+", part);
    }
  }
  return sum;
}

Text ExprWriter::write_cast(const Expr& e) {
  const DType from = type_of(e.arg(0));
  const DType to = held_type(e.type());
  Text value = write(e.arg(0));
  if (to.is_bool())
    return dialect_.binary(value, "!=", dialect_.literal(Scalar::of(from, int64_t{0})), from);
  if (from.is_float() && to.is_integer() && !is_formula_) {
    return call(fmt::format("tw_{}_to_{}", short_name(from), short_name(e.type())),
                [&] { return saturating_cast(from, e.type()); }, {value});
  }
  if (from != to) value = dialect_.convert(value, from, to);
  return to == e.type() ? value : narrow(value, e.type());
}

Text ExprWriter::write_reinterpret(const Expr& e) {
  const DType from = e.arg(0).type();
  const DType to = e.type();
  if (from.is_integer() && to.is_integer()) return write(cast(to, e.arg(0)));
  const Text value = write_data(e.arg(0));
  if (from.is_narrow_float() && to.is_narrow_float()) return from_bits(to_bits(value, from), to);
  if (from.is_narrow_float()) return dialect_.narrow(to_bits(value, from), to);
  return to.is_narrow_float() ? from_bits(value, to) : dialect_.reinterpret(value, from, to);
}

Text ExprWriter::write_logic(const Expr& e) {
  const Text first = write(e.arg(0));
  if (e.op() == Op::Not) return prefix_text("!", first);
  if (e.op() == Op::And || e.op() == Op::Or) {
    const auto is_indexed = [](const Expr& load) { return !load.arg(0).as_int(); };
    // A short circuit is a branch, and SwiftShader takes minutes to compile fifty in a row.
    const bool branches =
        !dialect_.computes_both_arms() || std::ranges::any_of(loads_in(e.arg(1)), is_indexed);
    return infix_text(first, std::string(branches ? 2 : 1, e.op() == Op::And ? '&' : '|'),
                      write(e.arg(1)));
  }
  return infix_text(first, e.op() == Op::Eq ? "==" : "!=", write(e.arg(1)));
}

/// Where its arm is not chosen, a load takes the first element instead of one out of bounds.
Text ExprWriter::write_load(const Expr& e) {
  const SourceVariable& array = buffers.at(e->buffer);
  if (array.holds_values() && array.size == 1) return {array.name};
  Text index = write_index(e.arg(0));
  const Expr place = substitute(e.arg(0), definitions);
  if (guard_ && !guard_->known.prove(le(0, place) & lt(place, e->buffer.size())))
    index = dialect_.choose(guard_->condition, index, {"0"});
  if (array.holds_values()) return {fmt::format("{}[{}]", array.name, index.code)};
  const Text element = dialect_.load(array, index);
  return e.type() == kBFloat16 ? from_bits(element, kBFloat16) : element;
}

Text ExprWriter::write_choice(const Expr& e, const std::function<Text(const Expr&)>& write_arm) {
  const Text condition = write(e.arg(0));
  const auto arm = [&](size_t position, const Expr& test, const Text& holds) {
    const std::optional<Guard> outer_guard = guard_;
    if (dialect_.computes_both_arms() && may_guard_loads(test, e.arg(position))) {
      guard_ = guard_ ? Guard{infix_text(guard_->condition, "&&", holds), guard_->known}
                      : Guard{holds, known};
    }
    const Analyzer outer = std::exchange(known, known.assuming(substitute(test, definitions)));
    Text text = write_arm(e.arg(position));
    known = outer;
    guard_ = outer_guard;
    return text;
  };
  const Text first = arm(1, e.arg(0), condition);
  return dialect_.choose(condition, first, arm(2, ~e.arg(0), prefix_text("!", condition)));
}

/// Whether the language's operator means the same as ours on these operands.
bool ExprWriter::is_safe_as_written(const Expr& e, DType type) const {
  const Op op = e.op();
  if (!type.is_integer()) return true;
  if (is_ring_op(op))
    return !type.is_signed() || is_narrowed(e) || dialect_.wraps_signed_integers();
  if (op == Op::ShiftLeft || op == Op::ShiftRight) {
    const Bounds count = bounds_of(e.arg(1));
    return is_formula_ || (count.low >= 0 && count.high < type.bits &&
                           (op == Op::ShiftRight || !dialect_.wraps_signed_integers()));
  }
  if (op < Op::FloorDiv || op > Op::TruncMod) return true;
  if (is_formula_ && op == Op::TruncDiv) return true;
  return bounds_of(e.arg(1)).low > 0 && (!e.type().is_signed() || bounds_of(e.arg(0)).low >= 0);
}

Text ExprWriter::write_operation(const Expr& e, DType type, const std::vector<Text>& args) {
  const Op op = e.op();
  if (op == Op::Not) return prefix_text("~", args[0]);
  if (op == Op::Neg) return prefix_text("-", args[0]);
  if ((op == Op::Ne || op == Op::Eq) && type == kFloat32 && dialect_.ignores_nan() &&
      e.arg(0) == e.arg(1)) {
    const Text test = call("tw_is_nan", nan_test, {args[0]});
    return op == Op::Ne ? test : prefix_text("!", test);
  }
  if (op == Op::Div && type == kFloat32 && !is_formula_ && !is_power_of_two(e.arg(1))) {
    if (const std::optional<Text> exact = dialect_.exact_quotient(args[0], args[1])) return *exact;
  } else if (!sign_of(op).empty()) {
    if (is_safe_as_written(e, type)) return dialect_.binary(args[0], sign_of(op), args[1], type);
  } else if (!type.is_float() || (op != Op::Min && op != Op::Max)) {
    if (const std::string name = dialect_.function(op, type); !name.empty())
      return call_text(name, args);
  }
  const bool is_usual = type == kFloat32 || (type == kInt32 && op != Op::Min && op != Op::Max);
  return call(
      fmt::format("tw_{}{}", info(op).name, is_usual ? "" : "_" + short_name(type)),
      [&] { return formula_for(op, type); }, args);
}

Text ExprWriter::call(const std::string& name, const std::function<Routine()>& make,
                      const std::vector<Text>& args) {
  if (dialect_.is_defined(name)) return call_text(name, args);
  const Routine routine = make();
  ExprWriter inner(dialect_, index_type_);
  inner.is_formula_ = true;
  Identifiers names;
  const auto declare = [&](const Var& var) {
    return SourceVariable{(inner.vars[var] = {names.take(var->name)}).code, held_type(var.type())};
  };
  Lines out;
  out.open(dialect_.function_head({name, held_type(routine.result.type())},
                                  map(routine.params, declare)));
  for (const auto& [var, value] : routine.steps)
    out.add(dialect_.constant(declare(var), inner.write(value)));
  out.add("return " + inner.write(routine.result).code + ";");
  out.close();
  return call_text(dialect_.define(name, out.text()), args);
}

Text ExprWriter::write(const Expr& e) {
  const Op op = e.op();
  // A type that the language lacks is reported even if no declaration names it.
  dialect_.type_name(type_of(e));
  if (is_narrowed(e) && (is_ring_op(op) || op == Op::Const)) return write_sum(e);
  switch (op) {
    case Op::Const: return write_data(e);
    case Op::Var: return vars.at(e);
    case Op::Cast: return write_cast(e);
    case Op::Reinterpret: return write_reinterpret(e);
    case Op::Load: return write_load(e);
    default: break;
  }
  const bool on_indices = std::ranges::all_of(slice(e->args, op == Op::Select ? 1 : 0),
                                              [&](const Expr& arg) { return is_narrowed(arg); }) &&
                          (is_comparison(op) || is_narrowed(e));
  const auto operand = [&](const Expr& arg) { return on_indices ? write(arg) : write_data(arg); };
  if (op == Op::Select) return write_choice(e, operand);
  if (e.arg(0).type().is_bool()) return write_logic(e);
  if (op == Op::Le && on_indices && e.arg(0).op() == Op::Add && e.arg(0).arg(1).as_int() == 1)
    return write(lt(e.arg(0).arg(0), e.arg(1)));
  if (op == Op::Neg && e.type().is_integer()) return write(make_const(e.type(), 0) - e.arg(0));
  const DType type = on_indices ? index_type_ : held_type(e.arg(0).type());
  const Text result = write_operation(e, type, map(e->args, operand));
  return held_type(e.type()) == e.type() || stays_in_type(op) ? result : narrow(result, e.type());
}

}  // namespace tw
