// parallel, vectorize, unroll and annotate.

#include "ir/usage.h"
#include "schedule/legality.h"
#include "schedule/site.h"

namespace tw {
namespace {

bool feeds_reduction(const Site& site) {
  return std::ranges::any_of(blocks_in(site.stmt()), [&](const Stmt& block) {
    return !loops_feeding(block.as<Block>()->axes_of(AxisKind::Reduce), {site.loop()}).empty();
  });
}

void require_independent_iterations(const Site& site) {
  const std::string& name = site.loop().var->name;
  for (const Buffer& buffer : buffers_written(site.loop().body)) {
    if (!loops_without_dependence(buffer, {site.loop()}, site.context()).empty()) continue;
    if (feeds_reduction(site)) {
      site.refuse(
          "every iteration of loop '{0}' accumulates into '{1}', so they would race. "
          "Choose a loop over the output, or call rfactor on '{0}' first.",
          name, buffer->name);
    }
    site.refuse(
        "iterations of loop '{}' may use the same elements of '{}', so they would race. "
        "Choose a loop whose iterations write separate elements.",
        name, buffer->name);
  }
}

void require_constant_extent(const Site& site) {
  if (!site.loop().range.extent.as_int()) {
    site.refuse("the extent of loop '{}' is not a constant. Split it by a constant first.",
                site.loop().var->name);
  }
}

}  // namespace

void Schedule::set_kind(const Stmt& loop, LoopKind kind) {
  For changed = *loop.as<For>();
  changed.kind = kind;
  changed.thread.clear();
  replace(loop, make_stmt(std::move(changed)));
}

void Schedule::parallel(const LoopRef& loop) {
  const Site site(func_, "parallel", loop);
  require_independent_iterations(site);
  set_kind(site.stmt(), LoopKind::Parallel);
}

void Schedule::vectorize(const LoopRef& loop) {
  const Site site(func_, "vectorize", loop);
  require_constant_extent(site);
  require_independent_iterations(site);
  set_kind(site.stmt(), LoopKind::Vectorized);
}

void Schedule::unroll(const LoopRef& loop) {
  const Site site(func_, "unroll", loop);
  require_constant_extent(site);
  set_kind(site.stmt(), LoopKind::Unrolled);
}

void Schedule::annotate(const LoopRef& loop, const std::string& key,
                        const Annotations::mapped_type& value) {
  const Site site(func_, "annotate", loop);
  For changed = site.loop();
  changed.annotations[key] = value;
  replace(site.stmt(), make_stmt(std::move(changed)));
}

}  // namespace tw
