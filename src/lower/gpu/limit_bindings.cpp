#include "arith/estimate.h"
#include "ir/traverse.h"
#include "ir/usage.h"
#include "lower/gpu/passes.h"

namespace tw {

Stmt limit_bindings(const Stmt& launch, const Gpu& gpu, const std::vector<For>& host_loops,
                    Workspace& workspace, const LaunchMaker& make) {
  const size_t count = buffers_used(launch).size();
  if (count <= gpu.max_buffers) return launch;
  std::vector<Buffer> inputs = input_buffers(launch);
  std::ranges::sort(
      inputs, {}, [](const Buffer& buffer) { return std::pair(estimate(buffer.size()), buffer); });

  // The smallest inputs that have a type in common.
  std::vector<Buffer> chosen;
  for (const Buffer& input : inputs) {
    const auto is_alike = [&](const Buffer& other) { return other->type == input->type; };
    if (chosen.size() < 2) chosen = slice(filter(inputs, is_alike), 0, count - gpu.max_buffers + 1);
  }
  if (chosen.size() < 2) {
    fail("a launch needs {} arrays that cannot be gathered, but target '{}' can bind {}", count,
         gpu.name, gpu.max_buffers);
  }

  Expr total = 0;
  for (const Buffer& input : chosen) total = total + input.size();
  const Buffer gathered = workspace.add({"gathered", chosen[0]->type, {}}, total, host_loops);
  Seq copies;
  Stmt reader = launch;
  Expr offset = 0;
  for (const Buffer& input : chosen) {
    const Var i = make_index_var("i");
    const Stmt copy = make_stmt(
        Block{.name = "gather", .body = make_stmt(Store{gathered, {offset + i}, input[{i}]})});
    copies.stmts.push_back(
        make(spread_over_grid({.var = i, .range = {0, input.size()}, .body = copy}), host_loops));
    reader =
        redirect(reader, input, gathered, [&](const Exprs& at) { return Exprs{offset + at[0]}; });
    offset = offset + input.size();
  }
  copies.stmts.push_back(limit_bindings(reader, gpu, host_loops, workspace, make));
  return make_stmt(std::move(copies));
}

}  // namespace tw
