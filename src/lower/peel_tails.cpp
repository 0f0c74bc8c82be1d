#include "arith/scope.h"
#include "ir/traverse.h"
#include "ir/usage.h"
#include "lower/passes.h"

namespace tw {
namespace {

/// Each peeling doubles the code, so one loop gets only this many.
constexpr int kMaxPeelings = 2;

/// A guard `position + offset >= 0`, where `position` is fixed within a tile.
struct Edge {
  Polynomial position;
  Bounds offset;
};

class EdgeFinder {
 public:
  /// The first edge whose position changes with `var`.
  static std::optional<Edge> find(const Stmt& body, const Var& var,
                                  const std::vector<Polynomial>& skipped) {
    EdgeFinder finder(var, skipped);
    finder.visit(body, {});
    return finder.edge_;
  }

 private:
  EdgeFinder(const Var& var, const std::vector<Polynomial>& skipped)
      : var_(var), skipped_(skipped) {}

  void visit(const Stmt& stmt, Analyzer tile) {
    if (const For* loop = stmt.as<For>()) {
      const bool is_tile = loop->kind == LoopKind::Unrolled || loop->kind == LoopKind::Vectorized;
      inner_.push_back(loop->var);
      if (is_tile) tile.bind(loop->var, loop->range);
    }
    if (const If* branch = stmt.as<If>()) {
      for (const Expr& test : conjuncts(branch->condition)) {
        if (const std::optional<Expr> slack = slack_of(test)) add(Polynomial::of(*slack), tile);
      }
    }
    for (const Stmt& child : children(stmt)) visit(child, tile);
  }

  void add(const Polynomial& slack, const Analyzer& tile) {
    const Polynomial position =
        slack.terms_where([&](const Term& term) { return !uses_any(product(term.atoms), inner_); });
    const Bounds offset = tile.bounds(slack - position);
    if (!offset.is_finite() || offset.low == offset.high) return;
    if (!uses(position.to_expr(), var_) || contains(skipped_, position)) return;
    if (!edge_) edge_ = {position, offset};
    if (edge_->position != position) return;
    edge_->offset = {std::min(edge_->offset.low, offset.low),
                     std::max(edge_->offset.high, offset.high)};
  }

  const Var& var_;
  const std::vector<Polynomial>& skipped_;
  std::vector<Var> inner_;
  std::optional<Edge> edge_;
};

/// If only one tile can be cut short, its guards become constants.
Stmt pin_position(const Stmt& body, const Polynomial& position, const Analyzer& context) {
  const Bounds range = context.bounds(position);
  if (range.low != range.high) return body;
  const auto pin = [&](const Expr& test) {
    const std::optional<Expr> slack = slack_of(test);
    if (!slack) return test;
    const Polynomial before = Polynomial::of(*slack);
    const Polynomial after = before - position + range.low;
    return after.terms().size() < before.terms().size() ? le(0, after.to_expr()) : test;
  };
  return rewrite(body, [&](const Stmt& stmt) {
    if (stmt.as<If>() == nullptr) return stmt;
    return map_own_exprs(
        stmt, [&](const Expr& condition) { return conjunction(map(conjuncts(condition), pin)); });
  });
}

Stmt visit(const Stmt& stmt, const Analyzer& context);

Stmt peel(const Stmt& body, const Var& var, const Analyzer& context, std::vector<Polynomial> done) {
  const std::optional<Edge> edge =
      done.size() < kMaxPeelings ? EdgeFinder::find(body, var, done) : std::nullopt;
  if (!edge) return visit(body, context);
  done.push_back(edge->position);
  const auto version = [&](const Analyzer& known) {
    return peel(simplify(pin_position(body, edge->position, known), known), var, known, done);
  };
  const auto branch = [&](int64_t offset, const Analyzer& known, const auto& otherwise) {
    const Expr test = known.simplify(le(0, (edge->position + offset).to_expr()));
    const Stmt taken = is_false(test) ? make_seq({}) : version(known.assuming(test));
    return make_stmt(If{test, taken, is_true(test) ? Stmt() : otherwise(known.assuming(~test))});
  };
  return branch(edge->offset.low, context, [&](const Analyzer& not_whole) {
    return branch(edge->offset.high, not_whole, version);
  });
}

Stmt visit(const Stmt& stmt, const Analyzer& context) {
  const For* loop = stmt.as<For>();
  const bool steps_over_tiles =
      loop != nullptr && (loop->kind == LoopKind::Serial || loop->kind == LoopKind::Parallel);
  return map_children(stmt, context, [&](const Stmt& child, const Analyzer& inner) {
    return steps_over_tiles ? peel(child, loop->var, inner, {}) : visit(child, inner);
  });
}

}  // namespace

Stmt peel_tails(const Stmt& body) { return visit(body, {}); }

}  // namespace tw
