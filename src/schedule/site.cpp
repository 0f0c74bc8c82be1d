#include "schedule/site.h"

#include <ranges>

#include "ir/printer.h"
#include "ir/usage.h"

namespace tw {

const Stmt& OwnNest::holder() const {
  const bool in_seq = path.size() > 1 && path[path.size() - 2].as<Seq>() != nullptr;
  return in_seq ? path[path.size() - 2] : stmt();
}

std::vector<Var> OwnNest::vars() const { return loop_vars(loops); }

Site::Site(const Function& func, std::string primitive, const LoopRef& loop)
    : func_(func),
      primitive_(std::move(primitive)),
      path_(find_path(func.body, [&](const Stmt& stmt) {
        return stmt.as<For>() != nullptr && stmt.as<For>()->var == loop.var;
      })) {
  if (path_.empty()) {
    refuse(
        "loop '{}' no longer exists. Use the loops that the primitive which replaced it returned.",
        loop.var->name);
  }
}

Site::Site(const Function& func, std::string primitive, const BlockRef& block)
    : func_(func),
      primitive_(std::move(primitive)),
      path_(find_path(func.body, [&](const Stmt& stmt) {
        return stmt.as<Block>() != nullptr && stmt.as<Block>()->id == block.id;
      })) {
  if (path_.empty()) refuse("the block no longer exists. It may have been inlined.");
}

OwnNest Site::own_nest() const {
  OwnNest nest{path_, {}};
  while (nest.path.size() > 1) {
    const For* parent = nest.path[nest.path.size() - 2].as<For>();
    if (parent == nullptr) break;
    nest.loops.insert(nest.loops.begin(), *parent);
    nest.path.pop_back();
  }
  return nest;
}

Stage Site::stage() const {
  std::optional<Stage> stage = match_stage(block());
  if (!stage) {
    refuse("block '{}' must be one store, or a sum, product, minimum or maximum with an init.",
           block().name);
  }
  const std::vector<Var> loops = own_nest().vars();
  const Expr init = stage->reduction ? stage->reduction->init : 0;
  for (const Expr& e :
       concat(concat(stage->indices, {stage->value, init}), axis_extents(block().axes))) {
    if (uses_any(e, loops)) {
      refuse("block '{}' uses a loop variable directly. Bind it to an axis first.", block().name);
    }
  }
  return *std::move(stage);
}

Buffer Site::written_buffer(size_t index) const {
  const std::vector<Buffer> written = buffers_written(stmt());
  if (index >= written.size()) {
    refuse("block '{}' writes {} buffers, so there is none at index {}.", block().name,
           written.size(), index);
  }
  return written[index];
}

ScheduleError Site::error(const std::string& reason) const {
  const Stmt marked = path_.empty() ? Stmt() : stmt();
  return ScheduleError{fmt::format("{}: {}\n\n{}", primitive_, reason, to_script(func_, marked))};
}

Stmt wrap_in_loops(const std::vector<For>& loops, Stmt body) {
  for (For loop : std::views::reverse(loops)) {
    loop.body = std::move(body);
    body = make_stmt(std::move(loop));
  }
  return body;
}

std::vector<Var> loop_vars(const std::vector<For>& loops) {
  return map(loops, [](const For& loop) { return loop.var; });
}

Analyzer inside_loops(Analyzer context, const std::vector<For>& loops) {
  for (const For& loop : loops) context.bind(loop.var, loop.range);
  return context;
}

}  // namespace tw
