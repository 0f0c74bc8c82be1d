#include "arith/region.h"
#include "arith/scope.h"
#include "ir/scopes.h"
#include "ir/traverse.h"
#include "lower/gpu/loops.h"
#include "lower/gpu/passes.h"

namespace tw {
namespace {

/// A larger array would spill from a thread's registers by far.
constexpr int64_t kMaxPrivateBytes = 1024;
constexpr int64_t kBanks = 32;

/// Whether the buffer decides a branch, a bound or a local around some thread loop.
bool is_read_by_all(const Buffer& buffer, const Stmt& scope) {
  const auto loads_it = [&](const Expr& e) { return !loads_of(e, buffer).empty(); };
  const auto is_header = [&](const Stmt& stmt) {
    return std::ranges::any_of(own_exprs(stmt), loads_it) && has_loop(stmt, is_thread_loop);
  };
  return !find_path(scope, is_header).empty();
}

/// Whether more than the one thread that enters `scope` uses the buffer.
bool is_exchanged(const Buffer& buffer, const Stmt& scope) {
  return is_read_by_all(buffer, scope) || has_loop(scope, [&](const For& loop) {
           return is_thread_loop(loop) && contains(buffers_used(loop.body), buffer);
         });
}

bool asks_to_share(const Buffer& buffer) {
  return buffer->scope == kCommonScope || is_shared(buffer);
}

/// Each primitive that copies a buffer adds to its name. Of a run of such endings, one is enough.
std::string plain_name(const Buffer& buffer, std::string_view scope) {
  std::string_view stem = buffer->name;
  size_t endings = 0;
  for (size_t before = 0; before != stem.size();) {
    before = stem.size();
    for (const std::string_view ending : {"_global", "_shared", "_local", "_pad"}) {
      if (!stem.ends_with(ending)) continue;
      stem.remove_suffix(ending.size());
      ++endings;
    }
  }
  return endings > 1 ? fmt::format("{}_{}", stem, scope) : buffer->name;
}

/// A dimension that deals its elements out to `count` threads, `run` at a time.
struct Deal {
  size_t dim = 0;
  int64_t run = 1;
  int64_t count = 1;
};

std::optional<Deal> find_deal(const std::vector<Access>& accesses, const Var& thread,
                              const Analyzer& outer) {
  Deal deal;
  for (const Access& access : accesses) {
    const auto loop = std::ranges::find(access.loops, thread, &For::var);
    if (loop == access.loops.end()) return std::nullopt;
    deal.count = std::max(deal.count, loop->range.extent.as_int().value());
  }
  const Exprs& first = accesses[0].indices;
  for (; deal.dim < first.size(); ++deal.dim) {
    const std::optional<Polynomial> stride = stride_along(Polynomial::of(first[deal.dim]), thread);
    if (!stride || !stride->is_constant() || stride->constant() <= 0) continue;
    deal.run = stride->constant();
    const auto is_own = [&](const Access& access) {
      Analyzer inner = outer;
      for (const For& loop : access.loops) inner.bind(loop.var, loop.range);
      const Expr& index = access.indices[deal.dim];
      return is_index(index) && inner.prove_equal(index / deal.run % deal.count, thread);
    };
    if (std::ranges::all_of(accesses, is_own)) return deal;
  }
  return std::nullopt;
}

class Placer {
 public:
  Placer(const ThreadGroup& group, const Gpu& gpu, const std::vector<For>& host_loops,
         Workspace& workspace, std::vector<Buffer>& shared)
      : group_(group), gpu_(gpu), host_loops_(host_loops), workspace_(workspace), shared_(shared) {}

  Stmt visit(Stmt stmt, const Analyzer& context, std::vector<For> loops) {
    for (const Buffer& buffer : as_seq(stmt).buffers) {
      if (asks_to_share(buffer) != takes_shared) continue;
      Seq rest = as_seq(stmt);
      std::erase(rest.buffers, buffer);
      stmt = make_stmt(std::move(rest));
      if (contains(buffers_used(stmt), buffer)) stmt = place(buffer, stmt, context, loops);
    }
    if (const For* loop = stmt.as<For>()) loops.push_back(*loop);
    if (stmt.as<Block>() != nullptr) std::erase_if(loops, is_thread_loop);
    return map_children(stmt, context, [&](const Stmt& child, const Analyzer& inner) {
      return visit(child, inner, loops);
    });
  }

  /// What asks for shared memory is placed first, in a visit of its own.
  bool takes_shared = true;

 private:
  Stmt place(const Buffer& buffer, const Stmt& scope, const Analyzer& context,
             const std::vector<For>& loops) {
    const bool is_common = buffer->scope == kCommonScope;
    const bool asks = asks_to_share(buffer);
    const bool is_exchange = is_exchanged(buffer, scope);
    if (const Stmt kept = asks ? Stmt() : in_registers(buffer, scope, is_exchange, context))
      return kept;
    const std::vector<For> threads = is_common ? std::vector<For>() : filter(loops, is_thread_loop);
    if ((asks || is_exchange) && buffer.size().as_int()) {
      const Buffer padded = buffer.reshaped(padded_shape(buffer, scope));
      const Buffer home(plain_name(buffer, "shared"), buffer->type,
                        {iterations_of(threads) * padded.size()},
                        is_packed(buffer) ? kPackedShared : "shared");
      // What did not ask takes half at most, so that several blocks fit on a multiprocessor.
      if (asks || used_ + bytes_on_chip(home) <=
                      std::min(asked_ + gpu_.shared_bytes / 2, gpu_.shared_bytes)) {
        take_shared(home);
        return redirect(scope, buffer, home, [&](const Exprs& at) {
          return Exprs{position_in(threads) * padded.size() + padded.offset(at)};
        });
      }
    }
    const std::optional<Interval> sizes = relax(buffer.size(), loops, {});
    const Expr slice = sizes ? maximum(sizes->max, 0) : buffer.size();
    const std::vector<For> owners = concat(filter(loops, is_block_loop), threads);
    const Buffer home =
        workspace_.add(buffer, iterations_of(owners) * slice, concat(host_loops_, loops));
    return redirect(scope, buffer, home, [&](const Exprs& at) {
      return Exprs{position_in(owners) * slice + buffer.offset(at)};
    });
  }

  /// Null unless each element has one thread to itself, and a thread has few elements.
  Stmt in_registers(const Buffer& buffer, const Stmt& scope, bool is_exchange,
                    const Analyzer& context) const {
    std::vector<Deal> deals;
    const std::vector<Access> accesses =
        is_exchange ? accesses_to(buffer, scope) : std::vector<Access>();
    for (const Var& thread : group_.index) {
      const auto is_divided = [&](const Access& access) {
        return std::ranges::count(access.loops, thread, &For::var) != 0;
      };
      if (std::ranges::none_of(accesses, is_divided)) continue;
      const std::optional<Deal> deal = find_deal(accesses, thread, context);
      if (!deal) return {};
      deals.push_back(*deal);
    }
    if (is_exchange && is_read_by_all(buffer, scope)) return {};
    // Taking out the widest digit first leaves the places of the others as they are.
    std::ranges::sort(deals, std::greater(), &Deal::run);
    Exprs shape = buffer->shape;
    for (const Deal& deal : deals)
      shape[deal.dim] = ceil_div(shape[deal.dim], deal.run * deal.count) * deal.run;
    const Buffer own(plain_name(buffer, "local"), buffer->type, {product(shape)}, "local");
    if (bytes_on_chip(own) > kMaxPrivateBytes) return {};
    const auto move = [&](Exprs at) {
      for (const Deal& deal : deals)
        at[deal.dim] = at[deal.dim] / (deal.run * deal.count) * deal.run + at[deal.dim] % deal.run;
      return Exprs{flatten_index(at, shape)};
    };
    return make_stmt(Seq{{own}, {redirect(scope, buffer, own, move)}});
  }

  /// Neighbouring threads that write down a column would hit the same banks. Four more elements in
  /// a row spread them, and keep rows aligned for wide loads.
  Exprs padded_shape(const Buffer& buffer, const Stmt& scope) const {
    Exprs shape = buffer->shape;
    const auto goes_down = [&](const Access& access) {
      return access.is_write && uses(slice(access.indices, 0, shape.size() - 1), group_.index[0]);
    };
    if (!is_packed(buffer) && shape.size() >= 2 &&
        shape.back().as_int().value_or(1) % (kBanks / 2) == 0 &&
        std::ranges::any_of(accesses_to(buffer, scope), goes_down) &&
        (used_ + bytes_on_chip(buffer)) * 4 <= gpu_.shared_bytes * 3) {
      shape.back() = shape.back() + 4;
    }
    return shape;
  }

  void take_shared(const Buffer& home) {
    used_ += round_up(bytes_on_chip(home), 16);
    if (used_ > gpu_.shared_bytes) {
      fail(
          "with '{}', a block needs {} bytes of shared memory, but target '{}' has {}. Use smaller "
          "tiles",
          home->name, used_, gpu_.name, gpu_.shared_bytes);
    }
    if (takes_shared) asked_ = used_;
    shared_.push_back(home);
  }

  const ThreadGroup& group_;
  const Gpu& gpu_;
  const std::vector<For>& host_loops_;
  Workspace& workspace_;
  std::vector<Buffer>& shared_;
  int64_t used_ = 0;
  int64_t asked_ = 0;
};

}  // namespace

Stmt place_temporaries(const Stmt& nest, const ThreadGroup& group, const Gpu& gpu,
                       const std::vector<For>& host_loops, Workspace& workspace,
                       std::vector<Buffer>& shared) {
  Placer placer(group, gpu, host_loops, workspace, shared);
  const Stmt rest = placer.visit(nest, {}, {});
  placer.takes_shared = false;
  return placer.visit(rest, {}, {});
}

}  // namespace tw
