#include "import/fx/scope.h"

#include "ir/formulas.h"
#include "support/text.h"

namespace tw::fx {
namespace {

Expr apply_to_numbers(const std::string& name, Exprs operands) {
  static const std::map<std::string, Op> folded = {
      {"add", Op::Add},      {"mul", Op::Mul}, {"floordiv", Op::FloorDiv},
      {"mod", Op::FloorMod}, {"min", Op::Min}, {"max", Op::Max},
      {"and", Op::And},      {"or", Op::Or},   {"eq", Op::Eq},
      {"ne", Op::Ne},        {"lt", Op::Lt},   {"le", Op::Le},
      {"div", Op::Div}};
  static const std::map<std::string, Op> roundings = {
      {"floor", Op::Floor}, {"ceil", Op::Ceil}, {"trunc", Op::Trunc}, {"round", Op::Round}};
  if (name == "not") return ~operands.at(0);
  if (name == "where") return select(operands.at(0), operands.at(1), operands.at(2));
  const bool is_real =
      name == "div" || name == "pow" || name == "float" || roundings.contains(name) ||
      std::ranges::any_of(operands, [](const Expr& e) { return e.type().is_float(); });
  if (is_real) operands = map(operands, [](const Expr& e) { return cast(kFloat64, e); });
  if (name == "float") return operands.at(0);
  if (name == "pow") return power(operands.at(0), operands.at(1));
  if (roundings.contains(name)) return cast(kIndex, make_op(roundings.at(name), operands));
  if (!folded.contains(name)) fail("a size that is computed by {} is not supported", name);
  Expr result = operands.at(0);
  for (const Expr& next : slice(operands, 1)) result = make_op(folded.at(name), {result, next});
  return result;
}

}  // namespace

DType type_named(const FxJson& name) {
  const std::optional<DType> type = parse_dtype(name.get<std::string>());
  if (!type) fail("the type {} is not supported", name.get<std::string>());
  return *type;
}

Expr FxScope::evaluate(const FxJson& formula) {
  if (formula.is_boolean()) return formula.get<bool>();
  if (formula.is_number()) return formula.get<int64_t>();
  if (formula.is_object())
    return parse_number<double>(formula.at("float").get<std::string>()).value();
  if (const auto found = formulas_.find(formula); found != formulas_.end()) return found->second;
  if (formula.is_string()) fail("no input gives the size {}", formula.get<std::string>());
  Exprs operands;
  for (size_t at = 1; at < formula.size(); ++at) operands.push_back(evaluate(formula[at]));
  return apply_to_numbers(formula.at(0), operands);
}

bool FxScope::knows(const FxJson& formula) const {
  if (formulas_.contains(formula)) return true;
  if (!formula.is_array()) return !formula.is_string();
  return std::all_of(formula.begin() + 1, formula.end(),
                     [&](const FxJson& operand) { return knows(operand); });
}

void FxScope::bind(const FxJson& formula, const Expr& value) {
  if (!knows(formula)) {
    formulas_[formula] = value;
    solve(formula, value);
  } else if (value.type() == kIndex) {
    graph.unify(graph.as_size(evaluate(formula)), value, "an extent and the one that was traced");
  }
}

void FxScope::solve(const FxJson& formula, const Expr& value) {
  if (!formula.is_array() || formula.size() != 3 || !formula[1].is_number()) return;
  const int64_t term = formula[1];
  if (formula[0] == "add") {
    bind(formula[2], graph.as_size(value - term));
  } else if (formula[0] == "mul" && term > 0) {
    graph.require(eq(value % term, 0), "an extent of {} must be a multiple of {}", {value, term});
    bind(formula[2], graph.as_size(value / term));
  }
}

Expr FxScope::number(const FxJson& argument) {
  return graph.simplify(evaluate(argument.contains("formula") ? argument.at("formula") : argument));
}

Buffer FxScope::tensor(const FxJson& argument) const {
  if (argument.is_null()) return {};
  const auto found = tensors.find(argument.at("tensor"));
  const size_t result = argument.value("result", 0);
  if (found == tensors.end() || result >= found->second.size())
    fail("the description of the graph is damaged: it has no {}", argument.dump());
  return found->second[result];
}

Exprs FxScope::shape(const FxJson& declared) {
  return graph.checked_shape(
      map(declared.at("shape"), [&](const FxJson& extent) { return evaluate(extent); }));
}

NoiseSeed FxScope::next_seed() {
  if (!seed) return {draws_++};
  // The draw's number is data, so that layers which are alike share their kernels.
  const Buffer draw = graph.literal(kIndex, {}, {draws_++});
  return {0, {seed[{}], make_adapted(Op::ShiftRight, {seed[{}], 32}), draw[{}]}};
}

}  // namespace tw::fx
