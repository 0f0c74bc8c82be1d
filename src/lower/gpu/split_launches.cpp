#include "arith/dependence.h"
#include "arith/region.h"
#include "ir/scopes.h"
#include "ir/traverse.h"
#include "ir/usage.h"
#include "lower/gpu/loops.h"
#include "lower/gpu/passes.h"

namespace tw {
namespace {

/// The threads of a block that a parallel loop is spread over.
constexpr int64_t kSpreadThreads = 64;

bool wants_grid(const For& loop) { return is_block_loop(loop) || loop.kind == LoopKind::Parallel; }
bool is_concurrent(const For& loop) { return wants_grid(loop) || is_thread_loop(loop); }

/// A row of blocks that may be too long for the GPU becomes several rows.
Stmt fold_grid(const For& row, const Stmt& body, int64_t longest) {
  const int64_t width = (longest + 1) / 2;
  const For x = bound_loop(fresh_copy(row.var, "_x"), minimum(row.range.extent, width), row.thread);
  const For y =
      bound_loop(fresh_copy(row.var, "_y"), ceil_div(row.range.extent, width), "blockIdx.y");
  const Expr position = y.var * width + x.var;
  return nest_of({y, x}, make_stmt(If{lt(position, row.range.extent),
                                      substitute(body, {{row.var, row.range.min + position}})}));
}

/// Bound loops may run in any order, so those of the grid can go outside the others.
Stmt with_grid_first(const Stmt& nest, const Gpu& gpu) {
  std::vector<For> grid;
  std::vector<For> others;
  std::vector<Buffer> buffers;
  std::vector<Var> vars;
  Stmt body = nest;
  while (has_loop(body, is_block_loop)) {
    const Seq seq = as_seq(body);
    const For* loop = seq.stmts.size() == 1 ? seq.stmts[0].as<For>() : nullptr;
    const auto has_same_tag = [&](const For& other) { return other.thread == loop->thread; };
    if (loop == nullptr || loop->kind != LoopKind::ThreadBound ||
        (is_block_loop(*loop) && (std::ranges::any_of(grid, has_same_tag) ||
                                  uses_any(loop->range.min + loop->range.extent, vars)))) {
      fail(
          "the loops bound to blockIdx inside loop '{}' do not form one grid. Nest them directly "
          "in each other, with different tags and with bounds that do not depend on each other",
          vars.back()->name);
    }
    buffers = concat(buffers, seq.buffers);
    (is_block_loop(*loop) ? grid : others).push_back(*loop);
    vars.push_back(loop->var);
    body = loop->body;
  }
  body = nest_of(others, make_stmt(Seq{buffers, {body}}));
  if (grid.size() == 1 && block_axis(grid[0]) == 0 && gpu.max_grid[0] < INT32_MAX &&
      Analyzer().bounds(grid[0].range.extent).high > gpu.max_grid[0]) {
    return fold_grid(grid[0], body, gpu.max_grid[0]);
  }
  return nest_of(grid, body);
}

class Splitter {
 public:
  Splitter(const Gpu& gpu, Workspace& workspace, const LaunchMaker& make)
      : gpu_(gpu), workspace_(workspace), make_(make) {}

  Stmt visit(const Stmt& stmt) {
    if (is_empty(stmt)) return stmt;
    if (const Seq* seq = stmt.as<Seq>()) return sequence(*seq);
    if (!has_loop(stmt, wants_grid)) return make_(stmt, loops_);
    const For* loop = stmt.as<For>();
    const Block* block = stmt.as<Block>();
    const auto loads = [](const Expr& e) { return !loads_in(e).empty(); };
    if (std::ranges::any_of(own_exprs(stmt), loads) || (block != nullptr && block->init)) {
      if (!has_loop(stmt, is_block_loop)) return make_(stmt, loops_);
      fail(
          "a loop bound to blockIdx depends on values in an array, which the host does not see "
          "when it launches a kernel. Move the test or the bound inside that loop");
    }
    if (loop != nullptr) return repetition(*loop);
    if (block != nullptr)
      return visit(make_stmt(If{block->predicate, substitute(block->body, block->bindings())}));
    if (const Let* let = stmt.as<Let>())
      return visit(substitute(let->body, {{let->var, let->value}}));
    return map_children(stmt, [&](const Stmt& child) { return visit(child); });
  }

 private:
  Stmt repetition(const For& loop) {
    const Stmt whole = make_stmt(loop);
    if (loop.kind == LoopKind::ThreadBound) return make_(with_grid_first(whole, gpu_), loops_);
    if (loop.kind == LoopKind::Parallel && !has_loop(loop.body, is_block_loop))
      return make_(with_grid_first(spread_over_grid(loop), gpu_), loops_);
    For steps{.var = make_size_var(loop.var->name), .range = {0, loop.range.extent}};
    loops_.push_back(steps);
    steps.body = visit(substitute(loop.body, {{loop.var, loop.range.min + steps.var}}));
    loops_.pop_back();
    return make_stmt(std::move(steps));
  }

  Stmt sequence(const Seq& seq) {
    // Neighbours that each run on one thread make one launch.
    std::vector<Stmt> parts;
    for (const Stmt& stmt : seq.stmts) {
      if (!parts.empty() && !has_loop(parts.back(), is_concurrent) &&
          !has_loop(stmt, is_concurrent)) {
        parts.back() = make_seq({parts.back(), stmt});
      } else {
        parts.push_back(stmt);
      }
    }
    for (const Buffer& buffer : seq.buffers) give_home(buffer, parts);
    return make_seq(map(parts, [&](const Stmt& part) {
      return has_loop(part, wants_grid) ? visit(part) : make_(part, loops_);
    }));
  }

  void give_home(const Buffer& buffer, std::vector<Stmt>& parts) {
    const auto touches = [&](const Stmt& part) { return contains(buffers_used(part), buffer); };
    const auto first = std::ranges::find_if(parts, touches);
    if (first == parts.end()) return;
    if (std::ranges::count_if(parts, touches) == 1 && !has_loop(*first, wants_grid)) {
      *first = make_stmt(Seq{{buffer}, {*first}});
      return;
    }
    const Buffer home = workspace_.add(buffer, buffer.size(), loops_);
    for (Stmt& part : parts) {
      if (is_local(buffer) || is_shared(buffer)) require_separate_blocks(buffer, part);
      part =
          redirect(part, buffer, home, [&](const Exprs& at) { return Exprs{buffer.offset(at)}; });
    }
  }

  /// Its author may have meant each block of threads to have a copy.
  static void require_separate_blocks(const Buffer& buffer, const Stmt& part) {
    walk(part, [&](const Stmt& stmt) {
      const For* loop = stmt.as<For>();
      if (loop == nullptr || !is_block_loop(*loop) || !contains(buffers_written(stmt), buffer) ||
          is_private_to_iterations(buffer, *loop, {}))
        return;
      fail(
          "the {} temporary '{}' outlives a launch, and the blocks of loop '{}' may write the same "
          "elements of it. Allocate it inside that loop",
          buffer->scope, buffer->name, loop->var->name);
    });
  }

  const Gpu& gpu_;
  Workspace& workspace_;
  const LaunchMaker& make_;
  std::vector<For> loops_;
};

}  // namespace

Buffer Workspace::add(const Buffer& buffer, const Expr& size, const std::vector<For>& loops) {
  const std::optional<Interval> sizes = relax(size, loops, {});
  if (!sizes)
    fail("the size of the temporary '{}' has no bound that the arguments give", buffer->name);
  return buffers.emplace_back(buffer->name, buffer->type,
                              Exprs{Analyzer().simplify(maximum(sizes->max, 0))});
}

Stmt spread_over_grid(const For& loop) {
  const Range& range = loop.range;
  const int64_t threads = has_loop(loop.body, is_thread_loop) ? 1 : kSpreadThreads;
  const For blocks =
      bound_loop(fresh_copy(loop.var, "_0"), ceil_div(range.extent, threads), "blockIdx.x");
  if (threads == 1)
    return nest_of({blocks}, substitute(loop.body, {{loop.var, range.min + blocks.var}}));
  const For lanes = bound_loop(fresh_copy(loop.var, "_1"), threads, "threadIdx.x");
  const Expr position = blocks.var * threads + lanes.var;
  return nest_of({blocks, lanes},
                 make_stmt(If{lt(position, range.extent),
                              substitute(loop.body, {{loop.var, range.min + position}})}));
}

Stmt split_launches(const Stmt& body, const Gpu& gpu, Workspace& workspace,
                    const LaunchMaker& make) {
  return Splitter(gpu, workspace, make).visit(body);
}

}  // namespace tw
