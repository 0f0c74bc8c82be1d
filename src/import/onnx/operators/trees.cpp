#include "import/onnx/operators/trees.h"

#include <cmath>

#include "import/onnx/operators/labels.h"

namespace tw::onnx {
namespace {

/// In the order of TreeEnsemble's numbers for them.
const std::vector<std::string>& mode_names() {
  static const std::vector<std::string> names = {"BRANCH_LEQ",   "BRANCH_LT", "BRANCH_GTE",
                                                 "BRANCH_GT",    "BRANCH_EQ", "BRANCH_NEQ",
                                                 "BRANCH_MEMBER"};
  return names;
}
constexpr size_t kEqual = 4;
constexpr size_t kMember = 6;

Forest::Branch make_branch(size_t mode, int64_t feature, double threshold, bool passes_missing) {
  using enum Forest::Test;
  constexpr std::array kTests = {AtMost, Below, AtLeast, Above, Among, NotAmong, Among};
  const bool is_equality = mode >= kEqual && mode != kMember;
  return {kTests.at(mode), feature, threshold,
          is_equality ? std::vector{threshold} : std::vector<double>(), passes_missing};
}

/// Reads attributes that must have one element for each of `count` things.
class Columns {
 public:
  Columns(NodeView& node, size_t count) : node_(node), count_(count) {}

  template <class T>
  std::vector<T> checked(const std::string& attribute, std::vector<T> column) const {
    if (column.size() != count_)
      fail("'{}' has {} elements, but needs {}", attribute, column.size(), count_);
    return column;
  }
  Dims integers(const std::string& attribute) const {
    return checked(attribute, node_.integers(attribute));
  }
  std::vector<double> reals(const std::string& attribute) const {
    return checked(attribute, precise_reals(node_, attribute));
  }
  std::vector<double> tensor(const std::string& attribute) const {
    return checked(attribute, numbers_in(node_, attribute));
  }
  Dims missing_values() const {
    const std::string attribute = "nodes_missing_value_tracks_true";
    const Dims given = node_.integers(attribute, Dims());
    return given.empty() ? Dims(count_) : checked(attribute, given);
  }

 private:
  NodeView& node_;
  size_t count_;
};

}  // namespace

std::vector<double> precise_reals(NodeView& node, const std::string& attribute) {
  const std::vector<float> plain = node.reals(attribute, std::vector<float>());
  const std::string precise = attribute + "_as_tensor";
  return node.has(precise) ? numbers_in(node, precise)
                           : std::vector<double>(plain.begin(), plain.end());
}

Forest read_forest_by_ids(NodeView& node, const std::string& votes) {
  node.ignore("nodes_hitrates");
  node.ignore("nodes_hitrates_as_tensor");
  const Dims trees = node.integers("nodes_treeids");
  const Columns nodes(node, trees.size());
  const Dims ids = nodes.integers("nodes_nodeids");
  const Dims features = nodes.integers("nodes_featureids");
  const Dims missing = nodes.missing_values();
  const std::vector<double> thresholds = nodes.reals("nodes_values");
  const auto modes = nodes.checked("nodes_modes", node.texts("nodes_modes", {}));

  Forest forest;
  std::map<std::pair<int64_t, int64_t>, Forest::Child> by_id;
  std::set<int64_t> rooted;
  for (size_t at = 0; at < trees.size(); ++at) {
    const bool is_leaf = modes[at] == "LEAF";
    const Forest::Child own{is_leaf,
                            is_leaf ? std::ssize(forest.leaves) : std::ssize(forest.branches)};
    if (!by_id.emplace(std::pair(trees[at], ids[at]), own).second)
      fail("tree {} has two nodes with the id {}", trees[at], ids[at]);
    if (rooted.insert(trees[at]).second) forest.roots.push_back(own);
    const size_t mode = index_of(mode_names(), modes[at]);
    if (is_leaf) {
      forest.leaves.emplace_back();
    } else if (mode < kMember) {
      forest.branches.push_back(make_branch(mode, features[at], thresholds[at], missing[at] != 0));
    } else {
      fail("a node has the unknown mode '{}'", modes[at]);
    }
  }
  const auto find = [&](int64_t tree, int64_t id) {
    const auto found = by_id.find({tree, id});
    if (found == by_id.end()) fail("tree {} has no node with the id {}", tree, id);
    return found->second;
  };
  const Dims if_true = nodes.integers("nodes_truenodeids");
  const Dims if_false = nodes.integers("nodes_falsenodeids");
  auto branch = forest.branches.begin();
  for (size_t at = 0; at < trees.size(); ++at) {
    if (modes[at] == "LEAF") continue;
    branch->if_true = find(trees[at], if_true[at]);
    branch++->if_false = find(trees[at], if_false[at]);
  }

  const Dims voting_trees = node.integers(votes + "_treeids");
  const Columns ballots(node, voting_trees.size());
  const Dims voters = ballots.integers(votes + "_nodeids");
  const Dims targets = ballots.integers(votes + "_ids");
  const std::vector<double> weights = ballots.reals(votes + "_weights");
  for (size_t at = 0; at < voters.size(); ++at) {
    // Old converters wrote weights for inner nodes too.
    const auto [is_leaf, position] = find(voting_trees[at], voters[at]);
    if (is_leaf) forest.leaves[position].push_back({targets[at], weights[at]});
  }
  return forest;
}

Forest read_forest_by_positions(NodeView& node) {
  node.ignore("nodes_hitrates");
  const Dims features = node.integers("nodes_featureids");
  const Columns nodes(node, features.size());
  const std::vector<double> modes = nodes.tensor("nodes_modes");
  const std::vector<double> thresholds = nodes.tensor("nodes_splits");
  const Dims missing = nodes.missing_values();
  const auto children = [&](const std::string& side) {
    return std::pair(nodes.integers("nodes_" + side + "leafs"),
                     nodes.integers("nodes_" + side + "nodeids"));
  };
  const auto [true_leaves, true_ids] = children("true");
  const auto [false_leaves, false_ids] = children("false");
  const std::vector<double> members =
      node.has("membership_values") ? numbers_in(node, "membership_values") : std::vector<double>();

  Forest forest;
  auto member = members.begin();
  for (size_t at = 0; at < features.size(); ++at) {
    if (!(modes[at] >= 0 && modes[at] <= kMember))
      fail("a node has the unknown mode {}", modes[at]);
    const auto mode = static_cast<size_t>(modes[at]);
    Forest::Branch& branch = forest.branches.emplace_back(
        make_branch(mode, features[at], thresholds[at], missing[at] != 0));
    branch.if_true = {true_leaves[at] != 0, true_ids[at]};
    branch.if_false = {false_leaves[at] != 0, false_ids[at]};
    if (mode != kMember) continue;
    if (member == members.end()) fail("'membership_values' has too few sets");
    const auto end = std::find_if(member, members.end(), [](double x) { return std::isnan(x); });
    branch.members.assign(member, end);
    member = end == members.end() ? end : end + 1;
  }
  const Dims targets = node.integers("leaf_targetids");
  const std::vector<double> weights = Columns(node, targets.size()).tensor("leaf_weights");
  for (size_t at = 0; at < targets.size(); ++at)
    forest.leaves.push_back({{targets[at], weights[at]}});
  forest.roots =
      map(node.integers("tree_roots"), [](int64_t root) { return Forest::Child{false, root}; });
  return forest;
}

}  // namespace tw::onnx
