#include "arith/dependence.h"
#include "arith/solve.h"
#include "ir/traverse.h"
#include "ir/usage.h"
#include "schedule/footprint.h"
#include "schedule/infer/passes.h"

namespace tw {
namespace {

/// Statements that may each get their own copy of the loop around them. One may be a sequence.
using Pieces = Seq;

/// The size of the buffer if every open size is large. It tells n * n from n.
double size_at_scale(const Buffer& buffer) {
  constexpr int64_t kLargeSize = 1 << 15;
  double size = 1;
  for (const Expr& extent : buffer->shape) {
    const Expr fixed = rewrite(extent, [](const Expr& e) {
      return e.op() == Op::Var ? make_const(e.type(), kLargeSize) : e;
    });
    size *= static_cast<double>(fixed.as_int().value_or(kLargeSize));
  }
  return size;
}

/// Whether the loop's first user of the buffer writes all that the iteration reads of it.
bool starts_anew(const Buffer& buffer, const std::vector<Stmt>& pieces, const Analyzer& known) {
  const auto first = std::ranges::find_if(
      pieces, [&](const Stmt& piece) { return contains(buffers_used(piece), buffer); });
  if (first == pieces.end() || contains(buffers_read(*first), buffer)) return false;
  const Access write = writes_to(buffer, *first).at(0);
  const std::vector<Var> counters = loop_vars(write.loops);
  if (determined_by(write.indices, counters, inside_loops(known, write.loops)) != counters)
    return false;
  const std::vector<Axis> dims = dims_of(buffer);
  const Expr written = touched_by(write, dims, known);
  return written &&
         std::ranges::all_of(accesses_to(buffer, make_seq(pieces)), [&](const Access& access) {
           return access.is_write || covers(written, dims, access, known);
         });
}

/// Whether a rule for whole nests can take the piece, as it can element-wise work or a reduction.
bool is_regular(const Stmt& piece, const Surroundings& around) {
  const PerfectNest nest = perfect_nest(piece, around);
  if (has_loops(nest.body)) return false;
  return nest.loops.empty() ||
         std::ranges::all_of(
             buffers_written(piece),
             [&](const Buffer& buffer) {
               return loops_without_dependence(buffer, nest.loops, around.known).size() ==
                      nest.loops.size();
             }) ||
         as_reductions(nest, around);
}

/// Which neighbours among the pieces of a loop's body stay in one loop.
class Grouping {
 public:
  explicit Grouping(const std::vector<Stmt>& pieces)
      : pieces_(pieces), used_(map(pieces, buffers_used)), joins_next_(pieces.size(), false) {}

  std::vector<size_t> users_of(const Buffer& buffer) const {
    std::vector<size_t> users;
    for (size_t at = 0; at < used_.size(); ++at) {
      if (contains(used_[at], buffer)) users.push_back(at);
    }
    return users;
  }

  void join(const std::vector<size_t>& members) {
    for (size_t at = members.empty() ? 0 : members[0]; !members.empty() && at < members.back();
         ++at)
      joins_next_[at] = true;
  }

  bool is_joined(size_t at) const { return joins_next_[at] || (at > 0 && joins_next_[at - 1]); }

  std::vector<Stmt> groups() const {
    std::vector<Stmt> found;
    for (size_t first = 0, at = 0; at < pieces_.size(); ++at) {
      if (joins_next_[at]) continue;
      found.push_back(make_seq(slice(pieces_, first, at + 1)));
      first = at + 1;
    }
    return found;
  }

 private:
  std::vector<Stmt> pieces_;
  std::vector<std::vector<Buffer>> used_;
  std::vector<bool> joins_next_;
};

class LoopDistributor {
 public:
  explicit LoopDistributor(const std::vector<Buffer>& arrays) {
    for (const Buffer& array : arrays) room_ = std::max(room_, 4 * size_at_scale(array));
  }

  /// `own` are the temporaries from further out that nothing but the statement uses.
  Pieces pieces_of(const Stmt& stmt, const Surroundings& around, std::vector<Buffer> own) const {
    if (const For* loop = stmt.as<For>()) return split_loop(*loop, around, own);
    if (!has_loops(stmt)) return {{}, split_updates(stmt, around)};
    if (stmt.as<Seq>() == nullptr) {
      return {{}, {map_children(stmt, [&](const Stmt& arm) {
                return make_stmt(pieces_of(arm, around, {}));
              })}};
    }
    const Seq seq = as_seq(stmt);
    Pieces result{seq.buffers, {}};
    own = concat(own, seq.buffers);
    for (size_t at = 0, end = 0; at < seq.stmts.size(); at = end) {
      while (end < seq.stmts.size() && !has_loops(seq.stmts[end])) ++end;
      const bool is_straight = end > at;
      if (!is_straight) ++end;
      const std::vector<Buffer> shared =
          buffers_used(make_seq(concat(slice(seq.stmts, 0, at), slice(seq.stmts, end))));
      const auto is_private = [&](const Buffer& buffer) { return !contains(shared, buffer); };
      Seq part{{}, slice(seq.stmts, at, end)};
      for (const Buffer& buffer : is_straight ? buffers_used(make_stmt(part)) : part.buffers) {
        if (is_private(buffer) && std::erase(result.buffers, buffer) != 0)
          part.buffers.push_back(buffer);
      }
      const Pieces inner = pieces_of(make_stmt(part), around, filter(own, is_private));
      result = {concat(result.buffers, inner.buffers), concat(result.stmts, inner.stmts)};
    }
    return result;
  }

 private:
  Pieces split_loop(const For& loop, const Surroundings& around,
                    const std::vector<Buffer>& own) const {
    const Surroundings inner = around.inside(loop);
    const auto whole = [&](const Stmt& body) { return Pieces{{}, {wrap_in_loops({loop}, body)}}; };
    if (const If* exit = exit_test(loop))
      return whole(
          make_stmt(If{exit->condition, make_stmt(pieces_of(exit->then_case, inner, {}))}));
    Pieces body = pieces_of(loop.body, inner, own);
    for (const Buffer& buffer : own) {
      if (is_private_to_iterations(buffer, loop, around.known) ||
          !starts_anew(buffer, body.stmts, inner.known))
        continue;
      const Buffer copy = body.buffers.emplace_back(buffer.reshaped(buffer->shape));
      for (Stmt& piece : body.stmts) piece = redirect(piece, buffer, copy);
    }
    if (loop.range.min->has_data || !around.limit_of(loop.range.extent))
      return whole(make_stmt(body));

    Pieces result{{}, group_pieces(loop, body, around).groups()};
    const Grouping groups(result.stmts);
    const size_t sinks = buffers_written(make_stmt(body)).size();
    for (const Buffer& buffer : body.buffers) {
      const std::vector<size_t> users = groups.users_of(buffer);
      if (users.size() == 1)
        result.stmts[users[0]] = make_stmt(Seq{{buffer}, {result.stmts[users[0]]}});
      if (users.size() <= 1) continue;
      const Buffer expanded = expand(buffer, loop, result.stmts);
      // What has a single end is computed strip by strip, and never stored whole.
      if (uses(buffer->shape, loop.var) ||
          (size_at_scale(expanded) > room_ && users.size() > 2 && sinks > 1))
        return whole(make_stmt(body));
      result.buffers.push_back(expanded);
    }
    for (Stmt& group : result.stmts) group = fresh_copy(wrap_in_loops({loop}, group));
    return result;
  }

  static Buffer expand(const Buffer& buffer, const For& loop, std::vector<Stmt>& groups) {
    const bool is_cell = buffer.rank() == 1 && buffer->shape[0].as_int() == 1;
    Buffer expanded(buffer->name, buffer->type,
                    concat({loop.range.extent}, is_cell ? Exprs() : buffer->shape));
    for (Stmt& group : groups) {
      group = redirect(group, buffer, expanded, [&](const Exprs& indices) {
        return concat({loop.var}, is_cell ? Exprs() : indices);
      });
    }
    return expanded;
  }

  static Grouping group_pieces(const For& loop, const Pieces& body, const Surroundings& around) {
    Grouping grouping(body.stmts);
    const Stmt all = make_stmt(body);
    For rebuilt = loop;
    rebuilt.body = all;
    for (const Buffer& buffer : buffers_written(all)) {
      if (!is_independent(buffer, rebuilt, around.known)) grouping.join(grouping.users_of(buffer));
    }
    // Locals stay in registers if parting their users would give no rule a nest to take.
    const Surroundings inner = around.inside(loop);
    std::vector<bool> is_stuck;
    for (size_t at = 0; at < body.stmts.size(); ++at)
      is_stuck.push_back(grouping.is_joined(at) || !is_regular(body.stmts[at], inner));
    const auto gains_alone = [&](size_t at) {
      const PerfectNest nest = perfect_nest(body.stmts[at], inner);
      return !is_stuck[at] && nest.loops.size() > 1 && as_reductions(nest, inner);
    };
    for (size_t round = 0; round < body.buffers.size(); ++round) {
      for (const Buffer& buffer : body.buffers) {
        const std::vector<size_t> users = grouping.users_of(buffer);
        if (std::ranges::none_of(users, [&](size_t at) { return is_stuck[at]; }) ||
            std::ranges::any_of(users, gains_alone))
          continue;
        grouping.join(users);
        for (const size_t at : users) is_stuck[at] = true;
      }
    }
    return grouping;
  }

  /// The most elements that a local may grow to if it has to be stored whole.
  double room_ = 1 << 22;
};

}  // namespace

Stmt distribute_loops(const Stmt& stmt, const Surroundings& around,
                      const std::vector<Buffer>& own) {
  return make_stmt(LoopDistributor(around.arrays).pieces_of(stmt, around, own));
}

}  // namespace tw
