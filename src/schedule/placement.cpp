// compute_at and compute_inline.

#include "arith/region.h"
#include "ir/traverse.h"
#include "ir/usage.h"
#include "schedule/legality.h"
#include "schedule/site.h"

namespace tw {
namespace {

/// A block that alone fills a temporary, and can be taken out of the sequence that holds both.
struct Producer {
  Stage stage;
  OwnNest nest;
  /// That sequence without the block and its buffer.
  Seq rest;
  /// The position in `rest` of the first statement after the block.
  size_t position = 0;
};

Producer detach(const Site& site, const Function& func) {
  Producer producer{site.stage(), site.own_nest(), as_seq(site.own_nest().holder())};
  const Buffer& buffer = producer.stage.buffer;
  const std::string& name = site.block().name;
  if (contains(func.params, Param(buffer))) {
    site.refuse("block '{}' writes the output '{}'. Call cache_write on it first.", name,
                buffer->name);
  }
  if (!producer.stage.is_dense()) {
    site.refuse("block '{}' must store to '{}' at its spatial axes, each spanning a dimension.",
                name, buffer->name);
  }
  Seq& rest = producer.rest;
  if (std::erase(rest.buffers, buffer) == 0) {
    site.refuse("block '{}' shares loops with other blocks, and '{}' outlives those loops.", name,
                buffer->name);
  }
  producer.position = index_of(rest.stmts, producer.nest.stmt());
  std::erase(rest.stmts, producer.nest.stmt());
  if (contains(buffers_written(make_seq(rest.stmts)), buffer) ||
      contains(buffers_read(make_seq(slice(rest.stmts, 0, producer.position))), buffer)) {
    site.refuse("block '{}' must be the only writer of '{}' and come before its readers.", name,
                buffer->name);
  }
  // Moving the block past a write to one of its inputs would change what it reads.
  size_t end = rest.stmts.size();
  while (end > producer.position && !contains(buffers_read(rest.stmts[end - 1]), buffer)) --end;
  const std::vector<Buffer> overwritten =
      buffers_written(make_seq(slice(rest.stmts, producer.position, end)));
  for (const Buffer& input : buffers_read(site.stmt())) {
    if (contains(overwritten, input)) {
      site.refuse("'{}', which block '{}' reads, is overwritten before '{}' is used.", input->name,
                  name, buffer->name);
    }
  }
  return producer;
}

/// New loops take the terms in the order of the axes, so the old ones must have done so too.
void require_plain_reduction(const Site& site, const Producer& producer) {
  const std::vector<Axis>& axes = producer.stage.reduce;
  const std::vector<For> loops = loops_feeding(axes, producer.nest.loops);
  const Analyzer outer = context_at(producer.nest.path);
  const Expr by_axes =
      flatten_index(map(axes, [](const Axis& axis) { return axis.binding - axis.domain.min; }),
                    axis_extents(axes));
  const Expr by_loops =
      flatten_index(map(loops, [](const For& loop) { return loop.var - loop.range.min; }),
                    map(loops, [](const For& loop) { return loop.range.extent; }));
  if (!reduces_within(site.block(), producer.nest.loops, outer) ||
      !inside_loops(outer, producer.nest.loops).prove_equal(by_axes, by_loops)) {
    site.refuse(
        "block '{}' must reduce over its whole domain, in the order of its axes. "
        "Move it before you rearrange its reduction loops.",
        site.block().name);
  }
}

/// A nest that computes just the box `needed` of the block's buffer.
Stmt nest_for_box(Block block, const Stage& stage,
                  const std::vector<std::optional<Interval>>& needed, const Analyzer& context,
                  bool preserve_unit_loops) {
  std::vector<For> loops;
  block.predicate = true;
  for (Axis& axis : block.axes) {
    Range range = axis.domain;
    Expr last;
    const size_t dim = index_of(stage.indices, axis.var);
    const std::optional<Interval> side = dim < needed.size() ? needed[dim] : std::nullopt;
    if (side && !context.prove(le(range.extent, side->span + 1))) {
      range = {side->min, context.simplify(side->span + 1)};
      last = side->max;
    }
    axis.binding = range.min;
    if (preserve_unit_loops || range.extent.as_int() != 1) {
      loops.push_back(
          {.var = make_index_var(fmt::format("ax{}", loops.size())), .range = {0, range.extent}});
      axis.binding = range.min + loops.back().var;
    }
    if (!last) continue;
    block.predicate = block.predicate & le(0, axis.binding) & lt(axis.binding, axis.domain.extent) &
                      le(axis.binding, last);
  }
  return simplify(wrap_in_loops(loops, make_stmt(std::move(block))), context.keeping_unit_loops());
}

}  // namespace

void Schedule::compute_at(const BlockRef& block, const LoopRef& loop, bool preserve_unit_loops) {
  const Site site(func_, "compute_at", block);
  const Site target(func_, "compute_at", loop);
  const Producer producer = detach(site, func_);
  const Buffer& buffer = producer.stage.buffer;
  if (producer.stage.reduction) require_plain_reduction(site, producer);

  const Stmt rest = make_seq(producer.rest.stmts);
  const std::vector<Access> reads = accesses_to(buffer, target.loop().body);
  if (contains(site.path(), target.stmt()) || reads.empty() ||
      reads.size() != accesses_to(buffer, rest).size()) {
    target.refuse("loop '{}' must hold every reader of '{}', and not block '{}' itself.",
                  loop.var->name, buffer->name, site.block().name);
  }
  for (const Stmt& stmt : slice(target.path(), index_of(target.path(), producer.nest.holder()))) {
    if (stmt.as<Block>() != nullptr)
      target.refuse("loop '{}' is inside another block.", loop.var->name);
  }

  const Analyzer context = inside_loops(target.context(), {target.loop()});
  Seq body = as_seq(target.loop().body);
  const auto first_reader = std::ranges::find_if(
      body.stmts, [&](const Stmt& stmt) { return contains(buffers_read(stmt), buffer); });
  body.stmts.insert(first_reader,
                    nest_for_box(site.block(), producer.stage, hull(reads, buffer.rank(), context),
                                 context, preserve_unit_loops));
  body.buffers.push_back(buffer);
  const Stmt filled = wrap_in_loops({target.loop()}, make_stmt(std::move(body)));
  replace(producer.nest.holder(), tw::replace(make_stmt(producer.rest), target.stmt(), filled));
}

void Schedule::compute_inline(const BlockRef& block) {
  const Site site(func_, "compute_inline", block);
  Producer producer = detach(site, func_);
  const Stage& stage = producer.stage;
  if (stage.reduction) {
    site.refuse("block '{}' is a reduction. Use compute_at to move it.", site.block().name);
  }
  const auto inline_load = [&](const Expr& e) {
    return e->buffer == stage.buffer ? stage.value_at(e->args) : e;
  };
  const auto inline_loads = [&](const Stmt& stmt) {
    return map_own_exprs(stmt, [&](const Expr& e) { return rewrite(e, inline_load); });
  };
  const Analyzer context = context_at(producer.nest.path).keeping_unit_loops();
  for (Stmt& stmt : producer.rest.stmts) {
    const Stmt inlined = rewrite(stmt, inline_loads);
    if (inlined != stmt) stmt = simplify(inlined, context);
  }
  replace(producer.nest.holder(), make_stmt(producer.rest));
}

}  // namespace tw
