// The stores of a loop body part ways, unless they gain from staying together. In a softmax:
//
//   e = exp(X[i, j] - top)            E[i, j] = exp(X[i, j] - top)
//   E[i, j] = e                 =>
//   total += e                        total += E[i, j]
//
// Accumulators of the same loops stay together, and so do outputs that share a load. A store to a
// temporary goes alone, so that it can be inlined or computed strip by strip.

#include "ir/usage.h"
#include "schedule/infer/passes.h"
#include "schedule/site.h"

namespace tw {
namespace {

std::vector<Var> counters_in(const Expr& element, const Surroundings& around) {
  return filter(loop_vars(around.loops), [&](const Var& var) { return uses(element, var); });
}

bool accumulates(const Update& update, const Surroundings& around) {
  return !around.loops.empty() &&
         (reads_any(update.value, {update.element}) || reads_any(update.guard, {update.element}) ||
          (update.guard->has_data && !uses(update.element, around.loops.back().var)));
}

bool belong_together(const Update& a, const Update& b, const Surroundings& around) {
  if (counters_in(a.element, around) != counters_in(b.element, around)) return false;
  if (accumulates(a, around) || accumulates(b, around)) {
    const bool are_tied = reads_any(a.next(), {b.element}) && reads_any(b.next(), {a.element});
    const auto is_repeated = [&](const Update& each) {
      return accumulates(each, around) &&
             counters_in(each.element, around).size() < around.loops.size();
    };
    return are_tied || (is_repeated(a) && is_repeated(b));
  }
  return contains(around.arrays, a.element->buffer) && contains(around.arrays, b.element->buffer) &&
         reads_any(a.value, loads_in(b.value));
}

/// Null if the guards differ and one update needs what another overwrites.
Stmt store_group(const Updates& group) {
  const Expr& guard = group[0].guard;
  if (std::ranges::all_of(group, [&](const Update& each) { return each.guard == guard; })) {
    return make_stmt(
        If{guard, store_together(elements_of(group), map(group, std::mem_fn(&Update::value)))});
  }
  for (size_t at = 0; at < group.size(); ++at) {
    if (reads_any(group[at].next(), elements_of(slice(group, 0, at)))) return {};
  }
  return make_seq(map(group, store_update));
}

/// The elements of `done` are stored by now, and their formulas become loads. Fails if the update
/// needs what one of them held before.
bool read_stored(Update& update, const Updates& done) {
  std::map<Expr, Expr> hidden;
  std::map<Expr, Expr> stored;
  for (const Update& earlier : done) {
    const bool is_work = earlier.value->has_data && !earlier.value->buffer;
    if (!is_work || (!is_true(earlier.guard) && earlier.guard != update.guard)) continue;
    const Var stand_in = make_value_var("stored", earlier.value.type());
    hidden.emplace(earlier.value, stand_in);
    stored[stand_in] = earlier.element;
  }
  const Expr value = replace_parts(update.value, hidden);
  if (reads_any(value, elements_of(done)) || reads_any(update.guard, elements_of(done)))
    return false;
  update.value = replace_parts(value, stored);
  return true;
}

}  // namespace

std::vector<Stmt> split_updates(const Stmt& stmt, const Surroundings& around) {
  const std::optional<Updates> updates = updates_of(stmt, around.known);
  if (!updates) return {stmt};
  std::vector<Updates> groups;
  for (const Update& update : *updates) {
    const auto home = std::ranges::find_if(groups, [&](const Updates& group) {
      return std::ranges::any_of(
          group, [&](const Update& member) { return belong_together(member, update, around); });
    });
    (home == groups.end() ? groups.emplace_back() : *home).push_back(update);
  }
  std::vector<Stmt> pieces;
  Updates done;
  for (const Updates& original : groups) {
    Updates group = original;
    const bool is_ready =
        std::ranges::all_of(group, [&](Update& each) { return read_stored(each, done); });
    const Stmt piece = is_ready ? store_group(group) : Stmt();
    if (!piece) return {stmt};
    pieces.push_back(piece);
    done = concat(done, original);
  }
  return pieces;
}

}  // namespace tw
