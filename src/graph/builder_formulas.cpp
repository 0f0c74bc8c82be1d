// The part of GraphBuilder that sees through tensors of indices. Exporters write `y[:, 1:] = x` as
// a scatter, whose indices are ranges that have been expanded and joined, or folded to a constant.

#include "graph/builder.h"
#include "ir/traverse.h"
#include "ir/usage.h"

namespace tw {

/// For a value whose elements are known: `first + step * axis + ...`, if that gives every one.
Expr GraphBuilder::fit_plane(const Expr& load, const std::vector<Axis>& axes) const {
  const Buffer& value = load->buffer;
  const std::vector<Axis> used =
      filter(axes, [&](const Axis& axis) { return uses(load, axis.var); });
  const std::optional<Dims> counts = static_dims(axis_extents(used));
  const Polynomial offset = Polynomial::of(value.offset(load->args));
  const auto element = [&](int64_t position) {
    const Expr known = known_element(value, position);
    return known ? known.as_int() : std::nullopt;
  };
  const auto is_modest = [](const std::optional<int64_t>& x) {
    return x && *x >= INT32_MIN && *x <= INT32_MAX;
  };
  const std::optional<int64_t> first = element(offset.constant());
  if (!counts || !is_modest(first) || offset.terms().size() != used.size()) return {};
  Dims strides;
  Dims steps;
  Expr plane = first.value();
  for (const Axis& axis : used) {
    const std::optional<Polynomial> stride = stride_along(offset, axis.var);
    if (!stride || !stride->is_constant()) return {};
    const std::optional<int64_t> next = element(offset.constant() + stride->constant());
    if (!is_modest(next)) return {};
    strides.push_back(stride->constant());
    steps.push_back(next.value() - first.value());
    plane = plane + axis.var * steps.back();
  }
  const std::function<bool(size_t, int64_t, int64_t)> holds = [&](size_t dim, int64_t position,
                                                                  int64_t expected) {
    if (dim == used.size()) return element(position) == expected;
    for (int64_t i = 0; i < (*counts)[dim]; ++i) {
      if (!holds(dim + 1, position + i * strides[dim], expected + i * steps[dim])) return false;
    }
    return true;
  };
  return holds(0, offset.constant(), first.value()) ? plane : Expr();
}

Expr GraphBuilder::formula(const Expr& load, const std::vector<Axis>& axes) const {
  constexpr int kMostRounds = 32;
  constexpr int kMostWeight = 500;
  Analyzer domain = facts_.analyzer();
  domain.bind(axes);
  Expr result = load;
  for (int round = 0; round < kMostRounds && result->has_data && result->weight < kMostWeight;
       ++round) {
    const Expr opened = rewrite(fold(domain.simplify(result)), [&](const Expr& e) {
      if (e.op() != Op::Load || e.type() != kIndex || !std::ranges::all_of(e->args, is_index))
        return e;
      const auto stage = index_stages_.find(e->buffer);
      const Expr known =
          stage != index_stages_.end() ? stage->second.value_at(e->args) : fit_plane(e, axes);
      return known ? known : e;
    });
    if (opened == result) break;
    result = opened;
  }
  if (result->has_data) return {};
  // As data the elements would wrap, and an index must not.
  result = domain.simplify(simplify(result));
  return domain.fits(Polynomial::of(result)) ? result : Expr();
}

}  // namespace tw
