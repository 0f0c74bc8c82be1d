// cache_padding.

#include "arith/region.h"
#include "ir/traverse.h"
#include "ir/usage.h"
#include "schedule/site.h"
#include "schedule/trace.h"

namespace tw {
namespace {

/// `test`, which compares one of the indices with sizes, as a test of the matching position.
Expr in_terms_of(const Expr& test, const Exprs& indices, const Exprs& positions,
                 const std::vector<Var>& axes) {
  const std::optional<Expr> slack = slack_of(test);
  for (size_t dim = 0; slack && dim < indices.size(); ++dim) {
    for (const int sign : {1, -1}) {
      const Expr moved = Polynomial::of(*slack + (positions[dim] - indices[dim]) * sign).to_expr();
      if (!uses_any(moved, axes)) return le(0, moved);
    }
  }
  return {};
}

}  // namespace

BlockRef Schedule::cache_padding(const BlockRef& block, size_t read_index) {
  const Site site(func_, "cache_padding", block);
  const std::string& name = site.block().name;
  const std::vector<Buffer> read = reads(block);
  if (read_index >= read.size())
    site.refuse("block '{}' reads {} buffers, so there is none at index {}.", name, read.size(),
                read_index);
  const Buffer& buffer = read[read_index];
  Expr padding;
  walk(site.stage().value, [&](const Expr& e) {
    if (e.op() == Op::Select && e.arg(1)->buffer == buffer && e.arg(2).op() == Op::Const)
      padding = e;
  });
  if (!padding || !contains(func_.params, Param(buffer)) ||
      contains(buffers_written(func_.body), buffer)) {
    site.refuse("block '{}' must read an input as T.if_then_else(in range, {}[...], constant).",
                name, buffer->name);
  }

  const OwnNest nest = site.own_nest();
  const Analyzer outer = context_at(nest.path);
  const std::vector<For> domain = map(site.block().axes, [](const Axis& axis) {
    return For{.var = axis.var, .range = axis.domain};
  });
  const Exprs& indices = padding.arg(1)->args;
  Exprs origin;
  Exprs shape;
  for (const Expr& index : indices) {
    const std::optional<Interval> side = relax(index, domain, outer);
    if (!side) site.refuse("an index of '{}' in block '{}' has no bounds.", buffer->name, name);
    origin.push_back(side->min);
    shape.push_back(outer.simplify(maximum(side->max - side->min + 1, 0)));
  }
  const auto shifted = [&](Exprs at, int sign) {
    for (size_t dim = 0; dim < at.size(); ++dim)
      at[dim] = Polynomial::of(at[dim] + origin[dim] * sign).to_expr();
    return at;
  };
  const Definition padded = define(buffer->name + "_pad", shape, [&](const Exprs& at) {
    const Exprs source = shifted(at, 1);
    Exprs tests = map(conjuncts(padding.arg(0)), [&](const Expr& test) {
      return in_terms_of(test, indices, source, loop_vars(domain));
    });
    if (contains(tests, Expr()))
      site.refuse("each test of the padding must compare one index of '{}' with sizes.",
                  buffer->name);
    // The box may hold points that the block never reads, so the copy stays within the input.
    for (size_t dim = 0; dim < at.size(); ++dim)
      tests = concat(tests, {le(0, source[dim]), lt(source[dim], buffer->shape[dim])});
    return select(conjunction(tests), buffer[source], padding.arg(2));
  });
  const Expr cached = padded.buffer[shifted(indices, -1)];
  const Stmt reader = rewrite(nest.stmt(), [&](const Stmt& stmt) {
    return map_own_exprs(stmt, [&](const Expr& e) {
      return rewrite(e, [&](const Expr& part) { return part == padding ? cached : part; });
    });
  });
  const BlockRef result{block_of_nest(padded.nest)->id};
  commit(
      nest.stmt(),
      make_stmt(Seq{{padded.buffer}, {simplify(padded.nest, outer.keeping_unit_loops()), reader}}),
      {"cache_padding", {{block}, number(read_index)}, result});
  return result;
}

}  // namespace tw
