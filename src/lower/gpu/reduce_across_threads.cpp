#include <bit>

#include "arith/scope.h"
#include "ir/stage.h"
#include "ir/traverse.h"
#include "lower/gpu/loops.h"
#include "lower/gpu/passes.h"

namespace tw {
namespace {

int64_t levels_of(int64_t count) { return std::bit_width(static_cast<uint64_t>(count - 1)); }

Stmt assign(const Expr& place, const Expr& value) {
  return make_stmt(Store{place->buffer, place->args, value});
}

/// The block as a reduction, even if its init has been moved out.
std::optional<Stage> match_update(Block block) {
  Stmt body = block.body;
  while (const Let* let = body.as<Let>()) body = substitute(let->body, {{let->var, let->value}});
  const Store* store = body.as<Store>();
  if (store == nullptr) return std::nullopt;
  if (!block.init)
    block.init = assign(store->buffer[store->indices], make_const(store->value.type(), 0));
  return match_stage(block);
}

/// Leaves the result of each run of `lanes` threads in the first of them.
Stmt shuffle_tree(const Expr& partial, Reducer reducer, int64_t lanes) {
  const Var other = make_value_var("other", partial.type());
  return make_stmt(For{
      .var = make_index_var("step"),
      .range = {0, levels_of(lanes)},
      .annotations = {{kShuffle, 1}},
      .body = make_stmt(Let{other, partial, assign(partial, combine(reducer, partial, other))})});
}

/// Leaves the result in the first slot.
Stmt memory_tree(const Buffer& slots, Reducer reducer, const std::vector<For>& threads) {
  const int64_t count = slots.size().as_int().value();
  const int64_t levels = levels_of(count);
  if (levels == 0) return {};
  const Var step = make_index_var("step");
  const Expr distance = make_op(Op::ShiftRight, {int64_t{1} << (levels - 1), step});
  const Expr own = position_in(threads);
  const Expr has_partner =
      std::has_single_bit(static_cast<uint64_t>(count)) ? true : lt(own + distance, count);
  const Stmt merge = assign(slots[{own}], combine(reducer, slots[{own}], slots[{own + distance}]));
  return make_stmt(For{
      .var = step,
      .range = {0, levels},
      .body = fresh_copy(nest_of(threads, make_stmt(If{lt(own, distance) & has_partner, merge})))});
}

class Reducers {
 public:
  Reducers(const ThreadGroup& group, const Gpu& gpu) : group_(group), gpu_(gpu) {}

  Stmt visit(const Stmt& stmt, const Analyzer& context) const {
    if (const Stmt result = stmt.as<For>() != nullptr ? rewrite_nest(stmt, context) : Stmt())
      return result;
    return map_children(stmt, context, [&](const Stmt& child, const Analyzer& inner) {
      return visit(child, inner);
    });
  }

 private:
  /// Whether the loop's threads would add into the same element.
  static bool is_shared_sum(const For& loop, const Block& block) {
    return is_thread_loop(loop) && loop.range.extent.as_int() != 1 &&
           feeds(loop, block, AxisKind::Reduce) &&
           std::ranges::any_of(buffers_written(block.body), [&](const Buffer& buffer) {
             return contains(buffers_written(loop.body), buffer);
           });
  }

  /// Null unless threads share a reduction in the perfect nest that starts here.
  Stmt rewrite_nest(const Stmt& nest, Analyzer context) const {
    std::vector<For> loops;
    for (const For* loop = nest.as<For>(); loop != nullptr; loop = loop->body.as<For>())
      loops.push_back(*loop);
    for (const Stmt& stmt : blocks_in(nest)) {
      const Block& block = *stmt.as<Block>();
      const auto is_shared = [&](const For& loop) { return is_shared_sum(loop, block); };
      if (std::ranges::none_of(loops, is_shared)) continue;
      if (loops.back().body != stmt) {
        // Loops that hold other work too keep their order.
        if (!is_shared(loops[0])) continue;
        const auto end = std::ranges::find_if_not(loops, is_shared);
        return share(stmt, {loops.begin(), end}, end[-1].body, context);
      }
      const auto reduces = [&](const For& loop) { return feeds(loop, block, AxisKind::Reduce); };
      if (!reduces(loops[0])) return {};
      const std::vector<For> outer = filter(loops, std::not_fn(reduces));
      const std::vector<For> inner = filter(filter(loops, reduces), std::not_fn(is_shared));
      const std::vector<Var> vars = map(loops, std::mem_fn(&For::var));
      for (const For& loop : loops) {
        if (uses_any(loop.range.min + loop.range.extent, vars))
          refuse(block,
                 fmt::format("the bounds of loop '{}' depend on another loop", loop.var->name));
      }
      for (const For& loop : outer) context.bind(loop.var, loop.range);
      return nest_of(outer, share(stmt, filter(loops, is_shared), nest_of(inner, stmt), context));
    }
    return {};
  }

  [[noreturn]] static void refuse(const Block& block, const std::string& reason) {
    fail("threads cannot share the reduction of block '{}', because {}. Call rfactor first",
         block.name, reason);
  }

  /// `work` is what each of the `threads` does, and holds the block.
  Stmt share(const Stmt& stmt, std::vector<For> threads, Stmt work, const Analyzer& context) const {
    const Block& block = *stmt.as<Block>();
    const std::optional<Stage> stage = match_update(block);
    if (!stage) refuse(block, "it is not one sum, product, minimum, maximum, 'and' or 'or'");
    const Reduction& reduction = stage->reduction.value();

    VarMap start;
    for (const For& loop : threads) start[loop.var] = loop.range.min;
    for (const Stmt& step : find_path(work, [&](const Stmt& other) { return other == stmt; })) {
      if (const For* loop = step.as<For>()) start[loop->var] = loop->range.min;
      if (step != stmt && step.as<For>() == nullptr && step.as<Seq>() == nullptr)
        refuse(block, "a condition, a local or another block lies between it and the threads");
    }
    const std::vector<Var> inner = map(start, [](const auto& entry) { return entry.first; });
    const Expr result = substitute(stage->buffer[stage->indices], block.bindings());
    if (uses_any(result, inner)) refuse(block, "they would share several of its results at once");
    if (contains(buffers_used(replace(work, stmt, make_seq({}))), stage->buffer))
      refuse(block, fmt::format("their loop has other uses of '{}'", stage->buffer->name));

    const DType type = result.type();
    const Buffer own(stage->buffer->name + "_part", type, {}, "local");
    const Expr partial = own[{}];
    Block update = block;
    update.init = {};
    update.body = assign(partial, rewrite(stage->value, [&](const Expr& e) {
                           return e->buffer == stage->buffer ? partial : e;
                         }));
    work = make_seq({assign(partial, identity(reduction.reducer, type)),
                     replace(work, stmt, make_stmt(std::move(update)))});
    for (For& loop : threads) {
      work = substitute(work, {{loop.var, loop.range.min + loop.var}});
      loop.range = {0, context.simplify(loop.range.extent)};
    }
    const auto [combining, total] = combine_partials(threads, work, partial, reduction.reducer);

    Expr is_first = static_cast<bool>(block.init);
    for (const Axis& axis : stage->reduce) is_first = is_first & eq(axis.binding, axis.domain.min);
    is_first = context.simplify(substitute(is_first, start));
    if (block.init && is_false(is_first)) refuse(block, "it does not start in the first iteration");
    const Expr init = substitute(substitute(reduction.init, block.bindings()), start);
    const Expr before = select(is_first, init, result);
    const Expr is_wanted = conjunction(filter(
        conjuncts(block.predicate), [&](const Expr& test) { return !uses_any(test, inner); }));
    const Expr value = before == identity(reduction.reducer, type)
                           ? total
                           : combine(reduction.reducer, before, total);
    return make_seq({combining, make_stmt(If{is_wanted, assign(result, value)})});
  }

  /// Runs `work` on the threads, and returns a statement after which the expression has the total.
  std::pair<Stmt, Expr> combine_partials(const std::vector<For>& threads, Stmt work,
                                         const Expr& partial, Reducer reducer) const {
    const int64_t count = iterations_of(threads).as_int().value();
    const int64_t lanes = gpu_.shuffle_lanes;
    const bool shuffles = lanes > 0 && threads.size() == 1 && thread_axis(threads[0]) == 0 &&
                          count % lanes == 0 && group_.size[0] % lanes == 0 &&
                          partial.type().bits == 32;
    const int64_t run = shuffles ? lanes : 1;
    const Buffer slots(partial->buffer->name + "s", partial.type(), {count / run}, "shared");
    const Expr own = position_in(threads);
    work = make_stmt(Seq{{partial->buffer},
                         {work, shuffles ? shuffle_tree(partial, reducer, lanes) : Stmt(),
                          make_stmt(If{eq(own % run, 0), assign(slots[{own / run}], partial)})}});
    Expr total = slots[{0}];
    for (int64_t i = 1; shuffles && i < count / run; ++i)
      total = combine(reducer, total, slots[{i}]);
    return {make_stmt(Seq{{slots},
                          {nest_of(threads, work),
                           shuffles ? Stmt() : memory_tree(slots, reducer, threads)}}),
            total};
  }

  const ThreadGroup& group_;
  const Gpu& gpu_;
};

}  // namespace

Stmt reduce_across_threads(const Stmt& nest, const ThreadGroup& group, const Gpu& gpu) {
  // Each round takes one reduction from each nest.
  Stmt result = nest;
  for (Stmt before; before != result;) result = Reducers(group, gpu).visit(before = result, {});
  return result;
}

}  // namespace tw
