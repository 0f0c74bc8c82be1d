#include "arith/region.h"
#include "ir/traverse.h"
#include "ir/usage.h"
#include "lower/passes.h"
#include "support/error.h"

namespace tw {
namespace {

constexpr int64_t kMaxStackBytes = 16 << 10;
/// Workers' slices start this far apart at least, so that no two share a pair of cache lines.
constexpr int64_t kSliceAlignment = 128;

Expr shifted(const Expr& index, const Expr& offset) {
  if (index.op() == Op::Ramp)
    return make_ramp(offset + index.arg(0), index.arg(1), index.type().lanes);
  if (index.op() == Op::Broadcast) return broadcast(offset + index.arg(0), index.type().lanes);
  return broadcast(offset, index.type().lanes) + index;
}

class Hoister {
 public:
  Stmt visit(Stmt stmt, std::vector<For> loops) {
    for (const Buffer& buffer : as_seq(stmt).buffers) {
      const std::optional<int64_t> size = buffer.size().as_int();
      if (!size || *size > kMaxStackBytes / buffer->type.bytes()) stmt = hoist(stmt, buffer, loops);
    }
    if (const For* loop = stmt.as<For>()) loops.push_back(*loop);
    return map_children(stmt, [&](const Stmt& child) { return visit(child, loops); });
  }

  const std::vector<Buffer>& temporaries() const { return temporaries_; }

 private:
  Stmt hoist(const Stmt& scope, const Buffer& buffer, const std::vector<For>& loops) {
    Expr size = buffer.size();
    if (size->has_data ||
        std::ranges::any_of(loops, [&](const For& loop) { return uses(size, loop.var); })) {
      const std::optional<Interval> sizes = relax(size, loops, {});
      if (!sizes)
        fail("the size of the temporary '{}' has no bound that the arguments give", buffer->name);
      size = sizes->max;
    }
    size = Analyzer().simplify(maximum(size, 0));
    const bool per_worker =
        std::ranges::any_of(loops, [](const For& loop) { return loop.kind == LoopKind::Parallel; });
    const int64_t unit = kSliceAlignment / buffer->type.bytes();
    const Expr slice = ceil_div(size, unit) * unit;
    // The versions of a peeled loop each allocate the same buffer, and can share it.
    auto [entry, is_new] = hoisted_.try_emplace(
        {buffer, size}, buffer.reshaped({per_worker ? slice * worker_count() : size}));
    if (is_new) temporaries_.push_back(entry->second);
    Seq rest = as_seq(scope);
    std::erase(rest.buffers, buffer);
    return redirect(make_stmt(std::move(rest)), buffer, entry->second, [&](const Exprs& indices) {
      return Exprs{per_worker ? shifted(indices[0], slice * worker_index()) : indices[0]};
    });
  }

  std::map<std::pair<Buffer, Expr>, Buffer> hoisted_;
  std::vector<Buffer> temporaries_;
};

}  // namespace

LoweredKernel hoist_temporaries(const Function& func) {
  Hoister hoister;
  LoweredKernel kernel{func.with_body(hoister.visit(func.body, {})), hoister.temporaries()};
  const auto first_scalar = kernel.func.params.begin() + std::ssize(func.buffer_params());
  kernel.func.params.insert(first_scalar, kernel.temporaries.begin(), kernel.temporaries.end());
  return kernel;
}

}  // namespace tw
