#include "schedule/site.h"

#include <ranges>

#include "arith/region.h"
#include "ir/traverse.h"
#include "ir/usage.h"

namespace tw {
namespace {

void require_axes_only(const Site& site) {
  const Block& block = site.block();
  Exprs used = free_vars(make_seq(children(site.stmt())));
  for (const Axis& axis : block.axes) used.push_back(axis.domain.min + axis.domain.extent);
  for (const Var& loop : site.own_nest().vars()) {
    if (uses(used, loop)) {
      site.refuse("block '{}' uses the loop variable '{}' directly. Bind it to an axis first.",
                  block.name, loop->name);
    }
  }
}

}  // namespace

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
        loop.var ? loop.var->name : "");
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
  require_axes_only(*this);
  return *std::move(stage);
}

std::vector<For> Site::enclosing_loops() const {
  std::vector<For> loops;
  for (const Stmt& outer : slice(path_, 0, path_.size() - 1)) {
    if (outer.as<Block>() != nullptr) loops.clear();
    if (const For* each = outer.as<For>()) loops.push_back(*each);
  }
  return loops;
}

Exprs Site::outputs() const {
  require_axes_only(*this);
  const Block& own = block();
  const std::vector<Var> reducing = axis_vars(own.axes_of(AxisKind::Reduce));
  const Stmt start = own.init ? own.init : own.body;
  if ((!own.init && !reducing.empty()) || overlap(buffers_read(start), buffers_written(stmt()))) {
    refuse(
        "block '{}' updates what an earlier step left. Only a block that overwrites its output, "
        "or a reduction that still has its init, can be used here.",
        own.name);
  }
  const auto is_certain = [](const Access& a) { return a.loops.empty() && is_true(a.guard); };
  return map(buffers_written(stmt()), [&](const Buffer& buffer) {
    const std::vector<Access> all = accesses_to(buffer, make_seq(children(stmt())));
    const Exprs& indices = all[0].indices;
    const auto is_alike = [&](const Access& access) { return access.indices == indices; };
    if (!std::ranges::all_of(all, is_alike) || !std::ranges::all_of(indices, is_index) ||
        uses_any(buffer[indices], reducing) ||
        std::ranges::none_of(accesses_to(buffer, start), is_certain)) {
      refuse("block '{}' must always store one element of '{}', chosen by its spatial axes alone.",
             own.name, buffer->name);
    }
    return buffer[indices];
  });
}

std::vector<Buffer> Site::reads() const {
  return block().init ? input_buffers(stmt()) : buffers_read(stmt());
}

Buffer Site::read_buffer(size_t index) const {
  const std::vector<Buffer> read = reads();
  if (index >= read.size()) {
    refuse("block '{}' reads {} buffers, so there is none at index {}.", block().name, read.size(),
           index);
  }
  return read[index];
}

Buffer Site::written_buffer(size_t index) const {
  const std::vector<Buffer> written = buffers_written(stmt());
  if (index >= written.size()) {
    refuse("block '{}' writes {} buffers, so there is none at index {}.", block().name,
           written.size(), index);
  }
  return written[index];
}

void Site::require_in_scope(const Exprs& exprs, const std::vector<Var>& extra) const {
  for (const Expr& e : exprs) {
    for (const Var& var : e ? vars_in(e) : Exprs()) {
      if (contains(extra, var) || contains(loop_vars(enclosing_loops()), var)) continue;
      if (!contains(symbols(func_), var)) refuse("'{}' is not defined at this point.", var->name);
    }
  }
}

ScheduleError Site::error(const std::string& reason) const {
  const Stmt marked = path_.empty() ? Stmt() : stmt();
  return {fmt::format("{}: {}", primitive_, reason), func_, marked};
}

Site site_of(const Function& func, const std::string& primitive, const BlockOrLoop& target) {
  return std::visit([&](const auto& handle) { return Site(func, primitive, handle); }, target);
}

bool overlap(const std::vector<Buffer>& a, const std::vector<Buffer>& b) {
  return std::ranges::find_first_of(a, b) != a.end();
}

Stmt without(const Stmt& root, const Stmt& part) { return replace(root, part, make_seq({})); }

size_t position_of(const std::vector<Stmt>& stmts, const Stmt& part) {
  const auto holds = [&](const Stmt& stmt) {
    return !find_path(stmt, [&](const Stmt& node) { return node == part; }).empty();
  };
  return static_cast<size_t>(std::ranges::find_if(stmts, holds) - stmts.begin());
}

Expr in_range(const Expr& index, const Range& range) {
  return le(range.min, index) & lt(index, range.min + range.extent);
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
