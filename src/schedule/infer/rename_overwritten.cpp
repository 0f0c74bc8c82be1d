// An array that is stored several times gets a new buffer for each store but the last:
//
//   Y[i] = X[i] * 2                     Y_first[i] = X[i] * 2
//   if i < n: Y[i] = Y[i] + 1     =>    Y[i] = Y_first[i] + 1 if i < n else Y_first[i]
//
// The second block then no longer reads what it writes, and has no branch, so it is a stage.

#include "ir/traverse.h"
#include "ir/usage.h"
#include "schedule/footprint.h"
#include "schedule/infer/passes.h"

namespace tw {
namespace {

/// A nest that stores one element for each point of its block's spatial axes.
struct Writer {
  const Block* block = nullptr;
  std::vector<Axis> axes;
  /// For a reduction, just the element.
  Update update;

  /// The point at which it stores `element`, if there surely is one.
  std::optional<Exprs> point_of(const Expr& element, const Analyzer& known) const {
    if (!std::ranges::all_of(element->args, is_index)) return std::nullopt;
    const VarMap values = axes_at(axes, update.element->args, element->args, known);
    if (values.size() != axes.size()) return std::nullopt;
    Expr is_stored = true;
    for (const Axis& axis : axes) is_stored = is_stored & in_range(axis.var, axis.domain);
    for (size_t dim = 0; dim < element->args.size(); ++dim)
      is_stored = is_stored & eq(update.element.arg(dim), element.arg(dim));
    if (!known.prove(substitute(is_stored, values))) return std::nullopt;
    return known.simplify(substitute(axis_vars(axes), values));
  }

  Analyzer inside(Analyzer known) const {
    known.bind(axes);
    return known;
  }

  bool is_dense() const { return Stage{.spatial = axes}.pairs_with(update.element); }
};

/// Whether the nest has one loop for each axis, over all its domain.
bool visits_whole_domain(const Stmt& stmt, const Block& block) {
  const For* loop = stmt.as<For>();
  for (const Axis& axis : block.axes) {
    if (loop == nullptr || axis.binding != loop->var || axis.domain.min.as_int() != 0 ||
        loop->range.min.as_int() != 0 || loop->range.extent != axis.domain.extent ||
        axis.domain.extent->has_data)
      return false;
    loop = loop->body.as<For>();
  }
  return loop == nullptr && is_true(block.predicate);
}

std::optional<Writer> writer_of(const Stmt& stmt, const Analyzer& known) {
  const Block* block = block_of_nest(stmt);
  if (block == nullptr || !visits_whole_domain(stmt, *block)) return std::nullopt;
  Writer writer{block, block->axes_of(AxisKind::Spatial)};
  if (block->axes.size() > writer.axes.size() || block->init) {
    const std::optional<Stage> stage = match_stage(*block);
    if (!stage) return std::nullopt;
    writer.update = {stage->buffer[stage->indices]};
  } else {
    const std::optional<Updates> updates = updates_of(block->body, writer.inside(known));
    if (!updates || updates->size() != 1) return std::nullopt;
    writer.update = updates->front();
    const Expr& element = writer.update.element;
    const Exprs own = loads_of(writer.update.next(), element->buffer);
    if (own != Exprs(own.size(), element)) return std::nullopt;
  }
  return writer.point_of(writer.update.element, writer.inside(known)) ? std::optional(writer)
                                                                      : std::nullopt;
}

/// Null if some load may be of an element that `writer` does not store.
Stmt redirect_loads(const Stmt& stmt, const Writer& writer, const Buffer& renamed,
                    const Analyzer& known) {
  bool is_possible = true;
  const std::function<Expr(const Expr&, const Analyzer&)> move = [&](const Expr& e,
                                                                     const Analyzer& here) {
    if (!e->has_data) return e;
    if (e.op() == Op::Select) {
      return select(move(e.arg(0), here), move(e.arg(1), here.assuming(e.arg(0))),
                    move(e.arg(2), here.assuming(~e.arg(0))));
    }
    Expr load = map_args(e, [&](const Expr& arg) { return move(arg, here); });
    if (load->buffer != writer.update.element->buffer) return load;
    if (writer.is_dense()) return renamed[load->args];
    const std::optional<Exprs> point = writer.point_of(load, here);
    is_possible &= point.has_value();
    return point ? renamed[*point] : load;
  };
  const std::function<Stmt(const Stmt&, const Analyzer&)> visit = [&](const Stmt& node,
                                                                      const Analyzer& here) {
    return map_children(map_own_exprs(node, [&](const Expr& e) { return move(e, here); }), here,
                        visit);
  };
  const Stmt result = visit(stmt, known);
  return is_possible ? result : Stmt();
}

Stmt with_store(const Stmt& nest, const Writer& writer, const Expr& value) {
  return rewrite(nest, [&](const Stmt& stmt) {
    if (stmt.as<Block>() == nullptr) return stmt;
    Block block = *writer.block;
    block.body = store_update({writer.update.element, value});
    return make_stmt(std::move(block));
  });
}

/// Renames what the statement at `first` stores, if the one at `last` overwrites all of it.
void rename(Seq& seq, size_t first, size_t last, const Writer& later, const Analyzer& known) {
  const std::optional<Writer> earlier = writer_of(seq.stmts[first], known);
  if (!earlier || !match_stage(*earlier->block) ||
      !later.point_of(earlier->update.element, earlier->inside(known)))
    return;
  const Buffer& home = later.update.element->buffer;
  const Buffer renamed(home->name + "_first", home->type,
                       earlier->is_dense() ? home->shape : axis_extents(earlier->axes));
  std::vector<Stmt> stmts = seq.stmts;
  // The store loses its guard, so the element must be one that the earlier store had too.
  if (!is_true(later.update.guard) && !earlier->point_of(later.update.element, later.inside(known)))
    return;
  stmts[last] = with_store(stmts[last], later, later.update.next());
  for (size_t at = first + 1; at <= last; ++at) {
    stmts[at] = redirect_loads(stmts[at], *earlier, renamed, known);
    if (!stmts[at]) return;
  }
  stmts[first] = redirect(stmts[first], home, renamed, [&](const Exprs& indices) {
    return earlier->is_dense() ? indices : axis_vars(earlier->axes);
  });
  seq = {concat(seq.buffers, {renamed}), stmts};
}

/// The first store to a temporary needs no guard: the other elements may hold anything.
void fill_gaps(Stmt& nest, const Writer& writer) {
  const Update& update = writer.update;
  if (writer.is_dense() && !is_true(update.guard)) {
    nest = with_store(nest, writer,
                      select(update.guard, update.value, make_const(update.value.type(), 0)));
  }
}

}  // namespace

Stmt rename_overwritten(const Stmt& stmt, const Analyzer& known) {
  if (!has_loops(stmt)) return stmt;
  Stmt inner = map_children(stmt, known, rename_overwritten);
  if (inner.as<Seq>() == nullptr) return inner;
  Seq seq = as_seq(inner);
  std::map<Buffer, size_t> last_writers;
  for (size_t at = 0; at < seq.stmts.size(); ++at) {
    const std::vector<Buffer> written = buffers_written(seq.stmts[at]);
    const Block* block = block_of_nest(seq.stmts[at]);
    const bool is_candidate = written.size() == 1 && block != nullptr && !block->init &&
                              (last_writers.contains(written[0]) || !match_stage(*block));
    if (const auto writer = is_candidate ? writer_of(seq.stmts[at], known) : std::nullopt) {
      if (last_writers.contains(written[0])) {
        rename(seq, last_writers.at(written[0]), at, *writer, known);
      } else if (contains(seq.buffers, written[0])) {
        fill_gaps(seq.stmts[at], *writer);
      }
    }
    for (const Buffer& buffer : buffers_written(seq.stmts[at])) last_writers[buffer] = at;
  }
  return seq.stmts == as_seq(inner).stmts ? inner : make_stmt(std::move(seq));
}

}  // namespace tw
