#include "llm/text/grammar/network.h"

#include <queue>
#include <utility>

#include "llm/text/utf8.h"
#include "support/error.h"

namespace tw::llm {
namespace {

using Edge = Network::Edge;

constexpr size_t kMaxEdges = 1'000'000;

class NetworkBuilder {
 public:
  explicit NetworkBuilder(const Grammar& grammar) {
    network_.nodes.resize(1 + grammar.rules.size());
    network_.start = entry_of(0);
    for (int64_t rule = 0; rule < std::ssize(grammar.rules); ++rule)
      connect(entry_of(rule), *grammar.rules[rule], Network::kReturn);
  }

  Network finish() && { return std::move(network_); }

 private:
  static int32_t entry_of(int64_t rule) { return static_cast<int32_t>(1 + rule); }

  void count_part() {
    if (++parts_ > kMaxEdges) fail("it expands to more than {} steps", kMaxEdges);
  }

  int32_t add_node() {
    network_.nodes.emplace_back();
    return static_cast<int32_t>(network_.nodes.size() - 1);
  }

  void add_edge(int32_t from, const Edge& edge) {
    count_part();
    network_.nodes[from].edges.push_back(edge);
  }

  /// Adds no edge into `from` and none out of `to`, so patterns may share both.
  void connect(int32_t from, const PatternNode& pattern, int32_t to) {
    count_part();
    switch (pattern.kind) {
      case PatternNode::Kind::Characters: {
        const CharacterSet valid = pattern.characters - surrogates_;
        for (const auto& [first, last] : valid.ranges()) connect_range(from, first, last, to);
        break;
      }
      case PatternNode::Kind::Choice:
        for (const Pattern& part : pattern.parts) connect(from, *part, to);
        break;
      case PatternNode::Kind::Sequence:
        if (pattern.parts.empty()) add_edge(from, {.to = to});
        for (const Pattern& part : pattern.parts)
          from = step(from, *part, &part == &pattern.parts.back() ? to : add_node());
        break;
      case PatternNode::Kind::Rule:
        add_edge(from, {Edge::Kind::Call, to, entry_of(pattern.number)});
        break;
      case PatternNode::Kind::Repeat: connect_repeats(from, pattern, to);
    }
  }

  int32_t step(int32_t from, const PatternNode& pattern, int32_t to) {
    connect(from, pattern, to);
    return to;
  }

  void connect_repeats(int32_t from, const PatternNode& pattern, int32_t to) {
    const PatternNode& part = *pattern.parts[0];
    for (int64_t count = 0; count < pattern.most.value_or(pattern.number); ++count) {
      if (count >= pattern.number) add_edge(from, {.to = to});
      from = step(from, part, add_node());
    }
    if (!pattern.most) {
      const int32_t loop = add_node();
      add_edge(from, {.to = loop});
      add_edge(step(loop, part, add_node()), {.to = loop});
      from = loop;
    }
    add_edge(from, {.to = to});
  }

  /// Cuts the range until, in UTF-8, each byte of a piece runs through a range of its own.
  void connect_range(int32_t from, char32_t first, char32_t last, int32_t to) {
    const auto cut_after = [&](char32_t end) {
      connect_range(from, first, end, to);
      connect_range(from, end + 1, last, to);
    };
    for (const char32_t end : {U'\x7F', U'\x7FF', U'\xFFFF'}) {
      if (first <= end && end < last) return cut_after(end);
    }
    const std::string low = to_utf8(first);
    const std::string high = to_utf8(last);
    for (size_t trailing = 1; trailing < low.size(); ++trailing) {
      const char32_t bits = (1U << 6 * trailing) - 1;
      if ((first | bits) == (last | bits)) break;
      if ((first & bits) != 0) return cut_after(first | bits);
      if ((last & bits) != bits) return cut_after((last & ~bits) - 1);
    }
    for (size_t at = 0; at < low.size(); ++at) {
      const int32_t next = at + 1 == low.size() ? to : add_node();
      add_edge(from, {Edge::Kind::Bytes, next, 0, static_cast<unsigned char>(low[at]),
                      static_cast<unsigned char>(high[at])});
      from = next;
    }
  }

  const CharacterSet surrogates_{std::u32string{0xD800, 0xDFFF}};
  Network network_;
  size_t parts_ = 0;
};

int64_t distance_by(const Network& network, const Edge& edge) {
  const int64_t own = edge.kind == Edge::Kind::Call ? network.nodes[edge.callee].distance
                                                    : int64_t{edge.kind == Edge::Kind::Bytes};
  return own + network.nodes[edge.to].distance;
}

/// Dijkstra's algorithm, backwards. A call counts once both of its nodes have their distances.
void measure_distances(Network& network) {
  std::vector<std::vector<std::pair<int32_t, const Edge*>>> users(network.nodes.size());
  for (int32_t node = 0; node < std::ssize(network.nodes); ++node) {
    for (const Edge& edge : network.nodes[node].edges) {
      users[edge.to].emplace_back(node, &edge);
      if (edge.kind == Edge::Kind::Call) users[edge.callee].emplace_back(node, &edge);
    }
  }
  using Offer = std::pair<int64_t, int32_t>;
  std::priority_queue<Offer, std::vector<Offer>, std::greater<>> offers;
  for (offers.emplace(0, Network::kReturn); !offers.empty();) {
    const auto [distance, node] = offers.top();
    offers.pop();
    if (distance >= network.nodes[node].distance) continue;
    network.nodes[node].distance = static_cast<int32_t>(distance);
    for (const auto& [user, edge] : users[node]) offers.emplace(distance_by(network, *edge), user);
  }
}

/// Takes away the rules that start with no rule that is left, until none is.
void refuse_left_recursion(const Network& network, int32_t rules) {
  std::vector<std::vector<int32_t>> callers(static_cast<size_t>(rules) + 1);
  std::vector<int32_t> open_calls(callers.size());
  std::vector<int32_t> seen_by(network.nodes.size());
  std::vector<int32_t> cleared;
  for (int32_t rule = 1; rule <= rules; ++rule) {
    for (std::vector stack = {rule}; !stack.empty();) {
      const int32_t node = stack.back();
      stack.pop_back();
      if (std::exchange(seen_by[node], rule) == rule) continue;
      for (const Edge& edge : network.nodes[node].edges) {
        if (edge.kind == Edge::Kind::Call) {
          callers[edge.callee].push_back(rule);
          ++open_calls[rule];
        }
        if (distance_by(network, edge) == network.nodes[edge.to].distance) stack.push_back(edge.to);
      }
    }
    if (open_calls[rule] == 0) cleared.push_back(rule);
  }
  for (size_t at = 0; at < cleared.size(); ++at) {
    for (const int32_t caller : callers[cleared[at]]) {
      if (--open_calls[caller] == 0) cleared.push_back(caller);
    }
  }
  if (std::ssize(cleared) < rules) fail("a rule starts with itself, which is not supported");
}

}  // namespace

Network build_network(const Grammar& grammar) {
  Network network = NetworkBuilder(grammar).finish();
  measure_distances(network);
  if (network.nodes[network.start].distance == Network::kEndless) fail("no text matches it");
  for (Network::Node& node : network.nodes) {
    std::erase_if(node.edges, [&](const Edge& edge) {
      return distance_by(network, edge) >= Network::kEndless;
    });
  }
  refuse_left_recursion(network, static_cast<int32_t>(grammar.rules.size()));
  return network;
}

}  // namespace tw::llm
