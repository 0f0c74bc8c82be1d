#include "ops/einsum.h"

#include <cctype>

#include "ops/reductions.h"

namespace tw {
namespace {

/// A letter's code, or for the dimensions of an ellipsis, -1 for the last, -2 for the one before...
using Labels = std::vector<int>;
constexpr std::string_view kEllipsis = "...";

struct EinsumOperand {
  Buffer value;
  Labels labels;
};

Labels read_labels(std::string_view term, int ellipsis_rank) {
  Labels labels;
  const size_t ellipsis = term.find(kEllipsis);
  for (size_t i = 0; i < term.size(); ++i) {
    if (i == ellipsis) {
      for (int label = -ellipsis_rank; label < 0; ++label) labels.push_back(label);
      i += kEllipsis.size() - 1;
      continue;
    }
    const auto letter = static_cast<unsigned char>(term[i]);
    if (std::isalpha(letter) == 0) fail("the term '{}' may hold only letters and one '...'", term);
    labels.push_back(letter);
  }
  return labels;
}

std::vector<EinsumOperand> read_operands(std::string_view terms,
                                         const std::vector<Buffer>& inputs) {
  if (std::ranges::count(terms, ',') + 1 != std::ssize(inputs))
    fail("'{}' does not have one term for each of {} inputs", terms, inputs.size());
  std::vector<EinsumOperand> operands;
  for (const Buffer& input : inputs) {
    const std::string_view term = terms.substr(0, terms.find(','));
    terms.remove_prefix(std::min(term.size() + 1, terms.size()));
    const auto spare = std::ssize(input->shape) - std::ssize(read_labels(term, 0));
    operands.push_back({input, read_labels(term, static_cast<int>(spare))});
    if (operands.back().labels.size() != input.rank())
      fail("the term '{}' does not suit an input of {} dimensions", term, input.rank());
  }
  return operands;
}

Labels all_labels(const std::vector<EinsumOperand>& operands) {
  Labels all;
  for (const EinsumOperand& operand : operands) all = concat(all, operand.labels);
  return all;
}

/// The labels of `operands` that are among `wanted`, or that are not, each once.
Labels labels_among(const std::vector<EinsumOperand>& operands, const Labels& wanted, bool among) {
  Labels found;
  for (const int label : all_labels(operands)) {
    if (contains(wanted, label) == among) push_unique(found, label);
  }
  return found;
}

/// Sums the product of the factors over all labels but `kept`.
EinsumOperand contract(GraphBuilder& graph, const std::vector<EinsumOperand>& factors,
                       const Labels& kept) {
  std::map<int, Exprs> extents;
  for (const auto& [value, labels] : factors) {
    for (size_t dim = 0; dim < labels.size(); ++dim)
      extents[labels[dim]] = broadcast_shapes(graph, {extents[labels[dim]], {value->shape[dim]}});
  }
  const Labels summed = labels_among(factors, kept, false);
  const auto term = [&](const Exprs& at, const Exprs& step) {
    Expr result;
    for (const auto& [value, labels] : factors) {
      Exprs indices;
      for (size_t dim = 0; dim < labels.size(); ++dim) {
        const Expr index = concat(at, step)[index_of(concat(kept, summed), labels[dim])];
        indices.push_back(broadcast_index({value->shape[dim]}, extents[labels[dim]], {index})[0]);
      }
      result = result ? result * value[indices] : value[indices];
    }
    return result;
  };
  const auto extent_of = [&](int label) { return extents[label][0]; };
  const Exprs shape = map(kept, extent_of);
  if (summed.empty())
    return {graph.compute(shape, [&](const Exprs& at) { return term(at, {}); }), kept};
  return {graph.reduce(shape, Reducer::Sum, map(summed, extent_of), term), kept};
}

Labels output_labels(const Labels& used, const std::optional<std::string>& term) {
  const int ellipsis_rank = used.empty() ? 0 : std::max(-std::ranges::min(used), 0);
  if (!term) {
    Labels single = filter(used, [&](int l) { return l > 0 && std::ranges::count(used, l) == 1; });
    std::ranges::sort(single);
    return concat(read_labels(kEllipsis, ellipsis_rank), single);
  }
  const Labels labels = read_labels(*term, ellipsis_rank);
  for (const int label : labels) {
    if (!contains(used, label) || std::ranges::count(labels, label) > 1)
      fail("each letter of the result '{}' must come once, and from an input", *term);
  }
  return labels;
}

}  // namespace

Buffer einsum(GraphBuilder& graph, std::string equation, const std::vector<Buffer>& inputs) {
  require_same_type(inputs);
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  std::vector<EinsumOperand> operands = read_operands(equation.substr(0, arrow), inputs);
  const Labels result = output_labels(
      all_labels(operands),
      arrow == std::string::npos ? std::nullopt : std::optional(equation.substr(arrow + 2)));
  // What only one operand sums over is summed before anything is multiplied.
  for (size_t i = 0; i < operands.size(); ++i) {
    EinsumOperand& own = operands[i];
    own.value = convert(graph, own.value, accumulator_type(own.value->type));
    const Labels needed =
        concat(result, all_labels(concat(slice(operands, 0, i), slice(operands, i + 1))));
    if (!labels_among({own}, needed, false).empty())
      own = contract(graph, {own}, labels_among({own}, needed, true));
  }
  while (operands.size() > 2) {
    const std::vector<EinsumOperand> pair = slice(operands, 0, 2);
    const std::vector<EinsumOperand> rest = slice(operands, 2);
    const Labels kept = labels_among(pair, concat(result, all_labels(rest)), true);
    operands = concat({contract(graph, pair, kept)}, rest);
  }
  return convert(graph, contract(graph, operands, result).value, inputs[0]->type);
}

}  // namespace tw
