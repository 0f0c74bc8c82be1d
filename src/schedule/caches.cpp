// cache_write and reindex_cache_read.

#include "arith/region.h"
#include "ir/traverse.h"
#include "ir/usage.h"
#include "schedule/index_maps.h"
#include "schedule/legality.h"

namespace tw {
namespace {

Buffer cache_for(const Buffer& buffer, Exprs shape, const std::string& scope) {
  return {buffer->name + "_" + scope, buffer->type, std::move(shape), scope};
}

/// A block that copies `source` to `target`, both written in terms of `axes`.
Block copy_block(const std::string& name, const std::vector<Axis>& axes, const Expr& target,
                 const Expr& source) {
  std::vector<Axis> own = make_axes(axis_extents(axes), AxisKind::Spatial, "v");
  for (size_t i = 0; i < own.size(); ++i) own[i].domain = axes[i].domain;
  const Stmt store = make_stmt(Store{target->buffer, target->args, source});
  return {.name = name,
          .axes = own,
          .body = substitute(store, zip_vars(axis_vars(axes), axis_vars(own)))};
}

}  // namespace

BlockRef Schedule::cache_write(const BlockRef& block, size_t write_index,
                               const std::string& scope) {
  const Site site(func_, "cache_write", block);
  const Buffer buffer = site.written_buffer(write_index);
  const OwnNest nest = site.own_nest();
  if (!site.stage().is_dense() || !visits_each_point_once(site.block().axes, site.block().predicate,
                                                          nest.loops, context_at(nest.path))) {
    site.refuse("block '{}' must fill all of '{}' in loops of its own.", site.block().name,
                buffer->name);
  }
  const Buffer cache = cache_for(buffer, buffer->shape, scope);
  const std::vector<Axis> dims = make_axes(buffer->shape, AxisKind::Spatial, "v");
  const Block copy = copy_block(cache->name, dims, buffer[axis_vars(dims)], cache[axis_vars(dims)]);
  replace(nest.stmt(),
          make_stmt(Seq{{cache}, {redirect(nest.stmt(), buffer, cache), make_nest(copy, "ax")}}));
  return {copy.id};
}

BlockRef Schedule::reindex_cache_read(const BlockRef& block, size_t read_index,
                                      const std::string& scope, const IndexMap& index_map) {
  const Site site(func_, "reindex_cache_read", block);
  const std::string& name = site.block().name;
  const std::vector<Buffer> read = reads(block);
  if (read_index >= read.size()) {
    site.refuse("block '{}' reads {} buffers, so there is none at index {}.", name, read.size(),
                read_index);
  }
  const Buffer& buffer = read[read_index];
  const OwnNest nest = site.own_nest();
  const Exprs loads =
      filter(loads_in(site.stage().value), [&](const Expr& e) { return e->buffer == buffer; });
  if (loads.size() != 1 || accesses_to(buffer, site.stmt()).size() != 1) {
    site.refuse("block '{}' must read '{}' at one place, in its body.", name, buffer->name);
  }
  const Expr& load = loads[0];
  const Analyzer outer = context_at(nest.path);
  const std::vector<Axis>& axes = site.block().axes;
  const std::optional<MappedBox> box = map_box(axes, index_map, outer);
  if (!box) site.refuse("the map must give indices that are bounded and not negative.");
  Analyzer domain = outer;
  domain.bind(axes);
  for (size_t dim = 0; dim < buffer.rank(); ++dim) {
    if (!domain.prove(le(0, load.arg(dim)) & lt(load.arg(dim), buffer->shape[dim]))) {
      site.refuse("block '{}' may index '{}' out of bounds somewhere in its domain.", name,
                  buffer->name);
    }
  }
  const std::vector<Axis> used = filter(
      axes, [&](const Axis& axis) { return uses(load, axis.var) || uses(box->indices, axis.var); });
  for (const Axis& axis : used) {
    if (!box->inverse.contains(axis.var))
      site.refuse("the map must tell the values of axis '{}' apart.", axis.var->name);
  }
  const Buffer cache = cache_for(buffer, axis_extents(box->axes), scope);
  const Block copy = copy_block(cache->name, used, cache[box->indices], load);
  const Stmt reader =
      redirect(nest.stmt(), buffer, cache, [&](const Exprs&) { return box->indices; });
  replace(nest.stmt(), make_stmt(Seq{{cache}, {make_nest(copy, "ax"), reader}}));
  return {copy.id};
}

}  // namespace tw
