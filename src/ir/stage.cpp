#include "ir/stage.h"

#include "ir/traverse.h"
#include "ir/usage.h"
#include "support/error.h"

namespace tw {
namespace {

std::optional<Store> sole_store(Stmt body) {
  while (const Let* let = body.as<Let>()) body = substitute(let->body, {{let->var, let->value}});
  const Store* store = body.as<Store>();
  return store != nullptr ? std::optional(*store) : std::nullopt;
}

/// Integers add up in any order, and the simplifier may have put the accumulator anywhere in a sum.
Expr rest_of_sum(const Expr& sum, const Expr& accumulator) {
  if (sum == accumulator) return make_const(sum.type(), 0);
  if (sum.op() != Op::Add && sum.op() != Op::Sub) return {};
  if (const Expr rest = rest_of_sum(sum.arg(0), accumulator))
    return make_op(sum.op(), {rest, sum.arg(1)});
  const Expr rest = sum.op() == Op::Add ? rest_of_sum(sum.arg(1), accumulator) : Expr();
  return rest ? sum.arg(0) + rest : rest;
}

std::optional<Reduction> match_update(const Expr& update, const Expr& accumulator) {
  if (update.op() == Op::Fma && update.arg(2) == accumulator) {
    return Reduction{.term = update.arg(0) * update.arg(1), .fused = true};
  }
  if (is_dot(update.op()) && update.arg(2) == accumulator)
    return Reduction{.term = make_adapted(update.op(), {update.arg(0), update.arg(1), 0})};
  using enum Reducer;
  for (const Reducer reducer : {Sum, Product, Min, Max, And, Or}) {
    if (update.op() != operation(reducer)) continue;
    if (update.arg(0) == accumulator) return Reduction{.reducer = reducer, .term = update.arg(1)};
    if (update.arg(1) == accumulator) return Reduction{.reducer = reducer, .term = update.arg(0)};
  }
  if (const Expr term = update.type() == kIndex ? rest_of_sum(update, accumulator) : Expr())
    return Reduction{.reducer = Sum, .term = term};
  return std::nullopt;
}

bool reads(const Expr& e, const Buffer& buffer) { return !loads_of(e, buffer).empty(); }

}  // namespace

Op operation(Reducer reducer) {
  switch (reducer) {
    case Reducer::Sum: return Op::Add;
    case Reducer::Product: return Op::Mul;
    case Reducer::Min: return Op::Min;
    case Reducer::Max: return Op::Max;
    case Reducer::And: return Op::And;
    default: return Op::Or;
  }
}

Expr identity(Reducer reducer, DType type) {
  switch (reducer) {
    case Reducer::Product: return make_const(type, 1);
    case Reducer::Min: return make_const(Scalar::highest(type));
    case Reducer::Max: return make_const(Scalar::lowest(type));
    case Reducer::And: return make_const(type, -1);
    default: return make_const(type, 0);
  }
}

Expr combine(Reducer reducer, const Expr& accumulator, const Expr& term) {
  if (reducer == Reducer::Sum && term.op() == Op::Mul && term.type().is_float()) {
    return multiply_add(term.arg(0), term.arg(1), accumulator);
  }
  if (reducer == Reducer::Sum && is_dot(term.op()) && term.arg(2).as_int() == 0)
    return make_op(term.op(), {term.arg(0), term.arg(1), accumulator});
  return make_op(operation(reducer), {accumulator, term});
}

Expr Stage::value_at(const Exprs& element) const {
  VarMap values;
  for (const Axis& axis : spatial) {
    const size_t dim = index_of(indices, axis.var);
    values[axis.var] = dim < element.size() ? element[dim] : 0;
  }
  return substitute(value, values);
}

bool Stage::has_sliding_window() const {
  const auto slides = [&](const Expr& index) {
    return uses_any(index, axis_vars(spatial)) && uses_any(index, axis_vars(reduce));
  };
  return std::ranges::any_of(
      loads_in(term()), [&](const Expr& load) { return std::ranges::any_of(load->args, slides); });
}

bool Stage::pairs_with(const Expr& load) const {
  Exprs expected(load->args.size(), 0);
  Exprs extents(load->args.size(), 1);
  for (const Axis& axis : spatial) {
    const size_t dim = index_of(load->args, axis.var);
    if (axis.domain.min.as_int() != 0) return false;
    if (dim < expected.size()) {
      expected[dim] = axis.var;
      extents[dim] = axis.domain.extent;
    } else if (axis.domain.extent.as_int() != 1) {
      return false;
    }
  }
  return load->args == expected && extents == load->buffer->shape;
}

std::optional<Stage> match_stage(const Block& block) {
  const std::optional<Store> store = sole_store(block.body);
  if (!store) return std::nullopt;
  Stage stage{block.axes_of(AxisKind::Spatial), block.axes_of(AxisKind::Reduce), store->buffer,
              store->indices, store->value};
  if (block.init) {
    const std::optional<Store> init = sole_store(block.init);
    const Expr accumulator = stage.buffer[stage.indices];
    if (!init || init->buffer[init->indices] != accumulator) return std::nullopt;
    stage.reduction = match_update(stage.value, accumulator);
    if (!stage.reduction || reads(init->value, stage.buffer)) return std::nullopt;
    if (uses_any(accumulator, axis_vars(stage.reduce))) return std::nullopt;
    stage.reduction->init = init->value;
  } else if (!stage.reduce.empty()) {
    return std::nullopt;
  }
  if (reads(stage.term(), stage.buffer)) return std::nullopt;
  return stage;
}

bool is_product_sum(const Stage& stage) {
  const Expr& term = stage.term();
  if (!stage.reduction || stage.reduction->reducer != Reducer::Sum ||
      (term.op() != Op::Mul && !is_dot(term.op())))
    return false;
  // A scalar in memory is no more an operand than a literal is.
  const auto is_array = [](const Expr& load) { return !load->args.empty(); };
  const Exprs a = filter(loads_in(term.arg(0)), is_array);
  const Exprs b = filter(loads_in(term.arg(1)), is_array);
  return stage.spatial.size() >= 2 && !a.empty() && !b.empty() && a[0]->args != b[0]->args;
}

bool is_depthwise(const Stage& stage) {
  const std::vector<Var> spatial = axis_vars(stage.spatial);
  const auto is_own_place = [&](const Expr& index) {
    bool is_shared = false;
    walk(index,
         [&](const Expr& e) { is_shared |= e.op() == Op::FloorDiv && uses_any(e, spatial); });
    return uses_any(index, spatial) && !is_shared;
  };
  return is_product_sum(stage) &&
         std::ranges::any_of(loads_in(stage.term()), [&](const Expr& load) {
           return load->args.size() == spatial.size() &&
                  std::ranges::all_of(load->args, is_own_place) &&
                  std::ranges::all_of(spatial, [&](const Var& axis) { return uses(load, axis); });
         });
}

bool is_move(const Expr& e) {
  const auto is_byte = [](const Expr& index) {
    return index.op() == Op::Cast && index.arg(0).type() == kUInt8;
  };
  return e.op() == Op::Load && !(e->args.size() == 1 && is_byte(e.arg(0)));
}

bool only_moves_data(const Expr& e) {
  if (e.op() == Op::Select)
    return !e.arg(0)->has_data && only_moves_data(e.arg(1)) && only_moves_data(e.arg(2));
  return is_move(e) || e.op() == Op::Const;
}

std::vector<Var> axis_vars(const std::vector<Axis>& axes) {
  return map(axes, [](const Axis& axis) { return axis.var; });
}

Exprs axis_extents(const std::vector<Axis>& axes) {
  return map(axes, [](const Axis& axis) { return axis.domain.extent; });
}

VarMap first_point(const std::vector<Axis>& axes) {
  return zip_vars(axis_vars(axes), map(axes, [](const Axis& axis) { return axis.domain.min; }));
}

std::vector<Axis> make_axes(const Exprs& extents, AxisKind kind, std::string_view prefix) {
  size_t count = 0;
  return map(extents, [&](const Expr& extent) {
    return Axis{make_index_var(fmt::format("{}{}", prefix, count++)), kind, {0, extent}};
  });
}

Stmt make_nest(Block block, std::string_view loop_prefix) {
  size_t count = 0;
  for (Axis& axis : block.axes) {
    axis.binding = make_index_var(fmt::format("{}{}", loop_prefix, count++));
  }
  Stmt nest = make_stmt(block);
  for (size_t i = block.axes.size(); i-- > 0;) {
    nest =
        make_stmt(For{.var = block.axes[i].binding, .range = block.axes[i].domain, .body = nest});
  }
  return nest;
}

const Block* block_of_nest(const Stmt& nest) {
  const For* loop = nest.as<For>();
  return loop != nullptr ? block_of_nest(loop->body) : nest.as<Block>();
}

Stmt open_block(const Block& block) {
  Expr starts = true;
  for (const Axis& axis : block.axes_of(AxisKind::Reduce))
    starts = starts & eq(axis.var, axis.domain.min);
  Stmt body = make_seq({block.init ? make_stmt(If{starts, block.init}) : Stmt(), block.body});
  VarMap values = block.bindings();
  // A binding that is read from memory is read once, before the body can overwrite it.
  for (auto& [axis, value] : values) {
    if (!value->has_data) continue;
    const Var local = make_value_var(axis->name, kIndex);
    body = make_stmt(Let{local, value, body});
    value = local;
  }
  return make_stmt(If{block.predicate, substitute(body, values)});
}

Definition define(const std::string& name, const Exprs& shape, const ElementRule& element) {
  const std::vector<Axis> axes = make_axes(shape, AxisKind::Spatial, "v");
  const Exprs indices = axis_vars(axes);
  const Expr value = element(indices);
  const Buffer buffer(name, value.type(), shape);
  const Stmt store = make_stmt(Store{buffer, indices, value});
  return {buffer, make_nest({.name = name, .axes = axes, .body = store})};
}

Definition define_reduction(const std::string& name, const Exprs& shape, Reducer reducer,
                            const Exprs& reduce_extents, const TermRule& term) {
  const std::vector<Axis> spatial = make_axes(shape, AxisKind::Spatial, "v");
  const std::vector<Axis> reduce = make_axes(reduce_extents, AxisKind::Reduce, "r");
  const Exprs indices = axis_vars(spatial);
  const Expr value = term(indices, axis_vars(reduce));
  const Buffer buffer(name, value.type(), shape);
  return {buffer,
          make_nest({.name = name,
                     .axes = concat(spatial, reduce),
                     .init = make_stmt(Store{buffer, indices, identity(reducer, value.type())}),
                     .body = make_stmt(
                         Store{buffer, indices, combine(reducer, buffer[indices], value)})})};
}

}  // namespace tw
