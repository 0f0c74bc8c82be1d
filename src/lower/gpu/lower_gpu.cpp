#include "lower/gpu/lower_gpu.h"

#include <set>

#include "arith/scope.h"
#include "ir/gpu_hints.h"
#include "ir/printer.h"
#include "ir/tables.h"
#include "ir/traverse.h"
#include "lower/gpu/loops.h"
#include "lower/gpu/passes.h"
#include "lower/passes.h"

namespace tw {
namespace {

constexpr std::string_view kAxes = "xyz";

void require_gpu_types(const Function& func, const Gpu& gpu) {
  const auto require = [&](DType type) {
    if (!type.is_standard() && type != kBFloat16)
      fail("target '{}' cannot compute with {}. Only a CPU can", gpu.name, type.name());
  };
  for (const Buffer& buffer : func.buffer_params()) require(buffer->type);
  walk_exprs(func.body, [&](const Expr& e) { require(e.type()); });
}

ThreadGroup measure_threads(const Stmt& nest, const Gpu& gpu) {
  ThreadGroup group;
  walk(nest, [&](const Stmt& stmt) {
    const For* loop = stmt.as<For>();
    if (loop == nullptr || loop->thread.empty() || loop->thread.starts_with("vthread")) return;
    if (!is_block_loop(*loop) && !is_thread_loop(*loop))
      fail("loop '{}' is bound to '{}', which a GPU does not have", loop->var->name, loop->thread);
    const bool is_block = is_block_loop(*loop);
    const size_t axis = (is_block ? block_axis(*loop) : thread_axis(*loop)).value();
    const int64_t most = (is_block ? gpu.max_grid : gpu.max_block).at(axis);
    const std::optional<int64_t> extent = loop->range.extent.as_int();
    if (extent > most || (!extent && !is_block)) {
      fail("loop '{}' has the extent {}, but {} on target '{}' needs {}at most {}. Split it first",
           loop->var->name, to_script(loop->range.extent), loop->thread, gpu.name,
           is_block ? "" : "a constant of ", most);
    }
    if (!is_block) group.size.at(axis) = std::max(group.size.at(axis), extent.value());
  });
  if (const int64_t count = group.size[0] * group.size[1] * group.size[2];
      count > gpu.max_threads) {
    fail("the loops bound to threadIdx make blocks of {} threads, but target '{}' allows {}", count,
         gpu.name, gpu.max_threads);
  }
  for (size_t axis = 0; axis < 3; ++axis)
    group.index[axis] = make_index_var(fmt::format("thread_{}", kAxes[axis]));
  return group;
}

/// Blocks are about to go, and with them the names of their axes. Each name is kept as a local that
/// nothing reads, so that later passes update its value. `marks` gets those locals.
Stmt mark_axes(const Stmt& nest, std::set<Var>& marks) {
  const auto mark = [&](const Var& named, const Expr& value, const Stmt& body) {
    return make_stmt(Let{*marks.insert(make_index_var(named->name)).first, value, body});
  };
  return rewrite(nest, [&](const Stmt& stmt) {
    // A loop will count from zero, and then it is no longer what its name says.
    if (const For* loop = stmt.as<For>();
        loop != nullptr && loop->thread.empty() && loop->range.min.as_int() != 0) {
      For steps = *loop;
      steps.var = fresh_copy(loop->var, "_step");
      steps.body = mark(loop->var, steps.var, substitute(loop->body, {{loop->var, steps.var}}));
      return make_stmt(std::move(steps));
    }
    Stmt result = stmt;
    for (const Axis& axis :
         stmt.as<Block>() != nullptr ? stmt.as<Block>()->axes : std::vector<Axis>()) {
      if (is_index(axis.binding)) result = mark(axis.var, axis.binding, result);
    }
    return result;
  });
}

Stmt take_marks(const Stmt& nest, const std::set<Var>& marks, std::vector<IndexName>& names) {
  return rewrite(nest, [&](const Stmt& stmt) {
    const Let* let = stmt.as<Let>();
    if (let == nullptr || !marks.contains(let->var)) return stmt;
    if (is_index(let->value)) names.push_back({let->var->name, let->value});
    return let->body;
  });
}

/// All loops along one axis of the threads get the same variable. Virtual threads and vectors
/// become loops of one thread, and the formulas of a table become statements.
Stmt settle_loops(const Stmt& nest, const ThreadGroup& group) {
  return rewrite(nest, [&](const Stmt& stmt) {
    if (stmt.as<For>() == nullptr || is_block_loop(*stmt.as<For>())) return stmt;
    For loop = *stmt.as<For>();
    if (const std::optional<size_t> axis = thread_axis(loop)) {
      loop.body = substitute(loop.body, {{loop.var, group.index.at(*axis)}});
      loop.var = group.index.at(*axis);
      return make_stmt(std::move(loop));
    }
    const bool is_tile = loop.kind == LoopKind::Unrolled || loop.kind == LoopKind::Vectorized ||
                         (!loop.thread.empty() && loop.range.extent.as_int());
    loop.kind = is_tile ? LoopKind::Unrolled : LoopKind::Serial;
    loop.thread.clear();
    bool is_table = false;
    walk(loop.body, [&](const Stmt& inner) {
      const Store* store = inner.as<Store>();
      is_table |=
          is_tile && store != nullptr && is_table_axis(store->value, loop.var, loop.range.extent);
    });
    if (!is_table) return make_stmt(std::move(loop));
    Seq cases;
    for (int64_t i = 0; i < loop.range.extent.as_int(); ++i)
      cases.stmts.push_back(substitute(loop.body, {{loop.var, i}}));
    return make_stmt(std::move(cases));
  });
}

/// WGSL has no hint to unroll, and some of its drivers cut a thread off after 65,535 loop steps. So
/// a long loop over a few stores takes four steps at a time.
Stmt shorten_loop(const Stmt& stmt) {
  constexpr int64_t kSteps = 4;
  constexpr int64_t kLong = 256;
  const For* loop = stmt.as<For>();
  const int64_t extent =
      loop != nullptr && loop->thread.empty() ? loop->range.extent.as_int().value_or(0) : 0;
  if (extent < kLong || extent % kSteps != 0 ||
      has_loop(loop->body, [](const For&) { return true; }))
    return stmt;
  For groups{.var = fresh_copy(loop->var), .range = {0, extent / kSteps}};
  Seq steps;
  for (int64_t i = 0; i < kSteps; ++i)
    steps.stmts.push_back(substitute(loop->body, {{loop->var, groups.var * kSteps + i}}));
  groups.body = make_stmt(std::move(steps));
  return make_stmt(std::move(groups));
}

/// One nest, whose grid loops come first, as a launch.
Stmt lower_launch(Stmt nest, const Gpu& gpu, const std::vector<For>& host_loops,
                  Workspace& workspace) {
  const std::vector<Stmt> blocks = blocks_in(nest);
  const std::string name = blocks.empty() ? "" : blocks.back().as<Block>()->name;
  const ThreadGroup group = measure_threads(nest, gpu);
  std::set<Var> marks;
  std::vector<IndexName> names;
  std::vector<Buffer> shared;

  nest = reduce_across_threads(nest, group, gpu);
  nest = compact_buffers(simplify(remove_blocks(mark_axes(nest, marks))));
  nest = settle_loops(share_fills(simplify(nest)), group);
  nest =
      place_temporaries(pack_operands(nest, group, gpu), group, gpu, host_loops, workspace, shared);
  nest = take_marks(simplify(nest), marks, names);
  nest = simplify(gpu.language == Language::Wgsl ? rewrite(nest, shorten_loop) : nest);

  std::vector<For> grid;
  for (const For* loop = nest.as<For>(); loop != nullptr && is_block_loop(*loop);
       loop = nest.as<For>()) {
    grid.push_back(bound_loop(loop->var, loop->range.extent, loop->thread));
    nest = Stmt(loop->body);
  }
  if (is_empty(nest)) return nest;
  for (size_t axis = 3; axis-- > 0;) {
    if (group.size[axis] > 1)
      grid.push_back(bound_loop(group.index[axis], group.size[axis],
                                fmt::format("threadIdx.{}", kAxes[axis])));
  }

  nest = distribute_threads(nest, group);
  if (has_loop(nest, [](const For& loop) {
        return loop.annotations.contains(kDoubleBuffer) || loop.annotations.contains(kTensorCores);
      })) {
    Analyzer known;
    for (const For& loop : grid) known.bind(loop.var, loop.range);
    nest = move_vectors(simplify(prefetch_tiles(nest, gpu, shared), known), gpu);
    nest = simplify(use_tensor_cores(nest, group, gpu), known);
  }
  nest = merge_guards(nest);
  nest = name_values(nest, names);
  return make_stmt(Block{.name = name, .body = nest_of(grid, make_stmt(Seq{shared, {nest}}))});
}

}  // namespace

LoweredKernel lower_for_gpu(const Function& func, const Gpu& gpu,
                            const std::vector<Buffer>& weights) {
  require_gpu_types(func, gpu);
  Function result{func.name, {}, func.body};
  std::map<Buffer, ParameterPart> parts;
  for (const Buffer& buffer : func.buffer_params()) {
    const Buffer flat(buffer->name, buffer->type, {buffer.size()});
    result.params.emplace_back(flat);
    if (contains(weights, buffer)) parts.merge(parts_to_bind(flat, gpu));
    result.body = redirect(result.body, buffer, flat,
                           [&](const Exprs& at) { return Exprs{buffer.offset(at)}; });
  }
  Workspace workspace;
  const LaunchMaker make = [&](const Stmt& nest, const std::vector<For>& host_loops) {
    return limit_bindings(read_parts(lower_launch(nest, gpu, host_loops, workspace), parts), gpu,
                          host_loops, workspace, make);
  };
  result.body = split_launches(sink_temporaries(result.body), gpu, workspace, make);
  for (const Buffer& buffer : workspace.buffers) result.params.emplace_back(buffer);
  for (const Var& var : symbols(func)) result.params.emplace_back(var);
  return {result, workspace.buffers, parts};
}

}  // namespace tw
