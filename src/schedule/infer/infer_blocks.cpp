#include "arith/region.h"
#include "ir/traverse.h"
#include "ir/usage.h"
#include "schedule/infer/passes.h"
#include "schedule/site.h"

namespace tw {
namespace {

/// Whether the statement already is what the rules take, or has a schedule of its own.
bool is_settled(const Stmt& stmt) {
  if (has_loops(stmt, [](const For& loop) {
        return loop.kind != LoopKind::Serial || !loop.annotations.empty();
      }))
    return true;
  const PerfectNest nest = perfect_nest(stmt, {});
  const Block* block = nest.body.as<Block>();
  const std::optional<Stage> stage = block != nullptr ? match_stage(*block) : std::nullopt;
  if (!stage || (stage->reduction && (!stage->is_dense() || !is_true(block->predicate))))
    return false;
  const std::vector<Var> counters = loop_vars(nest.loops);
  return !uses_any(stage->buffer[stage->indices], counters) && !uses_any(stage->value, counters) &&
         std::ranges::none_of(nest.loops, [&](const For& loop) {
           return uses_any(loop.range.min + loop.range.extent, counters);
         });
}

Stmt without_unused_buffers(const Stmt& root) {
  return rewrite(root, [](const Stmt& stmt) {
    Seq seq = as_seq(stmt);
    if (seq.buffers.empty()) return stmt;
    const std::vector<Buffer> used = buffers_used(make_seq(seq.stmts));
    std::erase_if(seq.buffers, [&](const Buffer& buffer) { return !contains(used, buffer); });
    return make_stmt(std::move(seq));
  });
}

}  // namespace

Surroundings Surroundings::inside(const For& loop) const {
  Surroundings inner{arrays, concat(loops, {loop}), known};
  inner.known.bind(loop.var, loop.range);
  return inner;
}

Expr Surroundings::limit_of(const Expr& extent) const {
  const std::optional<Interval> values = relax(extent, loops, {});
  return values ? values->max : Expr();
}

bool Surroundings::is_in_bounds(const Expr& element, const Expr& condition) const {
  const Analyzer context = known.assuming(condition);
  for (size_t dim = 0; dim < element->args.size(); ++dim) {
    if (!context.prove(in_range(element.arg(dim), {0, element->buffer->shape[dim]}))) return false;
  }
  return true;
}

PerfectNest perfect_nest(const Stmt& stmt, const Surroundings& around) {
  PerfectNest nest{{}, stmt, around};
  for (const For* loop = stmt.as<For>(); loop != nullptr; loop = nest.body.as<For>()) {
    if (loop->range.min->has_data || !nest.inner.limit_of(loop->range.extent) ||
        exit_test(*loop) != nullptr)
      break;
    nest = {concat(nest.loops, {*loop}), loop->body, nest.inner.inside(*loop)};
  }
  return nest;
}

void Schedule::infer_blocks() {
  const Seq top = as_seq(func_.body);
  const Surroundings outside{func_.buffer_params()};
  std::vector<Stmt> parts;
  for (size_t at = 0, end = 0; at < top.stmts.size(); at = end) {
    // Neighbours go together, since straight-line code may run through several of them.
    while (end < top.stmts.size() && !is_settled(top.stmts[end])) ++end;
    if (end == at) {
      parts.push_back(top.stmts[end++]);
      continue;
    }
    const std::vector<Buffer> shared =
        buffers_used(make_seq(concat(slice(top.stmts, 0, at), slice(top.stmts, end))));
    const Stmt plain = open_loops(make_seq(slice(top.stmts, at, end)), outside);
    const std::vector<Buffer> own =
        filter(top.buffers, [&](const Buffer& buffer) { return !contains(shared, buffer); });
    parts.push_back(make_blocks(distribute_loops(plain, outside, own), outside));
  }
  const Stmt joined = parts == top.stmts ? func_.body : make_stmt(Seq{top.buffers, parts});
  const Stmt renamed = rename_overwritten(joined, {});
  if (renamed == func_.body) return;
  commit(func_.with_body(without_unused_buffers(renamed)), {"infer_blocks"});
}

}  // namespace tw
