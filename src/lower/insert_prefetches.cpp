#include "arith/region.h"
#include "ir/traverse.h"
#include "ir/usage.h"
#include "lower/passes.h"

namespace tw {
namespace {

constexpr int64_t kCacheLine = 64;
/// With more to fetch than this, the loop is bound by memory and the hardware does as well.
constexpr int64_t kMaxLinesPerStep = 4;

std::vector<For> serial_loops(const Access& access) {
  return filter(access.loops, [](const For& loop) { return loop.kind == LoopKind::Serial; });
}

Stmt prefetch_next_block(const Stmt& sweep, const Buffer& buffer, const Analyzer& context) {
  const std::vector<Access> reads = accesses_to(buffer, sweep);
  const std::vector<For> loops = serial_loops(reads[0]);
  const std::optional<Interval> block = hull(slice(reads, 0, 1), 1, context)[0];
  if (loops.size() < 2 || uses(reads[0].indices, loops[0].var) || !block || !block->span.as_int())
    return sweep;

  const Exprs extents = map(loops, [](const For& loop) { return loop.range.extent; });
  const Expr step = flatten_index(map(loops, [](const For& loop) { return loop.var; }), extents);
  const int64_t line = kCacheLine / buffer->type.bytes();
  const Expr share = context.simplify(ceil_div(block->span + 1, maximum(product(extents), 1)));
  const int64_t lines = ceil_div(share.as_int().value_or(line), line);
  if (lines > kMaxLinesPerStep) return sweep;
  std::vector<Stmt> hints;
  hints.reserve(static_cast<size_t>(lines));
  for (int64_t i = 0; i < lines; ++i) {
    const Expr offset =
        block->min + block->span + 1 + step * minimum(share, lines * line) + i * line;
    hints.push_back(make_stmt(Prefetch{buffer, offset}));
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

Stmt visit(Stmt stmt, const Analyzer& context, const std::vector<Buffer>& temporaries) {
  const For* loop = stmt.as<For>();
  if (loop == nullptr || loop->kind != LoopKind::Serial ||
      !loop->annotations.contains("prefetch_next")) {
    return map_children(stmt, context, [&](const Stmt& child, const Analyzer& inner) {
      return visit(child, inner, temporaries);
    });
  }
  for (const Buffer& buffer : input_buffers(stmt)) {
    if (!contains(temporaries, buffer)) stmt = prefetch_next_block(stmt, buffer, context);
  }
  return stmt;
}

}  // namespace

Stmt insert_prefetches(const Stmt& body) { return visit(body, {}, buffers_allocated(body)); }

}  // namespace tw
