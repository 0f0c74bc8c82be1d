#include "arith/overruns.h"

#include <ranges>

#include "arith/region.h"
#include "ir/traverse.h"
#include "ir/usage.h"

namespace tw {
namespace {

/// The first or last value of the loop's variable that the guards on it let pass.
Expr end_of(const For& loop, const Expr& guard, bool last) {
  Expr end = last ? loop.range.min + loop.range.extent - 1 : loop.range.min;
  for (const Expr& test : conjuncts(guard)) {
    const bool negated = test.op() == Op::Not;
    const std::optional<Expr> plain = slack_of(negated ? test.arg(0) : test);
    if (!plain) continue;
    const Expr slack = negated ? -1 - *plain : *plain;
    const std::optional<Polynomial> stride = stride_along(Polynomial::of(slack), loop.var);
    if (!stride || !stride->is_constant() || (last ? -1 : 1) * stride->constant() <= 0) continue;
    const Expr room = substitute(slack, {{loop.var, 0}}) / std::abs(stride->constant());
    end = last ? minimum(end, room) : maximum(end, -room);
  }
  return end;
}

/// Looks for an iteration in which `excess` is at least zero, by making it as large as it gets.
std::optional<Overrun> find_witness(const Access& access, const Analyzer& inside, Expr excess,
                                    Overrun overrun) {
  Expr guard = access.guard;
  Expr runs = true;
  for (const For& loop : std::views::reverse(access.loops)) {
    const std::optional<Polynomial> stride = stride_along(Polynomial::of(excess), loop.var);
    const Range& range = loop.range;
    const auto excess_at = [&](const Expr& value) {
      return substitute(excess, {{loop.var, value}});
    };
    const bool rises =
        stride ? inside.bounds(*stride).high > 0
               : !inside.prove(le(excess_at(range.min + range.extent - 1), excess_at(range.min)));
    const Expr end = end_of(loop, guard, rises);
    const VarMap point = {{loop.var, end}};
    guard = substitute(guard, point) & le(range.min, end) & lt(end, range.min + range.extent);
    runs = substitute(runs, point) & lt(0, range.extent);
    excess = substitute(excess, point);
    overrun.index = substitute(overrun.index, point);
  }
  const Analyzer outside;
  const Analyzer running = outside.assuming(runs);
  overrun.condition = outside.simplify(guard & le(0, excess));
  overrun.index = running.simplify(overrun.index);
  if (is_false(overrun.condition) || is_false(running.simplify(overrun.condition)))
    return std::nullopt;
  if (running.prove(overrun.condition)) overrun.condition = true;
  return overrun;
}

/// Tries each iteration of the short loops of fixed range, since an index with a remainder, or a
/// guard with a hole, need not be at its worst at their ends.
std::optional<Overrun> try_each_iteration(Access access, const Analyzer& inside, const Expr& excess,
                                          const Overrun& overrun) {
  constexpr int64_t kMaxIterations = 4096;
  const Expr leaves = access.guard & le(0, excess);
  std::vector<Var> vars;
  Exprs starts;
  Exprs extents;
  int64_t count = 1;
  for (const For& loop : access.loops) {
    if (!uses(leaves, loop.var)) continue;
    const int64_t extent = loop.range.extent.as_int().value_or(INT64_MAX);
    if (!loop.range.min.as_int() || extent > kMaxIterations / count) return std::nullopt;
    vars.push_back(loop.var);
    starts.push_back(loop.range.min);
    extents.push_back(loop.range.extent);
    count *= extent;
  }
  for (int64_t iteration = 0; iteration < count; ++iteration) {
    Exprs point = unflatten_index(iteration, extents);
    for (size_t i = 0; i < point.size(); ++i) point[i] = point[i] + starts[i];
    if (!is_true(substitute(leaves, zip_vars(vars, point)))) continue;
    for (For& loop : access.loops) {
      if (contains(vars, loop.var)) loop.range = {point[index_of(vars, loop.var)], 1};
    }
    return find_witness(access, inside, excess, overrun);
  }
  return std::nullopt;
}

void check_access(const Buffer& buffer, const Access& access, std::vector<Overrun>& found) {
  Analyzer inside;
  bool hangs_on_data = access.guard->has_data;
  for (const For& loop : access.loops) {
    if (inside.prove(le(loop.range.extent, 0))) return;
    inside.bind(loop.var, loop.range);
    // That learns nothing if the extent is data, but the start alone can rule out a guard.
    if (loop.range.extent->has_data) inside.assume(le(loop.range.min, loop.var));
    hangs_on_data |= loop.range.min->has_data || loop.range.extent->has_data;
  }
  if (is_false(inside.simplify(access.guard))) return;
  inside.assume(access.guard);
  for (size_t dim = 0; dim < buffer.rank(); ++dim) {
    const Expr& index = access.indices[dim];
    if (!is_index(index)) continue;
    const Overrun overrun{buffer[access.indices], dim, true, index};
    for (const Expr& excess : {-1 - index, index - buffer->shape[dim]}) {
      if (inside.prove(lt(excess, 0))) continue;
      if (!hangs_on_data) {
        std::optional<Overrun> witness = find_witness(access, inside, excess, overrun);
        if (!witness) witness = try_each_iteration(access, inside, excess, overrun);
        if (witness) found.push_back(*witness);
      } else if (inside.prove(le(0, excess))) {
        found.push_back(overrun);
      }
    }
  }
}

}  // namespace

std::vector<Overrun> find_overruns(const Stmt& body) {
  std::vector<Overrun> found;
  for (const Buffer& buffer : concat(buffers_used(body), buffers_allocated(body))) {
    // A temporary's shape may use an axis, which an access does not show.
    const auto is_outer = [&](const Var& var) { return var->role == VarRole::Size; };
    if (!std::ranges::all_of(vars_in(buffer.size()), is_outer) &&
        contains(buffers_allocated(body), buffer))
      continue;
    for (const Access& access : accesses_to(buffer, body)) check_access(buffer, access, found);
  }
  return found;
}

}  // namespace tw
