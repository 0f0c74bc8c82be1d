#include "ops/traditional/forest_tables.h"

#include <cmath>
#include <numeric>
#include <unordered_map>
#include <utility>

#include "ops/traditional/tables.h"
#include "support/progress.h"

namespace tw {
namespace {

using Slot = ForestTables::Slot;
using Test = Forest::Test;

constexpr int64_t kMaxScores = int64_t{1} << 28;
/// How many times as long it takes to gather a feature as to read it in a run.
constexpr int64_t kGatherCost = 4;
/// The `next` of a leaf that has no slot yet.
constexpr int64_t kItself = -1;

struct Subtree {
  Slot slot;
  int64_t depth = 0;
  /// The one target that its leaves vote for, if they do.
  std::optional<int64_t> target;
};

template <class Items>
struct HashOfBytes {
  size_t operator()(const Items& items) const {
    const auto bytes = std::as_bytes(std::span(items));
    return std::hash<std::string_view>()(
        {reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  }
};
template <class Items>
using Positions = std::unordered_map<Items, int64_t, HashOfBytes<Items>>;

bool is_set_test(Test test) { return test == Test::Among || test == Test::NotAmong; }

/// Whether each tree's leaves have one vote at most, and all for the same target.
bool has_tree_per_target(const Forest& forest) {
  constexpr int64_t kUnseen = -1;
  std::vector<int64_t> tree_of(forest.branches.size(), kUnseen);
  for (int64_t tree = 0; tree < std::ssize(forest.roots); ++tree) {
    std::optional<int64_t> target;
    for (std::vector stack = {forest.roots[tree]}; !stack.empty();) {
      const auto [is_leaf, position] = stack.back();
      stack.pop_back();
      if (is_leaf) {
        for (const Forest::Vote& vote : forest.leaves[position]) {
          if (target.value_or(vote.target) != vote.target) return false;
          target = vote.target;
        }
      } else if (std::exchange(tree_of[position], tree) != tree) {
        stack.push_back(forest.branches[position].if_true);
        stack.push_back(forest.branches[position].if_false);
      }
    }
  }
  return true;
}

void validate(const Forest& forest) {
  const auto check = [&](const Forest::Child& child) {
    const size_t count = child.is_leaf ? forest.leaves.size() : forest.branches.size();
    if (child.position < 0 || child.position >= static_cast<int64_t>(count))
      fail("a tree leads to {} {}, but there are {}", child.is_leaf ? "leaf" : "node",
           child.position, count);
  };
  std::ranges::for_each(forest.roots, check);
  for (const Forest::Branch& branch : forest.branches) {
    check(branch.if_true);
    check(branch.if_false);
    if (branch.feature < 0 || branch.feature > INT32_MAX)
      fail("a tree tests the feature {}", branch.feature);
  }
  if (forest.targets < 1 || forest.targets > kMaxScores)
    fail("the trees cannot have {} targets", forest.targets);
  for (const std::vector<Forest::Vote>& leaf : forest.leaves) {
    for (const Forest::Vote& vote : leaf) {
      if (vote.target < 0 || vote.target >= forest.targets)
        fail("a leaf votes for target {}, but there are {}", vote.target, forest.targets);
    }
  }
}

class Tabulator {
 public:
  Tabulator(const Forest& forest, DType type)
      : forest_(forest),
        type_(type),
        built_(forest.branches.size()),
        is_open_(forest.branches.size()) {
    tables_.width = has_tree_per_target(forest) ? 1 : forest.targets;
    tables_.groups.resize(static_cast<size_t>(forest.targets / tables_.width));
    add_set_columns();
    add_features();
  }

  ForestTables finish() && {
    for (const Forest::Child& root : forest_.roots) {
      allow_interruption();
      if (!root.is_leaf) build(root.position);
      const Subtree tree = subtree(root);
      tables_.groups[tables_.width == 1 ? tree.target.value_or(0) : 0].push_back(
          {place(tree.slot), tree.depth});
    }
    tables_.idle = {place(leaf({}).slot), 0};
    return std::move(tables_);
  }

 private:
  bool can_be_feature(double member) const { return Scalar::of(type_, member).real() == member; }

  void add_set_columns() {
    for (const Forest::Branch& branch : forest_.branches) {
      if (!is_set_test(branch.test)) continue;
      std::map<double, size_t>& bits = bits_[branch.feature];
      for (const double member : branch.members) {
        if (can_be_feature(member)) bits[member];
      }
    }
    for (auto& [feature, bits] : bits_) {
      first_set_[feature] = std::ssize(tables_.sets);
      tables_.sets.push_back({feature});
      for (auto& [member, bit] : bits) {
        if (tables_.sets.back().members.size() == kMembersPerColumn)
          tables_.sets.push_back({feature});
        std::vector<double>& members = tables_.sets.back().members;
        bit = (tables_.sets.size() - 1) * kMembersPerColumn + members.size();
        members.push_back(member);
      }
    }
  }

  /// Features that lie close together are taken with the gaps between, which spares a gather.
  void add_features() {
    std::set<int64_t> tested = {0};
    for (const Forest::Branch& branch : forest_.branches) tested.insert(branch.feature);
    tables_.features.assign(tested.begin(), tested.end());
    if (*tested.rbegin() / kGatherCost >= std::ssize(tested)) return;
    tables_.features.resize(static_cast<size_t>(*tested.rbegin() + 1));
    std::iota(tables_.features.begin(), tables_.features.end(), 0);
  }

  int64_t column_of(int64_t feature, bool puts_missing_last) {
    const Dims& features = tables_.features;
    push_unique(tables_.puts_missing_last, puts_missing_last);
    const size_t run = index_of(tables_.puts_missing_last, puts_missing_last);
    return static_cast<int64_t>(tables_.sets.size() + 1 + run * features.size()) +
           (std::ranges::lower_bound(features, feature) - features.begin());
  }

  /// Children first, without recursion: a tree may be as deep as it has nodes.
  void build(int64_t root) {
    for (std::vector stack = {root}; !stack.empty();) {
      const int64_t at = stack.back();
      const Forest::Branch& branch = forest_.branches[at];
      if (built_[at] || is_open_[at]) {
        if (!built_[at]) built_[at] = is_set_test(branch.test) ? choose(branch) : compare(branch);
        stack.pop_back();
        continue;
      }
      is_open_[at] = true;
      for (const Forest::Child& child : {branch.if_true, branch.if_false}) {
        if (child.is_leaf || built_[child.position]) continue;
        if (is_open_[child.position]) fail("the nodes of a tree form a cycle");
        stack.push_back(child.position);
      }
    }
  }

  Subtree subtree(const Forest::Child& child) {
    return child.is_leaf ? leaf(forest_.leaves[child.position]) : built_[child.position].value();
  }

  Subtree leaf(const std::vector<Forest::Vote>& votes) {
    const Reducer combiner = forest_.combiner;
    std::vector scores(static_cast<size_t>(tables_.width),
                       identity(combiner, kFloat64)->scalar().real());
    for (const auto& [target, weight] : votes) {
      double& score = scores[target % tables_.width];
      score = combiner == Reducer::Sum   ? score + weight
              : combiner == Reducer::Min ? std::min(score, weight)
                                         : std::max(score, weight);
    }
    const auto [known, is_new] = leaves_.try_emplace(scores, std::ssize(tables_.scores));
    if (is_new) tables_.scores.insert(tables_.scores.end(), scores.begin(), scores.end());
    if (std::ssize(tables_.scores) > kMaxScores)
      fail("the leaves have more than {} scores", kMaxScores);
    return {{.column = std::ssize(tables_.sets), .bound = known->second, .next = kItself},
            0,
            votes.empty() ? std::nullopt : std::optional(votes[0].target)};
  }

  /// The greatest key of a feature that is below the threshold, or equal to it if `includes`.
  int64_t last_key_under(double threshold, bool includes) const {
    const Scalar nearest = Scalar::of(type_, threshold);
    const bool is_under = nearest.real() < threshold || (includes && nearest.real() == threshold);
    return ordinal(nearest) - (is_under ? 0 : 1);
  }

  Subtree compare(const Forest::Branch& branch) {
    const bool passes_high = branch.test == Test::AtLeast || branch.test == Test::Above;
    const int64_t column = column_of(branch.feature, branch.passes_missing == passes_high);
    // No number passes a comparison with a NaN.
    const int64_t bound = std::isnan(branch.threshold)
                              ? last_key_under(passes_high ? HUGE_VAL : -HUGE_VAL, passes_high)
                              : last_key_under(branch.threshold, branch.test == Test::AtMost ||
                                                                     branch.test == Test::Above);
    Subtree low = subtree(branch.if_true);
    Subtree high = subtree(branch.if_false);
    if (passes_high) std::swap(low, high);
    return fork({.column = column, .bound = bound}, low, high);
  }

  /// Converters write a set as a chain of tests for equality, which becomes one step again.
  Subtree choose(const Forest::Branch& branch) {
    const bool is_among = branch.test == Test::Among;
    std::map<int64_t, int64_t> masks;
    if (is_among && branch.passes_missing)
      masks[first_set_.at(branch.feature)] = int64_t{1} << kMembersPerColumn;
    for (const double member : branch.members) {
      if (!can_be_feature(member)) continue;
      const size_t bit = bits_.at(branch.feature).at(member);
      masks[static_cast<int64_t>(bit / kMembersPerColumn)] |= int64_t{1} << bit % kMembersPerColumn;
    }
    const Subtree inside = subtree(is_among ? branch.if_true : branch.if_false);
    Subtree rest = subtree(is_among ? branch.if_false : branch.if_true);
    for (const auto& [column, mask] : masks) {
      const int64_t second = rest.slot.next + 1;
      if (rest.slot.column == column && tables_.slots[second] == placed_at(inside.slot, second)) {
        rest.slot.mask |= mask;
      } else {
        rest = fork({.column = column, .mask = mask}, rest, inside);
      }
      if (!rest.target) rest.target = inside.target;
    }
    return rest;
  }

  Subtree fork(Slot test, const Subtree& low, const Subtree& high) {
    const auto [known, is_new] =
        pairs_.try_emplace({low.slot, high.slot}, std::ssize(tables_.slots));
    if (is_new) {
      place(low.slot);
      place(high.slot);
    }
    test.next = known->second;
    return {test, std::max(low.depth, high.depth) + 1, low.target ? low.target : high.target};
  }

  static Slot placed_at(Slot slot, int64_t position) {
    if (slot.next == kItself) slot.next = position;
    return slot;
  }

  int64_t place(const Slot& slot) {
    tables_.slots.push_back(placed_at(slot, std::ssize(tables_.slots)));
    return std::ssize(tables_.slots) - 1;
  }

  const Forest& forest_;
  DType type_;
  ForestTables tables_;
  std::vector<std::optional<Subtree>> built_;
  std::vector<bool> is_open_;
  /// For each feature, the bit of each member, counted through all the columns.
  std::map<int64_t, std::map<double, size_t>> bits_;
  std::map<int64_t, int64_t> first_set_;
  Positions<std::vector<double>> leaves_;
  Positions<std::array<Slot, 2>> pairs_;
};

}  // namespace

ForestTables tabulate_forest(const Forest& forest, DType type) {
  validate(forest);
  return Tabulator(forest, type).finish();
}

}  // namespace tw
