// cache_read, cache_write, reindex_cache_read and cache_factor.

#include "ir/traverse.h"
#include "ir/usage.h"
#include "schedule/footprint.h"
#include "schedule/index_maps.h"
#include "schedule/legality.h"
#include "schedule/updates.h"

namespace tw {
namespace {

Buffer cache_for(const Buffer& buffer, Exprs shape, const std::string& scope) {
  return {buffer->name + "_" + scope, buffer->type, std::move(shape), scope};
}

/// A block that copies `source` to `target`, both written in terms of `axes`.
Block copy_block(const std::string& name, const std::vector<Axis>& axes, const Expr& target,
                 const Expr& source) {
  std::vector<Axis> own = make_axes(axis_extents(axes), AxisKind::Spatial, "v");
  for (size_t i = 0; i < own.size(); ++i)
    own[i] = {make_index_var(axes[i].var->name), AxisKind::Spatial, axes[i].domain};
  const Stmt store = make_stmt(Store{target->buffer, target->args, source});
  return {.name = name,
          .axes = own,
          .body = substitute(store, zip_vars(axis_vars(axes), axis_vars(own)))};
}

/// The axes along which a copy of `value` runs, if `box` says where it puts each element.
std::vector<Axis> axes_of_copy(const Site& site, const Expr& value, const MappedBox& box,
                               Analyzer domain) {
  const std::vector<Axis>& axes = site.block().axes;
  domain.bind(axes);
  for (const Expr& load : value->buffer ? Exprs{value} : loads_in(value)) {
    for (size_t dim = 0; dim < load->args.size(); ++dim) {
      if (domain.prove(le(0, load.arg(dim)) & lt(load.arg(dim), load->buffer->shape[dim])))
        continue;
      site.refuse("block '{}' may index '{}' out of bounds somewhere in its domain.",
                  site.block().name, load->buffer->name);
    }
  }
  const std::vector<Axis> used = filter(
      axes, [&](const Axis& axis) { return uses(value, axis.var) || uses(box.indices, axis.var); });
  for (const Axis& axis : used) {
    if (!box.inverse.contains(axis.var))
      site.refuse("the map must tell the values of axis '{}' apart.", axis.var->name);
  }
  site.require_in_scope(box.indices, axis_vars(axes));
  return used;
}

/// The path to the outermost statement around the site that `is_clear`, within the block's parent
/// and the life of `buffer`. Empty if not even the block is.
Path widest_around(const Site& site, const Buffer& buffer,
                   const std::function<bool(const Stmt&)>& is_clear) {
  Path widest;
  for (Path path = site.path(); !path.empty(); path.pop_back()) {
    const Stmt& stmt = path.back();
    if (const Seq* seq = stmt.as<Seq>()) {
      if (contains(seq->buffers, buffer)) break;
      continue;
    }
    if ((stmt != site.stmt() && stmt.as<Block>() != nullptr) || !is_clear(stmt)) break;
    widest = path;
  }
  return widest;
}

/// Makes the listed blocks, which must all be in `stmt`, read the cache.
Stmt switch_readers(Stmt stmt, const std::vector<Site>& readers, const Buffer& buffer,
                    const Buffer& cache) {
  for (const Site& reader : readers) {
    const Path found = find_path(stmt, [&](const Stmt& node) {
      return node.as<Block>() != nullptr && node.as<Block>()->id == reader.block().id;
    });
    if (found.empty() || !contains(buffers_read(reader.stmt()), buffer)) {
      reader.refuse(
          "block '{}' does not read '{}' while the cache holds it. Leave it out of "
          "consumer_blocks.",
          reader.block().name, buffer->name);
    }
    stmt = replace(stmt, found.back(), redirect(found.back(), buffer, cache));
  }
  return stmt;
}

/// Where a temporary has been written when the end of `path` is reached, in terms of `dims`.
/// Refuses unless that is known, and holds every element that `reads` need.
Expr written_before(const Site& site, const Path& path, const Buffer& buffer,
                    const std::vector<Axis>& dims, const std::vector<Access>& reads) {
  std::vector<Access> writes;
  bool has_later_writes = false;
  for (size_t i = path.size() - 1; i-- > 0;) {
    const Seq* seq = path[i].as<Seq>();
    if (seq == nullptr) {
      has_later_writes |= contains(buffers_written(path[i]), buffer);
      continue;
    }
    const Stmt earlier = make_seq(slice(seq->stmts, 0, index_of(seq->stmts, path[i + 1])));
    writes = concat(writes, writes_to(buffer, earlier));
    if (contains(seq->buffers, buffer)) break;
  }
  const Analyzer context = context_at(path);
  const Expr written = touched_by_any(writes, dims, context);
  const auto is_served = [&](const Access& read) { return covers(written, dims, read, context); };
  if (!written || (has_later_writes && !std::ranges::all_of(reads, is_served))) {
    site.refuse(
        "cannot tell that '{}' is written before block '{}' reads it. Call cache_read "
        "before moving or tiling its writer.",
        buffer->name, site.block().name);
  }
  return written;
}

}  // namespace

BlockRef Schedule::cache_read(const BlockRef& block, size_t read_index, const std::string& scope,
                              const Blocks& consumer_blocks) {
  const Site site(func_, "cache_read", block);
  const Buffer buffer = site.read_buffer(read_index);
  const auto keeps = [&](const Stmt& stmt) { return !contains(buffers_written(stmt), buffer); };
  const OwnNest unit{widest_around(site, buffer, keeps), {}};
  if (unit.path.empty()) {
    site.refuse("block '{}' also writes '{}', so a copy would go stale. Cache another operand.",
                site.block().name, buffer->name);
  }
  // The statements from `begin` to `end` all see the same contents.
  Seq seq = as_seq(unit.holder());
  size_t begin = index_of(seq.stmts, unit.stmt());
  size_t end = begin;
  while (begin > 0 && keeps(seq.stmts[begin - 1])) --begin;
  while (end < seq.stmts.size() && keeps(seq.stmts[end])) ++end;

  const Buffer cache = cache_for(buffer, buffer->shape, scope);
  const Stmt run = make_seq(slice(seq.stmts, begin, end));
  const auto locate = [&](const BlockRef& each) { return Site(func_, "cache_read", each); };
  const Stmt served = consumer_blocks.empty()
                          ? redirect(run, buffer, cache)
                          : switch_readers(run, map(consumer_blocks, locate), buffer, cache);
  const std::vector<Access> reads = accesses_to(cache, served);
  const std::vector<Axis> dims = dims_of(buffer);
  const Expr defined = contains(func_.params, Param(buffer))
                           ? Expr(true)
                           : written_before(site, unit.path, buffer, dims, reads);
  const Block copy{.name = cache->name,
                   .axes = dims,
                   .body = make_stmt(Store{cache, axis_vars(dims), buffer[axis_vars(dims)]})};
  const Analyzer context = context_at(unit.path);
  std::vector<Stmt> stmts = as_seq(served).stmts;
  const auto reads_cache = [&](const Stmt& stmt) { return contains(buffers_read(stmt), cache); };
  stmts.insert(std::ranges::find_if(stmts, reads_cache),
               nest_for_box(copy, hull(reads, buffer.rank(), context), defined, context));
  seq.stmts = concat(concat(slice(seq.stmts, 0, begin), stmts), slice(seq.stmts, end));
  seq.buffers.push_back(cache);
  commit(unit.holder(), make_stmt(std::move(seq)),
         {"cache_read",
          {{block}, number(read_index), literal(scope), {consumer_blocks, "consumer_blocks"}},
          BlockRef{copy.id}});
  return {copy.id};
}

BlockRef Schedule::cache_write(const BlockRef& block, size_t write_index, const std::string& scope,
                               const Blocks& consumer_blocks) {
  const Site site(func_, "cache_write", block);
  const Buffer buffer = site.written_buffer(write_index);
  const auto is_alone = [&](const Stmt& stmt) {
    return !contains(buffers_used(without(stmt, site.stmt())), buffer);
  };
  const OwnNest unit{widest_around(site, buffer, is_alone), {}};
  const Analyzer context = context_at(unit.path);
  if (contains(buffers_read(site.stmt()), buffer)) {
    site.outputs();
    require_whole_reduction(site, writes_to(buffer, unit.stmt())[0].loops, context);
  }
  const std::vector<Access> writes = writes_to(buffer, unit.stmt());
  const std::vector<Axis> dims = dims_of(buffer);
  Expr written = touched_by_any(writes, dims, context);
  if (!written) {
    site.refuse(
        "cannot tell which elements of '{}' block '{}' writes. Its indices must be splits "
        "and fusions of its loops.",
        buffer->name, site.block().name);
  }
  // A loop that only repeats the store may run no times, and then there is nothing to copy.
  for (const For& loop : site.block().init ? std::vector<For>() : writes[0].loops) {
    const Expr& extent = loop.range.extent;
    if (uses(writes[0].indices, loop.var) || uses_any(extent, loop_vars(writes[0].loops))) continue;
    if (writes.size() == 1) written = written & lt(0, extent);
  }
  const Buffer cache = cache_for(buffer, buffer->shape, scope);
  Seq seq = as_seq(unit.holder());
  const size_t position = index_of(seq.stmts, unit.stmt());
  const Stmt later = make_seq(slice(seq.stmts, position + 1));
  const auto locate = [&](const BlockRef& each) { return Site(func_, "cache_write", each); };
  const Stmt served = switch_readers(later, map(consumer_blocks, locate), buffer, cache);
  for (const Access& read : accesses_to(cache, served)) {
    if (contains(buffers_written(later), buffer) || !covers(written, dims, read, context)) {
      site.refuse(
          "a listed consumer may read elements of '{}' that come from elsewhere. Leave it "
          "out of consumer_blocks.",
          buffer->name);
    }
  }
  const Block copy{.name = cache->name,
                   .axes = dims,
                   .body = make_stmt(Store{buffer, axis_vars(dims), cache[axis_vars(dims)]})};
  seq.stmts =
      concat(slice(seq.stmts, 0, position),
             {redirect(unit.stmt(), buffer, cache),
              nest_for_box(copy, hull(writes, buffer.rank(), context), written, context), served});
  seq.buffers.push_back(cache);
  commit(unit.holder(), make_stmt(std::move(seq)),
         {"cache_write",
          {{block}, number(write_index), literal(scope), {consumer_blocks, "consumer_blocks"}},
          BlockRef{copy.id}});
  return {copy.id};
}

BlockRef Schedule::reindex_cache_read(const BlockRef& block, size_t read_index,
                                      const std::string& scope, const IndexMap& index_map) {
  const Site site(func_, "reindex_cache_read", block);
  const std::string& name = site.block().name;
  const Buffer buffer = site.read_buffer(read_index);
  const OwnNest nest = site.own_nest();
  const auto is_wanted = [&](const Expr& e) { return e->buffer == buffer; };
  const Stage stage = site.stage();
  const Exprs loads = filter(loads_in(stage.value), is_wanted);
  if (loads.empty() ||
      filter(loads_in(make_stmt(Store{stage.buffer, stage.indices, stage.value})), is_wanted) !=
          loads ||
      (site.block().init && contains(buffers_read(site.block().init), buffer))) {
    site.refuse("block '{}' must read '{}' in its value, and nowhere else.", name, buffer->name);
  }
  const Analyzer outer = context_at(nest.path);
  const std::vector<Axis>& axes = site.block().axes;
  const std::optional<MappedBox> box = map_box(axes, index_map, outer);
  if (!box) site.refuse("the map must give indices that are bounded and not negative.");
  // Of several reads, as in a product with a transpose, the map picks the one with its axes.
  const Exprs picked = filter(loads, [&](const Expr& each) {
    return loads.size() == 1 || std::ranges::all_of(axes, [&](const Axis& axis) {
             return uses(each, axis.var) == uses(box->indices, axis.var);
           });
  });
  if (picked.size() != 1) {
    site.refuse("block '{}' must read '{}' at one place, or at one that has just the map's axes.",
                name, buffer->name);
  }
  const Expr& load = picked[0];
  const std::vector<Axis> used = axes_of_copy(site, load, *box, outer);
  const Buffer cache = cache_for(buffer, axis_extents(box->axes), scope);
  const Block copy = copy_block(cache->name, used, cache[box->indices], load);
  // The block may read only part of its domain, and a temporary may hold no more than that part.
  Expr defined = true;
  for (const Expr& source : loads_in(copy.body)) {
    if (contains(func_.params, Param(source->buffer))) continue;
    const std::vector<Axis> dims = dims_of(source->buffer);
    const Expr written = written_before(site, nest.path, source->buffer, dims,
                                        accesses_to(source->buffer, nest.stmt()));
    defined = defined & substitute(written, zip_vars(axis_vars(dims), source->args));
  }
  Block served = site.block();
  served.body = make_stmt(Store{
      stage.buffer, stage.indices,
      rewrite(stage.value, [&](const Expr& e) { return e == load ? cache[box->indices] : e; })});
  const Stmt reader =
      loads.size() > 1
          ? replace(nest.stmt(), site.stmt(), make_stmt(std::move(served)))
          : redirect(nest.stmt(), buffer, cache, [&](const Exprs&) { return box->indices; });
  commit(nest.stmt(), make_stmt(Seq{{cache}, {nest_for_box(copy, {}, defined, outer), reader}}),
         {"reindex_cache_read",
          {{block}, number(read_index), literal(scope), {Lambda{axis_vars(axes), box->indices}}},
          BlockRef{copy.id}});
  return {copy.id};
}

BlockRef Schedule::cache_factor(const BlockRef& block, size_t read_index,
                                const IndexMap& index_map) {
  const Site site(func_, "cache_factor", block);
  const Block& old = site.block();
  const Stage stage = site.stage();
  const Buffer buffer = site.read_buffer(read_index);
  const OwnNest nest = site.own_nest();
  const Analyzer outer = context_at(nest.path);
  const auto reads_it = [&](const Expr& factor) { return !loads_of(factor, buffer).empty(); };
  const Exprs factors = is_product_sum(stage) ? filter(stage.factors(), reads_it) : Exprs();
  if (factors.size() != 1)
    site.refuse("block '{}' must sum products, and read '{}' in one factor.", old.name,
                buffer->name);
  if (!visits_each_point_once(old.axes, old.predicate, nest.loops, outer))
    site.refuse("block '{}' must run whole, in loops of its own.", old.name);
  const std::optional<MappedBox> box = map_box(old.axes, index_map, outer);
  if (!box) site.refuse("the map must give indices that are bounded and not negative.");
  const Buffer cache(buffer->name + "_wide", factors[0].type(), axis_extents(box->axes));
  const Expr cached = cache[box->indices];
  const Block copy =
      copy_block(cache->name, axes_of_copy(site, factors[0], *box, outer), cached, factors[0]);
  Block served = old;
  served.body = make_stmt(
      Store{stage.buffer, stage.indices, replace_parts(stage.value, {{factors[0], cached}})});
  commit(nest.stmt(),
         make_stmt(Seq{{cache},
                       {nest_for_box(copy, {}, true, outer),
                        replace(nest.stmt(), site.stmt(), make_stmt(std::move(served)))}}),
         {"cache_factor",
          {{block}, number(read_index), {Lambda{axis_vars(old.axes), box->indices}}},
          BlockRef{copy.id}});
  return {copy.id};
}

}  // namespace tw
