// parallel, vectorize, unroll, bind, annotate and unannotate.

#include "ir/traverse.h"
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
    if (is_independent(buffer, site.loop(), site.context())) continue;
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

/// Nested loops with one tag are one index, so together they cannot drive a block.
void require_free_tag(const Site& site, const std::string& tag) {
  std::vector<For> nested = site.enclosing_loops();
  walk(site.loop().body, [&](const Stmt& stmt) {
    if (const For* loop = stmt.as<For>()) nested.push_back(*loop);
  });
  for (const For& other : nested) {
    if (other.thread != tag) continue;
    for (const Stmt& block : blocks_in(site.stmt())) {
      if (loops_feeding(block.as<Block>()->axes, {other, site.loop()}).size() < 2) continue;
      site.refuse(
          "loop '{}' of the same block is already bound to {}. Fuse the two, or choose "
          "another tag.",
          other.var->name, tag);
    }
    if (!site.context().prove_equal(other.range.extent, site.loop().range.extent)) {
      site.refuse("loop '{}' is bound to {} with another extent. Split this loop to match.",
                  other.var->name, tag);
    }
  }
}

Stmt with_kind(const Site& site, LoopKind kind, const std::string& thread = "") {
  For changed = site.loop();
  changed.kind = kind;
  changed.thread = thread;
  return make_stmt(std::move(changed));
}

Stmt with_annotations(const Site& site, const std::function<void(Annotations&)>& edit) {
  const auto edited = [&](auto form) {
    edit(form.annotations);
    return make_stmt(std::move(form));
  };
  return site.stmt().as<For>() != nullptr ? edited(site.loop()) : edited(site.block());
}

}  // namespace

void Schedule::parallel(const LoopRef& loop) {
  const Site site(func_, "parallel", loop);
  require_independent_iterations(site);
  commit(site.stmt(), with_kind(site, LoopKind::Parallel), {"parallel", {{loop}}});
}

void Schedule::vectorize(const LoopRef& loop) {
  const Site site(func_, "vectorize", loop);
  require_constant_extent(site);
  require_independent_iterations(site);
  commit(site.stmt(), with_kind(site, LoopKind::Vectorized), {"vectorize", {{loop}}});
}

void Schedule::unroll(const LoopRef& loop) {
  const Site site(func_, "unroll", loop);
  require_constant_extent(site);
  commit(site.stmt(), with_kind(site, LoopKind::Unrolled), {"unroll", {{loop}}});
}

void Schedule::bind(const LoopRef& loop, const std::string& thread_axis) {
  const Site site(func_, "bind", loop);
  std::vector<std::string> tags;
  for (const char* family : {"blockIdx", "threadIdx", "vthread"}) {
    for (const char letter : {'x', 'y', 'z'}) tags.push_back(fmt::format("{}.{}", family, letter));
  }
  if (!contains(tags, thread_axis)) site.refuse("'{}' is not one of {}.", thread_axis, join(tags));
  require_free_tag(site, thread_axis);
  // The threads of one group can combine the terms of a reduction.
  const Block* sole = block_of_nest(site.stmt());
  const std::optional<OwnNest> nest =
      sole != nullptr ? std::optional(Site(func_, "bind", BlockRef{sole->id}).own_nest())
                      : std::nullopt;
  const bool shares_sum = thread_axis.starts_with("threadIdx") && nest &&
                          only_reduce(nest->stmt(), {loop.var}, context_at(nest->path));
  // A parallel loop has been checked, or is a promise.
  if (!shares_sum && site.loop().kind != LoopKind::Parallel) require_independent_iterations(site);
  commit(site.stmt(), with_kind(site, LoopKind::ThreadBound, thread_axis),
         {"bind", {{loop}, literal(thread_axis)}});
}

void Schedule::annotate(const BlockOrLoop& target, const std::string& key,
                        const Annotations::mapped_type& value) {
  const Site site = site_of(func_, "annotate", target);
  const auto* text = std::get_if<std::string>(&value);
  commit(site.stmt(), with_annotations(site, [&](Annotations& notes) { notes[key] = value; }),
         {"annotate",
          {handle(target), literal(key),
           text != nullptr ? literal(*text) : number(std::get<int64_t>(value))}});
}

void Schedule::unannotate(const BlockOrLoop& target, const std::string& key) {
  const Site site = site_of(func_, "unannotate", target);
  const auto remove = [&](Annotations& notes) {
    if (notes.erase(key) != 0) return;
    site.refuse("there is no annotation '{}'. The keys are: [{}].", key,
                join(map(notes, [](const auto& entry) { return entry.first; })));
  };
  commit(site.stmt(), with_annotations(site, remove),
         {"unannotate", {handle(target), literal(key)}});
}

}  // namespace tw
