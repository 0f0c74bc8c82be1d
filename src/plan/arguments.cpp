#include "plan/arguments.h"

#include <functional>

#include "arith/polynomial.h"
#include "ir/printer.h"
#include "ir/traverse.h"
#include "ir/usage.h"
#include "support/error.h"

namespace tw {
namespace {

/// Binds the one symbol of `extent` that is still unknown, if the extent is linear in it.
std::optional<ComputeSize> solve_extent(const Expr& extent, const Var& actual,
                                        const std::vector<Var>& known) {
  const std::vector<Var> open =
      filter(vars_in(extent), [&](const Var& var) { return !contains(known, var); });
  const std::optional<Polynomial> stride =
      open.size() == 1 ? stride_along(Polynomial::of(extent), open[0]) : std::nullopt;
  if (!stride) return std::nullopt;
  const Expr value = (actual - substitute(extent, {{open[0], 0}})) / stride->to_expr();
  return ComputeSize{open[0], value.is(actual) ? value : maximum(value, 0)};
}

Check shape_check(const Buffer& input, const Exprs& actual) {
  const std::string slots =
      join(std::vector<std::string>(actual.size(), "{}")) + (actual.size() == 1 ? "," : "");
  Check check{true,
              fmt::format("input '{}' must have shape {}, but has shape ({})",
                          escape_message(input->name), format_shape(input->shape), slots),
              actual};
  std::vector<Var> symbols;
  for (size_t axis = 0; axis < actual.size(); ++axis) {
    check.condition = check.condition & eq(actual[axis], input->shape[axis]);
    for (const Var& var : vars_in(input->shape[axis])) push_unique(symbols, var);
  }
  for (const Var& var : symbols) {
    check.message +=
        fmt::format("{} {} is {{}}", var == symbols[0] ? "; here" : " and", to_script(var));
    check.values.push_back(var);
  }
  return check;
}

}  // namespace

std::vector<Step> bind_inputs(const std::vector<Buffer>& inputs,
                              const std::map<Var, Buffer>& scalars) {
  std::vector<Step> steps;
  std::vector<Step> checks;
  std::vector<std::pair<Expr, Var>> extents;
  for (size_t input = 0; input < inputs.size(); ++input) {
    const Buffer& buffer = inputs[input];
    steps.push_back({Place{buffer, Home::Input, static_cast<int64_t>(input)}});
    Exprs actual;
    for (size_t axis = 0; axis < buffer.rank(); ++axis) {
      actual.push_back(make_size_var(fmt::format("{}_{}", buffer->name, axis)));
      steps.push_back({ReadExtent{actual.back(), input, axis}});
      extents.emplace_back(buffer->shape[axis], actual.back());
    }
    checks.push_back({shape_check(buffer, actual)});
  }
  std::vector<Var> known;
  for (const auto& [var, input] : scalars) {
    known.push_back(var);
    steps.push_back({ComputeSize{var, cast(var.type(), input[{}])}});
    if (var->role != VarRole::Size) continue;
    steps.push_back({Check{
        le(0, var), fmt::format("'{}' is a size, so it cannot be {{}}", to_script(var)), {var}}});
  }
  // A bare symbol is surer than a product, whose other factor may be zero.
  const auto is_bare = [](const auto& pair) { return pair.first.op() == Op::Var; };
  extents = concat(filter(extents, is_bare), filter(extents, std::not_fn(is_bare)));
  for (size_t before = SIZE_MAX; before != known.size();) {
    before = known.size();
    for (const auto& [extent, actual] : extents) {
      if (const std::optional<ComputeSize> step = solve_extent(extent, actual, known)) {
        known.push_back(step->var);
        steps.push_back({*step});
      }
    }
  }
  for (const auto& [extent, actual] : extents) {
    for (const Var& var : vars_in(extent)) {
      if (!contains(known, var)) fail("no argument's shape determines the size '{}'", var->name);
    }
  }
  return concat(steps, checks);
}

std::string escape_message(std::string_view text) {
  std::string escaped(text);
  for (size_t at = 0; (at = escaped.find("{}", at)) != std::string::npos;)
    escaped.insert(at + 1, " ");
  return escaped;
}

std::string format_message(std::string_view message, const int64_t* values) {
  std::string text;
  for (size_t at = 0; (at = message.find("{}")) != std::string_view::npos;
       message.remove_prefix(at + 2)) {
    text.append(message.substr(0, at)).append(std::to_string(*values++));
  }
  return text.append(message);
}

}  // namespace tw
