#include "graph/passes/exact_sums.h"

#include <bit>
#include <cmath>
#include <ranges>

#include "ir/usage.h"

namespace tw {
namespace {

/// Whether it is discontinuous: the least change in an operand can move the result by a whole step.
bool is_stepped(const Expr& e) {
  if (e->args.empty() || !e.arg(0).type().is_float()) return false;
  return !e.type().is_float() || (e.op() >= Op::Floor && e.op() <= Op::Trunc) || e.op() == Op::Fmod;
}

void find_stepped_inputs(const Expr& e, std::set<Buffer>& found) {
  if (is_stepped(e)) {
    for (const Expr& load : loads_in(e)) found.insert(load->buffer);
    return;
  }
  // A choice between two formulas, as in a leaky ReLU, only joins the pieces of a curve.
  const bool joins = e.op() == Op::Select && e.arg(1)->has_data && e.arg(2)->has_data;
  for (const Expr& arg : slice(e->args, joins ? 1 : 0)) find_stepped_inputs(arg, found);
}

/// Whether all are multiples of one power of two, by factors of at most 16 bits.
bool lies_on_coarse_grid(const Tensor& tensor) {
  constexpr int kDigits = std::numeric_limits<double>::digits;
  constexpr int kMostBits = 16;
  int highest = INT16_MIN;
  int lowest = INT16_MAX;
  for (int64_t i = 0; i < tensor.size() && highest - lowest <= kMostBits; ++i) {
    const double value =
        Scalar::read(tensor.type(), tensor.data() + i * tensor.type().bytes()).real();
    // Winograd would spread these further than the direct sum does.
    if (!std::isfinite(value)) return true;
    if (value == 0) continue;
    int exponent = 0;
    const auto digits = static_cast<int64_t>(std::ldexp(std::frexp(value, &exponent), kDigits));
    highest = std::max(highest, exponent);
    lowest = std::min(lowest, exponent - kDigits + std::countr_zero(static_cast<uint64_t>(digits)));
  }
  return highest - lowest <= kMostBits;
}

}  // namespace

ExactSums::ExactSums(const Graph& graph) : graph_(flatten_bodies(graph)) {
  for (size_t at = 0; at < graph_.nodes.size(); ++at) {
    for (const Buffer& output : graph_.nodes[at].outputs) writers_[output] = at;
  }
  // A loop carries values back to its start, so one pass may not find them all.
  const bool has_bodies = graph_.nodes.size() != graph.nodes.size();
  for (size_t known = SIZE_MAX; known != compared_.size();) {
    known = compared_.size();
    for (const Node& node : std::views::reverse(graph_.nodes)) trace(node);
    if (!has_bodies) break;
  }
}

void ExactSums::trace(const Node& node) {
  if (const auto* control = std::get_if<Control>(&node.work)) {
    for (const Join<Buffer>& tensor : control->flow.tensors) {
      if (is_compared(tensor.name)) compared_.insert({tensor.first, tensor.second});
    }
    for (const Stack& stack : control->stacks) {
      if (is_compared(stack.whole)) compared_.insert(stack.part);
    }
    return;
  }
  const std::optional<Stage> stage = node.stage();
  if (stage && is_product_sum(*stage)) return;
  if (stage) find_stepped_inputs(stage->value, compared_);
  const auto shows_steps = [&](const Buffer& output) {
    return is_compared(output) || (!stage && !output->type.is_float());
  };
  if (node.body() == nullptr || std::ranges::any_of(node.outputs, shows_steps))
    compared_.insert(node.inputs.begin(), node.inputs.end());
}

bool ExactSums::is_coarse(const Buffer& weights) const {
  if (!weights->type.is_float()) return true;
  if (const auto given = graph_.constants.find(weights); given != graph_.constants.end())
    return lies_on_coarse_grid(given->second);
  if (!writers_.contains(weights)) return false;
  const Node& writer = graph_.nodes[writers_.at(weights)];
  std::set<Buffer> stepped;
  if (const std::optional<Stage> stage = writer.stage()) find_stepped_inputs(stage->value, stepped);
  if (writer.inputs.empty()) return true;
  // The smaller inputs are scales and zero points.
  const Buffer source = std::ranges::max(writer.inputs, {},
                                         [](const Buffer& input) { return input.size().as_int(); });
  return stepped.contains(source) || is_coarse(source);
}

}  // namespace tw
