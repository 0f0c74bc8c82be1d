// compute_inline and reverse_compute_inline.

#include "ir/traverse.h"
#include "ir/usage.h"
#include "schedule/motion.h"

namespace tw {
namespace {

/// Loads are data, whose arithmetic wraps. Where positions take their place, as in
/// `Range[i] * Range[i] % 7`, an operand that may overflow must not start to look like an index.
Expr replace_loads(const Expr& e, const Buffer& buffer,
                   const std::function<Expr(const Exprs&)>& value) {
  if (!e->has_data) return e;
  const Expr result = map_args(e, [&](const Expr& arg) {
    const Expr operand = replace_loads(arg, buffer, value);
    const bool looks_like_index = !e->buffer && arg->has_data && is_index(operand) &&
                                  Analyzer().fits(Polynomial::of(operand));
    return looks_like_index && !Analyzer().cannot_overflow(operand) ? as_data(operand) : operand;
  });
  return result->buffer == buffer ? value(result->args) : result;
}

/// What the block leaves in its element. A reduction qualifies if it has a single term.
Expr final_value(const Site& site, const Stage& stage) {
  if (!stage.reduction) return stage.value;
  if (product(axis_extents(stage.reduce)).as_int() != 1) {
    site.refuse("block '{}' is a reduction. Use compute_at or reverse_compute_at instead.",
                site.block().name);
  }
  instances_of(site);
  const Expr value =
      replace_loads(stage.value, stage.buffer, [&](const Exprs&) { return stage.reduction->init; });
  return substitute(value, first_point(stage.reduce));
}

/// The only block that writes `buffer`, which must be a temporary that only the consumer reads.
Site sole_producer(const Site& site, const Movable& consumer, const Buffer& buffer,
                   const Function& func) {
  const std::vector<Stmt> users =
      filter(blocks_in(make_seq(consumer.rest.stmts)),
             [&](const Stmt& block) { return contains(buffers_used(block), buffer); });
  if (!contains(consumer.rest.buffers, buffer) || users.size() != 1 ||
      contains(buffers_used(without(make_seq(consumer.rest.stmts), users[0])), buffer)) {
    site.refuse(
        "'{}' must be a temporary that one block writes and only block '{}' reads. "
        "Use reverse_compute_at instead.",
        buffer->name, site.block().name);
  }
  return {func, "reverse_compute_inline", BlockRef{users[0].as<Block>()->id}};
}

}  // namespace

void Schedule::compute_inline(const BlockRef& block) {
  const Site site(func_, "compute_inline", block);
  const Stage stage = site.stage();
  Movable producer = detach_producer(site, func_);
  const Expr value = final_value(site, stage);
  const Analyzer context = context_at(producer.nest.path);
  const auto value_at = [&](const Exprs& element) {
    return substitute(value, axes_at(stage.spatial, stage.indices, element, context));
  };
  const auto inline_loads = [&](const Stmt& stmt) {
    return map_own_exprs(stmt,
                         [&](const Expr& e) { return replace_loads(e, stage.buffer, value_at); });
  };
  for (Stmt& stmt : producer.rest.stmts) {
    const Stmt inlined = rewrite(stmt, inline_loads);
    if (inlined != stmt) stmt = simplify(inlined, context.keeping_unit_loops());
  }
  commit(producer.nest.holder(), make_stmt(producer.rest), {"compute_inline", {{block}}});
}

void Schedule::reverse_compute_inline(const BlockRef& block) {
  const Site site(func_, "reverse_compute_inline", block);
  const std::string& name = site.block().name;
  const Stage stage = site.stage();
  Movable consumer(site);
  const Expr value = final_value(site, stage);
  // The producer is the last statement that writes an input, so the other inputs are ready by then.
  size_t top = consumer.position;
  const std::vector<Buffer> inputs = input_buffers(site.stmt());
  while (top > 0 && !overlap(buffers_written(consumer.rest.stmts[top - 1]), inputs)) --top;
  if (top-- == 0)
    site.refuse("block '{}' has no producer beside it. Use compute_inline instead.", name);
  const Stmt source = consumer.rest.stmts[top];
  const Exprs loads = filter(
      loads_in(value), [&](const Expr& e) { return contains(buffers_written(source), e->buffer); });
  if (loads.size() != 1 || !std::ranges::all_of(loads[0]->args, is_index)) {
    site.refuse(
        "block '{}' must read one element of what its producer writes. Use compute_inline "
        "on the producer instead.",
        name);
  }
  const Expr& load = loads[0];
  const Buffer& buffer = load->buffer;
  const Site producer = sole_producer(site, consumer, buffer, func_);
  const Stage made = producer.stage();
  if (made.reduction)
    producer.refuse("block '{}' is a reduction. Use reverse_compute_at instead.",
                    producer.block().name);
  const Movable checked(producer);
  require_outputs_unused(site, make_seq(slice(consumer.rest.stmts, top, consumer.position)));

  const Analyzer context = context_at(consumer.nest.path);
  const Expr instances = instances_of(site);
  const VarMap axes = axes_at(stage.spatial, load->args, made.indices, context);
  const Access write = writes_to(buffer, source).back();
  if (axes.size() != stage.spatial.size() ||
      !feeds_every_instance(write, site, load, instances, func_)) {
    site.refuse(
        "each instance of block '{}' must read an element of '{}' that no other instance "
        "reads. Use compute_inline on the producer instead.",
        name, buffer->name);
  }
  Expr wanted = substitute(instances, first_point(stage.reduce));
  for (const Axis& axis : stage.spatial) wanted = wanted & in_range(axis.var, axis.domain);
  for (size_t dim = 0; dim < buffer.rank(); ++dim)
    wanted = wanted & eq(load.arg(dim), made.indices[dim]);
  Block merged = producer.block();
  Analyzer domain = context;
  domain.bind(merged.axes);
  for (const Expr& test : conjuncts(substitute(wanted, axes))) {
    if (!domain.prove(test))
      merged.predicate = merged.predicate & substitute(test, merged.bindings());
  }
  const Expr stored = replace_loads(value, buffer, [&](const Exprs&) { return made.value; });
  merged.body = substitute(make_stmt(Store{stage.buffer, stage.indices, stored}), axes);
  std::erase(consumer.rest.buffers, buffer);
  const Stmt simplified = simplify(make_stmt(std::move(merged)), producer.context(true));
  commit(consumer.nest.holder(), replace(make_stmt(consumer.rest), producer.stmt(), simplified),
         {"reverse_compute_inline", {{block}}});
}

}  // namespace tw
