#include "import/fx/call.h"

#include "import/fx/scope.h"
#include "ops/creation.h"
#include "ops/movement.h"
#include "ops/reductions.h"

namespace tw::fx {
namespace {

Scalar fixed_value(const Expr& number, const char* name) {
  if (number.op() != Op::Const) fail("its '{}' must not change from call to call", name);
  return number->scalar();
}

}  // namespace

AtenCall::AtenCall(FxScope& scope, const FxJson& node)
    : graph(scope.graph), scope_(scope), node_(node) {}

const FxJson& AtenCall::argument(const char* name) const {
  static const FxJson none;
  const FxJson& all = node_.at("arguments");
  return all.contains(name) ? all.at(name) : none;
}

bool AtenCall::has(const char* name) const { return !argument(name).is_null(); }

bool AtenCall::is_tensor(const char* name) const { return argument(name).contains("tensor"); }

Buffer AtenCall::tensor(const char* name) const {
  return has(name) && !is_tensor(name) ? full(graph, {}, number(name))
                                       : scope_.tensor(argument(name));
}

Tensors AtenCall::tensors(const char* name) const {
  return map(argument(name), [&](const FxJson& item) { return scope_.tensor(item); });
}

Buffer AtenCall::widened(const char* name) const {
  return has(name) ? convert(graph, tensor(name), accumulator_type(type())) : Buffer();
}

Buffer AtenCall::with_axis(const char* name) const {
  const Buffer x = tensor(name);
  return x.rank() == 0 ? reshape(graph, x, {1}) : x;
}

Expr AtenCall::number(const char* name) const { return scope_.number(argument(name)); }

Exprs AtenCall::sizes(const char* name) const {
  if (!argument(name).is_array()) return has(name) ? Exprs{number(name)} : Exprs();
  return map(argument(name), [&](const FxJson& item) { return scope_.number(item); });
}

int64_t AtenCall::integer(const char* name) const {
  return fixed_value(number(name), name).integer();
}

double AtenCall::real(const char* name) const {
  return fixed_value(cast(kFloat64, number(name)), name).real();
}

Dims AtenCall::integers(const char* name) const {
  return map(sizes(name), [&](const Expr& each) { return fixed_value(each, name).integer(); });
}

std::string AtenCall::text(const char* name) const {
  return has(name) ? argument(name).get<std::string>() : "";
}

size_t AtenCall::axis(const Buffer& of, const char* name) const {
  return resolve_axis(integer(name), of.rank());
}

Axes AtenCall::axes(const Buffer& of, const char* name) const {
  const Dims given = integers(name);
  return given.empty() || of.rank() == 0 ? axis_range(0, of.rank())
                                         : resolve_axes(given, of.rank());
}

DType AtenCall::type(size_t result) const {
  return type_named(node_.at("results").at(result).at("type"));
}

Exprs AtenCall::shape(size_t result) const { return scope_.shape(node_.at("results").at(result)); }

size_t AtenCall::result_count() const { return node_.at("results").size(); }

bool AtenCall::is_used(size_t result) const {
  const FxJson& declared = node_.at("results").at(result);
  return !declared.is_null() && declared.value("used", true);
}

DType AtenCall::common_type() const { return type_named(node_.at("common_type")); }

NoiseSeed AtenCall::seed() const {
  if (!has("seed")) return scope_.next_seed();
  const auto bits = [&](int64_t at) { return cast(kIndex, tensor("seed")[{at}] * 0x1p24); };
  return {0, {bits(0), bits(1)}};
}

}  // namespace tw::fx
