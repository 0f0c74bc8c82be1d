#include "arith/region.h"
#include "ir/scopes.h"
#include "ir/traverse.h"
#include "ir/usage.h"
#include "lower/passes.h"

namespace tw {
namespace {

constexpr int64_t kCacheLine = 64;
constexpr int64_t kPageBytes = 4096;
/// With more to fetch than this, the loop is bound by memory and the hardware does as well.
constexpr int64_t kMaxLinesPerStep = 4;
/// A step that goes further than this skips most of what it passes.
constexpr int64_t kMaxStreamLines = 40;
/// A smaller buffer is likely to be in cache still.
constexpr int64_t kLargeBytes = 512 << 10;

std::vector<For> serial_loops(const Access& access) {
  return filter(access.loops, [](const For& loop) { return loop.kind == LoopKind::Serial; });
}

bool is_read_as_vectors(const Access& read) {
  return std::ranges::any_of(read.loops, [&](const For& loop) {
    return loop.kind == LoopKind::Vectorized && uses(read.indices, loop.var);
  });
}

bool is_large(const Buffer& buffer) {
  return buffer.size().as_int().value_or(kLargeBytes) * buffer->type.bytes() >= kLargeBytes;
}

/// `sweep` reads one block of the buffer, for one tile or for several. Spreads hints for the next
/// block over the steps. That starts at `next`, or else just after this one.
Stmt prefetch_next_block(const Stmt& sweep, const Buffer& buffer, const Analyzer& context,
                         const Expr& next = {}) {
  Access read = accesses_to(buffer, sweep)[0];
  // If only some tiles have this read, each of them must fetch all.
  const std::vector<For> loops = filter(
      serial_loops(read), [&](const For& loop) { return !next || !uses(read.guard, loop.var); });
  // What is looked up moves the block, but does not change its size.
  if (next)
    read.indices[0] = rewrite(read.indices[0], [](const Expr& part) {
      return part->op == Op::Load ? make_const(part->type, 0) : part;
    });
  const std::optional<Interval> block = hull({read}, 1, context)[0];
  if (loops.empty() || !block || !block->span.as_int()) return sweep;
  const Expr start = next ? next : block->min + block->span + 1;

  const Exprs extents = map(loops, [](const For& loop) { return loop.range.extent; });
  const Expr step = flatten_index(map(loops, [](const For& loop) { return loop.var; }), extents);
  const int64_t line = kCacheLine / buffer->type.bytes();
  const Expr share = context.simplify(ceil_div(block->span + 1, maximum(product(extents), 1)));
  const int64_t lines = ceil_div(share.as_int().value_or(line), line);
  if (lines > kMaxLinesPerStep) return sweep;
  const auto hint = [&](const Expr& pace, const Expr& index) {
    return make_stmt(Prefetch{buffer, start + step * pace + index * line});
  };
  std::vector<Stmt> hints;
  // Where each step reads many lines, as with quantised weights, a call with few tiles would fetch
  // almost nothing by one hint a step.
  const Expr alone = ceil_div(block->span + 1, maximum(product(slice(extents, 1)), 1));
  if (!share.as_int() && context.simplify(alone).as_int() > kMaxLinesPerStep * line) {
    const Var index = make_index_var("line");
    hints.push_back(make_stmt(
        For{.var = index, .range = {0, ceil_div(share, line)}, .body = hint(share, index)}));
  } else {
    for (int64_t i = 0; i < lines; ++i) hints.push_back(hint(minimum(share, lines * line), i));
  }
  const Stmt innermost = find_path(sweep, [&](const Stmt& stmt) {
                           return stmt.as<For>() != nullptr &&
                                  stmt.as<For>()->var == loops.back().var &&
                                  contains(buffers_read(stmt), buffer);
                         }).back();
  return replace(sweep, innermost, map_children(innermost, [&](const Stmt& body) {
                   return make_seq(concat(hints, {body}));
                 }));
}

Stmt prefetch_next_panels(Stmt sweep, const Analyzer& context,
                          const std::vector<Buffer>& temporaries) {
  const Var tile = sweep.as<For>()->var;
  const auto is_panel = [&](const Buffer& buffer) {
    const Access read = accesses_to(buffer, sweep)[0];
    return !contains(temporaries, buffer) && serial_loops(read).size() > 1 &&
           !uses(read.indices, tile) && is_read_as_vectors(read);
  };
  for (const Buffer& panel : filter(input_buffers(sweep), is_panel)) {
    sweep = prefetch_next_block(sweep, panel, context);
    For loop = *sweep.as<For>();
    // With few rows, as in decoding, the tile that is cut short is the only one.
    const If* versions = loop.body.as<If>();
    if (versions != nullptr && versions->else_case && !loop.range.extent.as_int() &&
        contains(buffers_read(versions->else_case), panel)) {
      loop.body = make_stmt(If{versions->condition, versions->then_case,
                               prefetch_next_block(versions->else_case, panel, context)});
    }
    sweep = make_stmt(std::move(loop));
  }
  return sweep;
}

/// Where each step looks up which block to read, as in a page table, the hardware cannot tell what
/// comes next.
Stmt prefetch_looked_up_blocks(const Stmt& stmt, const Analyzer& context,
                               const std::vector<Buffer>& temporaries) {
  const For& loop = *stmt.as<For>();
  return map_children(stmt, context, [&](Stmt body, const Analyzer& inner) {
    for (const Buffer& buffer : input_buffers(body)) {
      if (contains(temporaries, buffer) || !is_large(buffer)) continue;
      const Access read = accesses_to(buffer, body)[0];
      const Exprs entries = loads_in(read.indices[0]);
      const std::vector<Var> steps = map(read.loops, [](const For& each) { return each.var; });
      const Exprs extents = map(read.loops, [](const For& each) { return each.range.extent; });
      // A guard or an empty loop may be what keeps the look-up inside its table.
      if (entries.size() != 1 || !uses(entries, loop.var) || uses_any(entries[0], steps) ||
          !is_read_as_vectors(read) || uses(concat(extents, {read.guard}), loop.var))
        continue;
      Expr next =
          substitute(read.indices[0], {{loop.var, minimum(loop.var + 1, loop.range.extent - 1)}});
      for (const Var& step : steps) next = substitute(next, {{step, 0}});
      body = prefetch_next_block(body, buffer, inner, next);
    }
    return body;
  });
}

/// Before a vector loop that fills memory: hints for what it will touch when `var` is `distance`
/// more.
Stmt prefetch_ahead(const Stmt& stmt, const Var& var, int64_t distance,
                    const std::vector<Buffer>& temporaries) {
  const For* lanes = stmt.as<For>();
  if (lanes == nullptr || lanes->kind != LoopKind::Vectorized) return stmt;
  if (std::ranges::any_of(buffers_written(stmt), is_local)) return stmt;
  Seq hints;
  for (const Buffer& buffer : buffers_used(stmt)) {
    if (contains(temporaries, buffer) || !is_large(buffer)) continue;
    Exprs seen;
    for (const Access& access : accesses_to(buffer, stmt)) {
      const Expr& index = access.indices[0];
      const auto is_uniform = [&](const Expr& test) {
        return !test->has_data && !uses(test, lanes->var);
      };
      if (index->has_data || access.loops.size() > 1 || !uses(index, var) ||
          contains(seen, index) || stride_along(Polynomial::of(index), lanes->var) != 1) {
        continue;
      }
      seen.push_back(index);
      const Stmt hint =
          make_stmt(Prefetch{buffer, substitute(index, {{var, var + distance}, {lanes->var, 0}})});
      hints.stmts.push_back(
          make_stmt(If{conjunction(filter(conjuncts(access.guard), is_uniform)), hint}));
    }
  }
  hints.stmts.push_back(stmt);
  return make_stmt(std::move(hints));
}

/// For each operand that the loop loads as vectors: hints that run `bytes` ahead of it at an even
/// pace, and so on into whatever follows in memory.
///
/// The hardware reads memory faster in two streams than in one. So hints that are whole pages ahead
/// take both halves of each block of `bytes` at once, as in lines 0 and 4, 1 and 5, 2 and 6, 3
/// and 7.
Stmt prefetch_streams(const Stmt& stmt, int64_t bytes, const Analyzer& context) {
  For loop = *stmt.as<For>();
  Seq hints;
  for (const Buffer& buffer : input_buffers(stmt)) {
    const std::vector<Access> reads = accesses_to(buffer, stmt);
    const std::optional<Interval> all = hull(reads, 1, context)[0];
    if (!is_read_as_vectors(reads[0]) || !all) continue;
    const int64_t pace = ceil_div(all->span + 1, loop.range.extent).as_int().value_or(0);
    const int64_t line = kCacheLine / buffer->type.bytes();
    const int64_t ahead = bytes / buffer->type.bytes();
    const Expr next = all->min + ahead + loop.var * pace;
    const int64_t streams = bytes > 2 * kPageBytes ? 2 : 1;
    const Expr first = streams == 1 ? next : next / ahead * ahead + next % ahead / streams;
    for (int64_t at = 0; at * streams < pace && pace <= kMaxStreamLines * line; at += line) {
      for (int64_t stream = 0; stream < streams; ++stream)
        hints.stmts.push_back(make_stmt(Prefetch{buffer, first + stream * (ahead / streams) + at}));
    }
  }
  hints.stmts.push_back(loop.body);
  loop.body = make_stmt(std::move(hints));
  return make_stmt(std::move(loop));
}

std::optional<int64_t> distance_of(const For& loop, const std::string& key) {
  const auto found = loop.annotations.find(key);
  if (found == loop.annotations.end() || !std::holds_alternative<int64_t>(found->second))
    return std::nullopt;
  return std::get<int64_t>(found->second);
}

Stmt prefetch_inside(Stmt stmt, const Analyzer& context, const std::vector<Buffer>& temporaries) {
  stmt = map_children(stmt, context, [&](const Stmt& child, const Analyzer& inner) {
    return prefetch_inside(child, inner, temporaries);
  });
  if (stmt.as<For>() == nullptr) return stmt;
  const For loop = *stmt.as<For>();
  if (loop.kind == LoopKind::Serial) stmt = prefetch_looked_up_blocks(stmt, context, temporaries);
  if (loop.kind == LoopKind::Serial && loop.annotations.contains("prefetch_next"))
    stmt = prefetch_next_panels(stmt, context, temporaries);
  if (const std::optional<int64_t> bytes = distance_of(loop, "prefetch_stream"))
    stmt = prefetch_streams(stmt, *bytes, context);
  const std::optional<int64_t> distance = distance_of(loop, "prefetch_ahead");
  if (!distance) return stmt;
  return rewrite(stmt, [&](const Stmt& inner) {
    return prefetch_ahead(inner, loop.var, *distance, temporaries);
  });
}

}  // namespace

Stmt insert_prefetches(const Stmt& body) {
  return prefetch_inside(body, {}, buffers_allocated(body));
}

}  // namespace tw
