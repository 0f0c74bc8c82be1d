#include "rules/cpu/strip_cost.h"

#include <cmath>

namespace tw {
namespace {

/// The cost of one plan when the cut loop has `steps` iterations.
class StripModel {
 public:
  StripModel(const StripProblem& problem, const StripPlan& plan, int64_t steps,
             const RuleContext& context)
      : problem_(problem),
        plan_(plan),
        context_(context),
        rates_(context.choices.strips),
        threads_(context.target.threads),
        steps_(static_cast<double>(steps)),
        height_(static_cast<double>(std::min(plan.height, steps))),
        strips_(std::ceil(steps_ / height_)),
        outer_(static_cast<double>(problem.outer)),
        scale_(steps_ / static_cast<double>(problem.steps)) {}

  double cycles() const {
    const std::vector<StageCost> inside = slice(problem_.movable, 0, plan_.attached);
    const StageCost& root = problem_.root;
    double held = share_of_strip(root) * root.bytes + (inside.empty() ? row_bytes(root) : 0);
    double weights = root.weight_bytes;
    for (const StageCost& stage : inside) {
      held += share_of_strip(stage) * stage.bytes;
      weights += stage.weight_bytes;
    }
    double total = work_in_strips(root, held + weights);
    for (const StageCost& stage : inside) {
      total += work_in_strips(stage, held + weights) +
               stage.bytes * scale_ * repeats(stage) * handover_cycles(held);
    }
    total = time_on_threads(total);
    for (const StageCost& stage : concat(slice(problem_.movable, plan_.attached), problem_.fixed))
      total += time_apart(stage);
    return total;
  }

 private:
  /// The share of the reads that miss a cache, as what is in use outgrows it.
  double misses(double bytes, int64_t cache_bytes) const {
    return std::max(1 - rates_.cache_share * static_cast<double>(cache_bytes) / (bytes + 1), 0.0);
  }

  /// For a byte that was last used `in_use` bytes ago.
  double fetch_cycles(double in_use) const {
    return rates_.far_cycles * misses(in_use, context_.cpu().l2_bytes) +
           rates_.memory_cycles * misses(in_use, rates_.last_cache_bytes);
  }

  /// For a byte that is written, and then read.
  double handover_cycles(double held) const {
    return rates_.near_cycles * misses(held, context_.cpu().l1_bytes) + fetch_cycles(held) * 2;
  }

  /// The edges of the whole loop have no halo, unless a loop further out cuts there too.
  double repeats(const StageCost& stage) const {
    const double own = stage.overruns ? strips_ * static_cast<double>(plan_.height) : steps_;
    return (own + stage.halo * (outer_ > 1 ? strips_ : strips_ - 1)) / steps_;
  }

  double share_of_strip(const StageCost& stage) const {
    return std::min(height_ + stage.halo, steps_) / static_cast<double>(problem_.steps) / outer_;
  }

  double row_bytes(const StageCost& stage) const {
    return stage.rows_per_step * height_ * stage.row_bytes;
  }

  double work_in_strips(const StageCost& stage, double in_use) const {
    const double work = stage.cycles * scale_ * repeats(stage);
    if (stage.weight_bytes == 0) return work;
    // Each thread fetches the weights once, and each later strip what has left the cache since.
    const double firsts = std::min(strips_ * outer_, threads_);
    const double fetches =
        firsts * fetch_cycles(INFINITY) + (strips_ * outer_ - firsts) * fetch_cycles(in_use);
    return work * (1 + rates_.wasted_rows / (stage.rows_per_step * steps_ / strips_) +
                   rates_.reread_slowdown * misses(row_bytes(stage), context_.cpu().l2_bytes)) +
           stage.weight_bytes * fetches;
  }

  double time_on_threads(double work) const {
    const auto sure = static_cast<double>(problem_.sure_outer);
    const double parts = plan_.attached == 0 ? static_cast<double>(problem_.parts) : 1;
    // The busiest thread has whole strips, of which only the last of a loop may be short.
    const double turns = std::ceil(strips_ * sure * parts / threads_);
    const double busiest = std::min(turns / parts * height_ / (steps_ * sure), 1.0);
    // Threads that share a strip each read all of its rows.
    const double sharers = std::min(std::max(threads_ / (strips_ * sure), 1.0), parts);
    return std::min(work, work * busiest + context_.choices.threads.dispatch_cycles +
                              (sharers - 1) * row_bytes(problem_.root) * rates_.far_cycles);
  }

  /// A producer that stays outside is a root, which all threads share.
  double time_apart(const StageCost& stage) const {
    const double bytes = stage.bytes * scale_;
    const double slowdown = stage.weight_bytes > 0 ? rates_.reread_slowdown : 0;
    // Another thread may read what this one wrote.
    const double handover =
        std::max(threads_ > 1 ? 2 * rates_.far_cycles : 0, handover_cycles(2 * bytes));
    const double work = stage.cycles * scale_ * (1 + slowdown) + bytes * handover +
                        stage.weight_bytes * fetch_cycles(INFINITY);
    return std::min(work, work / threads_ + context_.choices.threads.dispatch_cycles);
  }

  const StripProblem& problem_;
  const StripPlan& plan_;
  const RuleContext& context_;
  const StripChoices& rates_;
  double threads_;
  double steps_;
  double height_;
  double strips_;
  double outer_;
  /// `steps_` as a share of the steps that the stages' figures are for.
  double scale_;
};

/// An open loop must do well at its guess, and at sizes well below and above it.
std::vector<int64_t> sizes_to_try(const StripProblem& problem, const StripChoices& rates) {
  if (!problem.is_open) return {problem.steps};
  return map(rates.open_scales, [&](double scale) {
    return static_cast<int64_t>(std::ceil(static_cast<double>(problem.steps) * scale));
  });
}

/// Heights that grow by about a quarter. A fixed loop gets even strips, for each likely number.
std::vector<int64_t> heights_to_try(const StripProblem& problem, int64_t longest, int threads) {
  const int64_t units = ceil_div(longest, problem.unit);
  std::vector<int64_t> heights;
  for (int64_t size = 1;; size = std::min(size + ceil_div(size, 4), units)) {
    const int64_t count = ceil_div(units, size);
    for (const int64_t strips : {round_up(count, threads), count})
      push_unique(heights, (problem.is_open ? size : ceil_div(units, strips)) * problem.unit);
    if (size == units) return heights;
  }
}

}  // namespace

StripPlan cheapest_strips(const StripProblem& problem, const RuleContext& context) {
  const std::vector<int64_t> sizes = sizes_to_try(problem, context.choices.strips);
  StripPlan best{.cycles = INFINITY};
  const StripChoices& rates = context.choices.strips;
  const auto most = static_cast<size_t>(std::min(std::ssize(problem.movable), rates.most_attached));
  for (size_t attached = most + 1; attached-- > 0;) {
    for (const int64_t height :
         heights_to_try(problem, std::ranges::max(sizes), context.target.threads)) {
      StripPlan plan{height, attached};
      double logarithms = 0;
      for (const int64_t steps : sizes)
        logarithms += std::log1p(StripModel(problem, plan, steps, context).cycles());
      plan.cycles = std::expm1(logarithms / static_cast<double>(sizes.size()));
      if (plan.cycles * (1 + rates.margin) < best.cycles) best = plan;
    }
  }
  const double units =
      static_cast<double>(best.height) * rates.height_scale / static_cast<double>(problem.unit);
  best.height = std::max<int64_t>(std::llround(units), 1) * problem.unit;
  return best;
}

}  // namespace tw
