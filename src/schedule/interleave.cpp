// rfactor needs a block, whose bounds are indices. This does its job where they are data:
//
//   for p in range(a, b):          if b - a >= 8:
//       total += X[p]        =>        parts = [0] * 8
//                                      for turn in range((b - a) // 8):
//                                          for lane in range(8):  parts[lane] += X[a + turn * 8 +
//                                          lane]
//                                      total += parts, added in pairs
//                                  for p in the last (b - a) % 8:  total += X[p]

#include <bit>

#include "ir/traverse.h"
#include "ir/usage.h"
#include "schedule/infer/folds.h"
#include "schedule/site.h"

namespace tw {
namespace {

Reducer reducer_of(const Site& site, const Update& step, const Updates& all) {
  const auto reads_another = [&](const Update& other) {
    return other.element != step.element && reads_any(step.value, {other.element});
  };
  const std::optional<Stage> stage =
      step.value
          ? match_stage({.init = store_update({step.element, make_const(step.element.type(), 0)}),
                         .body = store_update(step)})
          : std::nullopt;
  if (!stage || uses(step.element, site.loop().var) || std::ranges::any_of(all, reads_another)) {
    site.refuse("loop '{}' must only add to, multiply or bound elements that it does not index.",
                site.loop().var->name);
  }
  return stage->reduction->reducer;
}

Expr merged(Reducer reducer, const Buffer& parts, int64_t first, int64_t step) {
  if (step == parts.size().as_int()) return parts[{first}];
  return make_op(operation(reducer), {merged(reducer, parts, first, step * 2),
                                      merged(reducer, parts, first + step, step * 2)});
}

}  // namespace

LoopRef Schedule::interleave_reduction(const LoopRef& loop, int64_t lanes) {
  constexpr int64_t kMostLanes = 64;
  const Site site(func_, "interleave_reduction", loop);
  const For& whole = site.loop();
  if (lanes < 2 || lanes > kMostLanes || !std::has_single_bit(static_cast<uint64_t>(lanes)))
    site.refuse("the lanes must be a power of two from 2 to {}, but are {}.", kMostLanes, lanes);
  std::optional<Updates> steps = updates_of(whole.body, site.context());
  if (!steps || whole.kind != LoopKind::Serial || whole.range.extent == endless())
    site.refuse("loop '{}' must be serial, and hold no loops or blocks.", loop.var->name);

  const Var first = make_value_var("first", kIndex);
  const Var count = make_value_var("count", kIndex);
  const For turns{make_index_var("turn"), {0, count / lanes}};
  const For across{make_index_var("lane"), {0, lanes}};
  Seq vectors;
  std::vector<Stmt> adds;
  std::vector<Stmt> merges;
  for (const Update& each : *steps) {
    // A guard may be what keeps an element in its array.
    const bool is_fixed = each.element->buffer.size().as_int() == 1;
    const Update step{each.element, is_true(each.guard) || is_fixed
                                        ? as_fold(each.next(), each.element)
                                        : Expr()};
    const Reducer reducer = reducer_of(site, step, *steps);
    const Buffer parts =
        vectors.buffers.emplace_back("parts", step.value.type(), Exprs{lanes}, "local");
    const Expr part = parts[{across.var}];
    vectors.stmts.push_back(
        fresh_copy(wrap_in_loops({{across.var, across.range, LoopKind::Vectorized}},
                                 store_update({part, identity(reducer, part.type())}))));
    adds.push_back(store_update({part, replace_parts(step.value, {{step.element, part}})}));
    merges.push_back(store_update(
        {step.element, make_op(operation(reducer), {step.element, merged(reducer, parts, 0, 1)})}));
  }
  const Expr position = first + turns.var * lanes + across.var;
  vectors.stmts.push_back(
      wrap_in_loops({turns, across}, substitute(make_seq(adds), {{loop.var, position}})));
  vectors.stmts.push_back(make_seq(merges));
  For rest = whole;
  rest.range = {first + count / lanes * lanes, count % lanes};
  const Stmt both =
      make_seq({make_stmt(If{le(lanes, count), make_stmt(vectors)}), make_stmt(rest)});
  const LoopRef result{across.var};
  commit(site.stmt(),
         make_stmt(Let{first, whole.range.min,
                       make_stmt(Let{count, maximum(whole.range.extent, 0), both})}),
         {"interleave_reduction", {{loop}, number(lanes)}, result});
  return result;
}

}  // namespace tw
