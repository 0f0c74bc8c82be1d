#include "lower/audit.h"

#include "arith/estimate.h"
#include "ir/traverse.h"
#include "ir/usage.h"
#include "lower/squares.h"
#include "lower/weaves.h"

namespace tw {
namespace {

bool moves_lanes_apart(const Expr& index, int64_t longest_stride) {
  // No schedule can bring together what a table of indices picks, or a formula of floats.
  bool is_looked_up = index->has_data;
  walk(index, [&](const Expr& e) { is_looked_up |= e.type().is_float(); });
  if (!index.type().is_vector() || is_looked_up || index.op() == Op::Broadcast) return false;
  return index.op() != Op::Ramp ||
         std::abs(index.arg(1).as_int().value_or(INT64_MAX)) > longest_stride;
}

/// How many iterations stand for a loop whose body chooses between versions.
constexpr int64_t kSamples = 3;

bool is_tested(const Var& var, const Stmt& body) {
  const If* branch = body.as<If>();
  return branch != nullptr && uses(branch->condition, var);
}

class Auditor {
 public:
  void visit(const Stmt& stmt, double runs) {
    if (const For* loop = stmt.as<For>()) {
      if (loop->annotations.contains("seldom_runs")) return;
      const int64_t extent = estimate(substitute(loop->range.extent, points_));
      const int64_t samples =
          std::min<int64_t>(extent, is_tested(loop->var, loop->body) ? kSamples : 1);
      for (int64_t sample = 0; sample < samples; ++sample) {
        points_[loop->var] = extent * (2 * sample + 1) / (2 * samples);
        visit(loop->body, runs * static_cast<double>(extent) / static_cast<double>(samples));
      }
    } else if (const If* branch = stmt.as<If>()) {
      const Expr& test = branch->condition;
      const bool holds = test->has_data || estimate(cast(kIndex, substitute(test, points_))) != 0;
      if (const Stmt& taken = holds ? branch->then_case : branch->else_case) visit(taken, runs);
    } else if (const Let* let = stmt.as<Let>()) {
      visit(let->body, runs);
    } else {
      const std::vector<Stmt> stmts = as_seq(stmt).stmts;
      const auto is_store = [](const Stmt& each) { return each.as<Store>() != nullptr; };
      Exprs shuffled;
      for (const Exprs& square : find_squares(filter(stmts, is_store)))
        shuffled = concat(std::move(shuffled), square);
      for (const Weave& weave : find_weaves(filter(stmts, is_store))) {
        for (const Stmt& strand : weave) shuffled.push_back(strand.as<Store>()->indices[0]);
      }
      for (const Stmt& each : stmts) {
        if (is_store(each)) {
          count(*each.as<Store>(), shuffled, runs);
        } else if (each.as<Prefetch>() == nullptr) {
          visit(each, runs);
        }
      }
    }
  }

  std::map<Buffer, Effort> efforts;

 private:
  void count(const Store& store, const Exprs& shuffled, double runs) {
    Effort& effort = efforts[store.buffer];
    const Exprs loads = loads_in(store.value);
    const int lanes = store.value.type().lanes;
    (lanes > 1 ? effort.on_vectors : effort.on_scalars) += runs * (arithmetic_in(store.value) + 1);
    if (moves_lanes_apart(store.indices[0], 1) && !contains(shuffled, store.indices[0]))
      effort.on_lanes += runs * lanes;
    for (const Expr& load : loads) {
      if (moves_lanes_apart(load.arg(0), kMaxShuffledStride) && !contains(shuffled, load))
        effort.on_lanes += runs * lanes;
    }
  }

  VarMap points_;
};

}  // namespace

std::map<Buffer, Effort> audit(const Function& lowered) {
  Auditor auditor;
  auditor.visit(lowered.body, 1);
  return auditor.efforts;
}

}  // namespace tw
