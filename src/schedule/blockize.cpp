#include "arith/region.h"
#include "arith/solve.h"
#include "ir/printer.h"
#include "ir/traverse.h"
#include "ir/usage.h"
#include "schedule/legality.h"

namespace tw {
namespace {

/// An axis as `outer * stride + inner`, where only the loops of the tile move `inner`.
struct TiledAxis {
  Axis outer;
  std::optional<Axis> inner;
  Expr stride = 1;

  Expr value() const { return inner ? outer.var * stride + inner->var : outer.var; }
};

TiledAxis tile_axis(const Site& target, const Axis& axis, const std::vector<For>& tile,
                    const Analyzer& context) {
  const std::vector<Var> inside = loop_vars(tile);
  const std::vector<Var> outside = loop_vars(target.enclosing_loops());
  const Polynomial binding = context.normalize(axis.binding);
  const Polynomial inner =
      binding.terms_where([&](const Term& term) { return uses_any(product(term.atoms), inside); });
  const Polynomial outer = binding - inner;
  TiledAxis tiled{{fresh_copy(axis.var, "_o"), axis.kind, axis.domain, outer.to_expr()}};
  if (inner.is_constant()) return tiled;
  const std::optional<Interval> span = relax(inner.to_expr(), tile, target.context());
  if (uses_any(inner.to_expr(), outside) || !span || axis.domain.min.as_int() != 0 ||
      !context.prove(le(0, inner.to_expr()) & le(0, outer.to_expr()))) {
    target.refuse(
        "the binding of axis '{}' must be a sum of a part outside loop '{}' and a part "
        "inside, neither negative. Split each loop on its own, then reorder.",
        axis.var->name, target.loop().var->name);
  }
  const Expr extent = target.context().simplify(span->max + 1);
  tiled.inner = Axis{fresh_copy(axis.var, "_i"), axis.kind, {0, extent}, inner.to_expr()};
  if (outer == 0) {
    tiled.outer.domain = {0, 1};
    tiled.stride = 0;
  } else if (const Polynomial size = Polynomial::of(extent);
             target.context().prove(lt(0, extent)) && outer.quotient(size) * size == outer) {
    tiled.stride = extent;
    tiled.outer.binding = outer.quotient(size).to_expr();
    tiled.outer.domain.extent = target.context().simplify(ceil_div(axis.domain.extent, extent));
  }
  return tiled;
}

/// A test on loops both outside and inside the tile, with outer axes in place of the former.
Expr through_axes(const Site& target, const Expr& test, const std::vector<TiledAxis>& axes) {
  const std::vector<Var> outside = loop_vars(target.enclosing_loops());
  if (!uses_any(test, outside)) return test;
  for (const TiledAxis& axis : axes) {
    const Expr shift = (axis.outer.var - axis.outer.binding) * axis.stride;
    Expr moved = map_args(test, [&](const Expr& side) {
      return is_index(side) && uses_any(side, outside) ? Polynomial::of(side + shift).to_expr()
                                                       : side;
    });
    if (!uses_any(moved, outside)) return moved;
  }
  target.refuse(
      "the guard {} ties the tile to loops outside it. Split the loops evenly, or call "
      "pad_einsum first.",
      to_script(test));
}

/// The init of a whole tile, for a reduction that goes on outside it.
Stmt tile_init(const Site& site, const Block& inner, const std::vector<For>& tile,
               const Analyzer& outer) {
  Path top = site.path();
  while (top.size() > 1 && top[top.size() - 2].as<Block>() == nullptr) top.pop_back();
  require_whole_reduction(site, site.enclosing_loops(), context_at(top));
  const std::vector<Axis> reduce = inner.axes_of(AxisKind::Reduce);
  const Block start{
      .name = inner.name + "_init",
      .axes = inner.axes_of(AxisKind::Spatial),
      .predicate = conjuncts_using(inner.predicate, loop_vars(loops_feeding(reduce, tile)), false),
      .body = substitute(inner.init, first_point(reduce))};
  return fresh_copy(wrap_in_loops(output_loops(site, tile, outer), make_stmt(start)), "_init");
}

}  // namespace

BlockRef Schedule::blockize(const LoopRef& loop, bool preserve_unit_iters) {
  const Site target(func_, "blockize", loop);
  const Block* sole = block_of_nest(target.stmt());
  if (sole == nullptr) {
    target.refuse(
        "loop '{}' must hold one block and nothing else. Pass a list of blocks to group several.",
        loop.var->name);
  }
  const Site site(func_, "blockize", BlockRef{sole->id});
  const std::vector<For> tile = slice(site.enclosing_loops(), target.enclosing_loops().size());
  const Analyzer context = site.context(preserve_unit_iters);
  const std::vector<TiledAxis> axes =
      map(sole->axes, [&](const Axis& axis) { return tile_axis(target, axis, tile, context); });

  Block outer{.name = sole->name + "_o",
              .predicate = conjuncts_using(sole->predicate, loop_vars(tile), false)};
  Block inner = *sole;
  inner.axes.clear();
  inner.predicate =
      conjunction(map(conjuncts(conjuncts_using(sole->predicate, loop_vars(tile))),
                      [&](const Expr& test) { return through_axes(target, test, axes); }));
  VarMap values;
  bool reduces_outside = false;
  for (size_t i = 0; i < axes.size(); ++i) {
    outer.axes.push_back(axes[i].outer);
    outer.predicate = outer.predicate & in_range(axes[i].outer.binding, axes[i].outer.domain);
    if (axes[i].inner) inner.axes.push_back(*axes[i].inner);
    values[sole->axes[i].var] = axes[i].value();
    reduces_outside |=
        axes[i].outer.kind == AxisKind::Reduce && axes[i].outer.binding != axes[i].outer.domain.min;
  }
  inner.body = substitute(inner.body, values);
  if (inner.init) inner.init = substitute(inner.init, values);
  if (inner.init && reduces_outside) {
    outer.init = tile_init(site, inner, tile, target.context());
    inner.init = {};
  }
  outer.body = wrap_in_loops(tile, make_stmt(std::move(inner)));
  const BlockRef result{outer.id};
  commit(target.stmt(), simplify(make_stmt(std::move(outer)), target.context(preserve_unit_iters)),
         {"blockize", {{loop}, flag("preserve_unit_iters", preserve_unit_iters, true)}, result});
  return result;
}

BlockRef Schedule::blockize(const Blocks& blocks) {
  if (blocks.empty()) throw ScheduleError("blockize: give at least one block.");
  const std::vector<Site> sites =
      map(blocks, [&](const BlockRef& block) { return Site(func_, "blockize", block); });
  // Descend to the innermost statement that holds them all, stopping at a lone block's own nest.
  Path common = sites[0].own_nest().path;
  const auto holds_all = [&] {
    return std::ranges::all_of(
        sites, [&](const Site& site) { return contains(site.path(), common.back()); });
  };
  while (!holds_all()) common.pop_back();
  Seq seq = as_seq(common.back());
  const std::vector<size_t> positions =
      map(sites, [&](const Site& site) { return position_of(seq.stmts, site.stmt()); });
  const auto [first, last] = std::ranges::minmax(positions);
  Block outer{.name = "outer_", .body = make_seq(slice(seq.stmts, first, last + 1))};
  std::vector<Stmt> listed;
  for (const Site& site : sites) {
    outer.name += site.block().name + "_";
    listed = concat(listed, blocks_in(site.stmt()));
  }
  for (const Stmt& block : blocks_in(outer.body)) {
    if (contains(listed, block)) continue;
    Site(func_, "blockize", BlockRef{block.as<Block>()->id})
        .refuse("block '{}' lies among the listed blocks. List it too.", block.as<Block>()->name);
  }
  const BlockRef result{outer.id};
  seq.stmts = concat(concat(slice(seq.stmts, 0, first), {make_stmt(std::move(outer))}),
                     slice(seq.stmts, last + 1));
  commit(common.back(), make_stmt(std::move(seq)), {"blockize", {{blocks}}, result});
  return result;
}

}  // namespace tw
