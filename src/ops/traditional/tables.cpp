#include "ops/traditional/tables.h"

#include "ir/interpreter.h"
#include "ops/procedure.h"

namespace tw {
namespace {

/// Equal for equal numbers, and for any two NaNs.
Expr search_key(const Expr& x) {
  if (!x.type().is_float()) return cast(kInt64, x);
  return select(ne(x, x), make_const(kInt64, INT64_MAX), ordinal(cast(kFloat64, x)));
}

}  // namespace

Expr ordinal(const Expr& x) {
  const DType type{TypeKind::Int, x.type().bits};
  const Expr bits = reinterpret(type, x);
  return select(lt(bits, 0), make_const(Scalar::lowest(type)) - bits, bits);
}

int64_t ordinal(const Scalar& x) {
  const uint64_t sign = uint64_t{1} << (x.type.bits - 1);
  const auto magnitude = static_cast<int64_t>(x.bits & (sign - 1));
  return (x.bits & sign) != 0 ? -magnitude : magnitude;
}

Buffer find_among(GraphBuilder& graph, const Buffer& x, const Tensor& keys) {
  const int64_t count = keys.size();
  if (count == 0) return graph.compute(x->shape, [](const Exprs&) { return 0; });
  std::map<int64_t, int64_t> position_of;
  for (int64_t at = 0; at < count; ++at) {
    const Scalar key = Scalar::read(keys.type(), keys.data() + at * keys.type().bytes());
    position_of[evaluate(search_key(make_const(key))).integer()] = at;
  }
  const Buffer sorted =
      table_of(graph, kInt64, map(position_of, [](const auto& entry) { return entry.first; }));
  const Buffer positions =
      table_of(graph, kInt64, map(position_of, [](const auto& entry) { return entry.second; }));
  Buffer found = graph.declare(kInt64, x->shape);
  Procedure search;
  search.for_each(x->shape, [&](const Exprs& at) {
    const Expr key = search.variable(search_key(x[at]));
    const Expr first = search.variable(0);
    for (int64_t left = std::ssize(position_of); left > 1; left -= left / 2)
      search.set(first, first + cast(kInt64, le(sorted[{first + left / 2}], key)) * (left / 2));
    search.set(found[at], select(eq(sorted[{first}], key), positions[{first}], count));
  });
  graph.kernel(std::move(search).finish());
  return found;
}

Buffer spread_into_row(GraphBuilder& graph, const Buffer& values, const Buffer& positions,
                       int64_t count) {
  Buffer row = graph.declare(values->type, {1, count});
  Procedure spread;
  spread.for_each(row->shape, [&](const Exprs& at) { spread.set(row[at], 0); });
  spread.for_each(values->shape, [&](const Exprs& at) {
    spread.when(lt(positions[at], count), [&] { spread.set(row[{0, positions[at]}], values[at]); });
  });
  graph.kernel(std::move(spread).finish());
  return row;
}

}  // namespace tw
