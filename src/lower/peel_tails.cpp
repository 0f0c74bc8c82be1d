#include "arith/borders.h"
#include "arith/scope.h"
#include "ir/traverse.h"
#include "ir/usage.h"
#include "lower/code_size.h"
#include "lower/passes.h"
#include "target/target.h"

namespace tw {
namespace {

/// A test `position + offset >= 0`, where `position` is fixed within a tile.
struct Edge {
  Polynomial position;
  Bounds offset;
  /// Whether it guards statements. Otherwise it only chooses between values.
  bool is_guard = false;

  Expr holds_at(int64_t element) const { return le(0, (position + element).to_expr()); }
  Expr holds_throughout() const { return holds_at(offset.low); }

  bool meets(const Edge& other) const {
    const Bounds shared = offset.intersect(other.offset);
    return position == other.position && shared.low <= shared.high;
  }
};

bool gathers_along(const Expr& e, const Var& lane) {
  return std::ranges::any_of(loads_in(e), [&](const Expr& load) {
    const std::optional<Polynomial> stride = stride_along(Polynomial::of(load.arg(0)), lane);
    return stride && (!stride->is_constant() || stride->constant() > kMaxShuffledStride);
  });
}

/// Whether the loop steps over the columns of a square. See lower/squares.h.
bool makes_a_square(const For& loop) {
  const For* lanes = loop.body.as<For>();
  if (lanes == nullptr || lanes->kind != LoopKind::Vectorized) return false;
  return std::ranges::any_of(loads_in(lanes->body), [&](const Expr& load) {
    return gathers_along(load, lanes->var) &&
           stride_along(Polynomial::of(load.arg(0)), loop.var) == 1;
  });
}

/// Among so few squares, one that is gathered lane by lane takes much of the time.
constexpr int64_t kFewSquares = 16;

class EdgeFinder {
 public:
  /// The first edge whose position changes with `var`. Those of guards come before those of
  /// choices, but are widened by the choices that they meet.
  static std::optional<Edge> find(const Stmt& body, const Var& var,
                                  const std::vector<Edge>& skipped) {
    std::optional<Edge> edge;
    for (const bool in_choices : {false, true}) {
      EdgeFinder finder(var, skipped, in_choices);
      finder.edge_ = edge;
      finder.visit(body, {}, {});
      edge = finder.edge_;
    }
    return edge;
  }

 private:
  EdgeFinder(const Var& var, const std::vector<Edge>& skipped, bool in_choices)
      : var_(var), skipped_(skipped), in_choices_(in_choices) {}

  void visit(const Stmt& stmt, Analyzer tile, Var lane) {
    if (const For* loop = stmt.as<For>()) {
      inner_.push_back(loop->var);
      if (loop->kind == LoopKind::Vectorized) lane = loop->var;
      if (loop->kind == LoopKind::Vectorized || loop->kind == LoopKind::Unrolled)
        tile.bind(loop->var, loop->range);
    }
    if (const If* branch = stmt.as<If>(); branch != nullptr && !in_choices_)
      add(branch->condition, tile, false);
    for (const Expr& value : in_choices_&& lane ? own_exprs(stmt) : Exprs())
      walk(value, [&](const Expr& e) { add_choice(e, tile, lane); });
    for (const Stmt& child : children(stmt)) visit(child, tile, lane);
  }

  /// A choice that is the same in all lanes costs little, but one that differs computes both arms,
  /// and any keeps the gathers in its arms from being loaded as a square.
  void add_choice(const Expr& e, const Analyzer& tile, const Var& lane) {
    if (e.op() == Op::Select) {
      const bool hides_gathers = gathers_along(e, lane);
      for (const Expr& test : conjuncts(e.arg(0))) {
        if (hides_gathers || uses(test, lane)) add(test, tile, hides_gathers);
      }
    } else if (e.op() == Op::Fma && e.arg(0).op() == Op::Select && e.arg(1).op() == Op::Select) {
      // A product that may be skipped would pay for its test in every row of the tile.
      add(e.arg(0).arg(0), tile, true);
    } else if (e.op() == Op::Load) {
      walk(e.arg(0), [&](const Expr& index) {
        if (const std::optional<BorderedIndex> border = border_of(index, lane))
          add(border->is_inside, tile, false);
      });
    }
  }

  void add(const Expr& condition, const Analyzer& tile, bool even_if_uniform) {
    for (const Expr& test : conjuncts(condition)) {
      if (const std::optional<Expr> slack = slack_of(test))
        add(Polynomial::of(*slack), tile, even_if_uniform);
    }
  }

  void add(const Polynomial& slack, const Analyzer& tile, bool even_if_uniform) {
    const Polynomial position =
        slack.terms_where([&](const Term& term) { return !uses_any(product(term.atoms), inner_); });
    const Edge edge{position, tile.bounds(slack - position), !in_choices_};
    if (!edge.offset.is_finite() || (edge.offset.low == edge.offset.high && !even_if_uniform) ||
        !uses(position.to_expr(), var_))
      return;
    if (std::ranges::any_of(skipped_, [&](const Edge& other) { return edge.meets(other); })) return;
    if (!edge_) edge_ = edge;
    if (!edge_->meets(edge)) return;
    edge_->offset = {std::min(edge_->offset.low, edge.offset.low),
                     std::max(edge_->offset.high, edge.offset.high)};
  }

  const Var& var_;
  const std::vector<Edge>& skipped_;
  bool in_choices_;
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

Stmt peel_inside(const Stmt& stmt, const Analyzer& context, size_t most);

/// A guard that cuts few tiles short, and those by an amount that only the call knows.
bool is_open_end(const Edge& edge, const Analyzer& context) {
  const Expr is_whole = context.simplify(edge.holds_throughout());
  if (!edge.is_guard || is_whole.as_int()) return false;
  const Bounds cut =
      context.assuming(~is_whole & edge.holds_at(edge.offset.high)).bounds(edge.position);
  return cut.low != cut.high;
}

Stmt peel(const Stmt& body, const Var& var, const Analyzer& context, std::vector<Edge> done,
          size_t most);

/// A tile in a strip has several open ends: both of the strip's, and that of the whole. One version
/// serves wherever any of them cuts. Gives null if there are not two.
Stmt peel_open_ends(const Stmt& body, const Var& var, const Analyzer& context,
                    std::vector<Edge> done, size_t most) {
  Exprs tests;
  Analyzer whole = context;
  std::optional<Edge> edge;
  while ((edge = EdgeFinder::find(body, var, done)) && is_open_end(*edge, whole)) {
    tests.push_back(whole.simplify(edge->holds_throughout()));
    whole = whole.assuming(tests.back());
    done.push_back(*edge);
  }
  if (tests.size() < 2) return {};
  return make_stmt(If{conjunction(tests),
                      peel(simplify(body, whole), var, whole, done, most + tests.size() - 1),
                      roll_up_loops(peel_inside(body, context, most))});
}

Stmt peel(const Stmt& body, const Var& var, const Analyzer& context, std::vector<Edge> done,
          size_t most) {
  const std::optional<Edge> edge =
      done.size() < most ? EdgeFinder::find(body, var, done) : std::nullopt;
  if (!edge) return peel_inside(body, context, most);
  if (Stmt merged = peel_open_ends(body, var, context, done, most)) return merged;
  done.push_back(*edge);
  const auto specialized = [&](const Analyzer& known) {
    return simplify(pin_position(body, edge->position, known), known);
  };
  const auto version = [&](const Analyzer& known) {
    return peel(specialized(known), var, known, done, most);
  };
  const auto branch = [&](int64_t offset, const Analyzer& known, const auto& taken,
                          const auto& otherwise) {
    const Expr test = known.simplify(edge->holds_at(offset));
    return make_stmt(If{test, is_false(test) ? make_seq({}) : taken(known.assuming(test)),
                        is_true(test) ? Stmt() : otherwise(known.assuming(~test))});
  };
  // A tile that is cut short is rare, so its code had better be small than fast.
  const bool is_rare = !is_false(context.simplify(edge->holds_throughout()));
  const Bounds span = context.bounds(edge->position);
  const bool is_one_of_few = span.is_finite() && (span.high - span.low) / kFewSquares <=
                                                     edge->offset.high - edge->offset.low;
  const auto cut_short = [&](const Analyzer& known) {
    if (!is_rare) return version(known);
    if (is_one_of_few) return roll_up_loops(version(known), makes_a_square);
    return roll_up_loops(peel_inside(specialized(known), known, most));
  };
  return branch(edge->offset.low, context, version, [&](const Analyzer& not_whole) {
    return branch(edge->offset.high, not_whole, cut_short, version);
  });
}

Stmt peel_inside(const Stmt& stmt, const Analyzer& context, size_t most) {
  const For* loop = stmt.as<For>();
  const bool steps_over_tiles =
      loop != nullptr && (loop->kind == LoopKind::Serial || loop->kind == LoopKind::Parallel);
  return map_children(stmt, context, [&](const Stmt& child, const Analyzer& inner) {
    return steps_over_tiles ? peel(child, loop->var, inner, {}, most)
                            : peel_inside(child, inner, most);
  });
}

}  // namespace

Stmt peel_tails(const Stmt& body) {
  // Each peeling of a loop can double its code. Over the budget, unrolling is the first to go.
  Stmt peeled;
  for (const size_t most : {4U, 2U, 1U}) {
    peeled = peel_inside(body, {}, most);
    if (code_size(peeled) > kCodeBudget) peeled = roll_up_loops(peeled);
    if (code_size(peeled) <= kCodeBudget) return peeled;
  }
  return roll_up_loops(body);
}

}  // namespace tw
