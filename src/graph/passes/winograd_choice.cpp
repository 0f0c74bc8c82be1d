#include "graph/passes/winograd_choice.h"

#include <bit>

#include "arith/analyzer.h"
#include "graph/passes/winograd.h"
#include "ir/bytes.h"
#include "ir/integer_products.h"
#include "ir/usage.h"
#include "target/intrinsics.h"

namespace tw {
namespace {

constexpr int64_t kFewestChannels = 16;
/// Reading a byte of weights from memory takes as long as this many multiply-adds.
constexpr double kByteCost = 4;
/// Transforming one element of 32 bits, in multiply-adds.
constexpr double kTransformCost = 12;
/// Transforming and packing a weight in each call, for each sample of a batch of two.
constexpr double kFreshWeightCost = 14;
/// The side that a symbolic image is taken to have, times its number of channels.
constexpr int64_t kTypicalSideTimesChannels = 4096;
/// The depth that a symbolic volume is taken to have.
constexpr int64_t kTypicalSlices = 4;
/// In integers the weights grow up to 18 times, which a slight gain does not repay.
constexpr double kLeastWholeGain = 1.2;

/// How one form multiplies.
struct Arithmetic {
  double weight_bytes = 4;
  /// Products in the time of one multiply-add of floats.
  double rate = 1;
};

double best_rate(const Target& target, int bits) {
  for (const DotInstruction& row : dot_instructions(target)) {
    const Op dot = dot_named(row.meaning).value();
    const DotTypes types = types_of_dot(dot);
    if (types.left.bits >= bits && dot != Op::DotSmallBytes && !row.intrinsics[0].empty())
      return types.terms();
  }
  return 1;
}

/// The greatest magnitudes of a weight, and of a result.
std::pair<int64_t, int64_t> whole_bounds(const Convolution& conv, const Graph& graph) {
  const auto range = [](DType type, const Expr& zero) {
    const std::optional<int64_t> known = zero.as_int();
    if (!known) return std::pair<int64_t, int64_t>(UINT8_MAX, UINT8_MAX);
    return std::pair(std::max<int64_t>(*known - Scalar::lowest(type).integer(), 0),
                     std::max<int64_t>(Scalar::highest(type).integer() - *known, 0));
  };
  const auto [below, above] = range(conv.image.type(), conv.image_zero);
  const int64_t terms = product(axis_extents(conv.stage.reduce)).as_int().value();
  const auto given = graph.constants.find(conv.weights->buffer);
  const std::optional<int64_t> zero = conv.weights_zero.as_int();
  if (given == graph.constants.end() || !zero || conv.weights.arg(0) != conv.stage.indices[1] ||
      given->second.size() != terms * conv.outputs()) {
    const auto [least, most] = range(conv.weights.type(), conv.weights_zero);
    return {std::max(least, most), std::max(least, most) * terms * std::max(below, above)};
  }
  const Tensor& weights = given->second;
  std::array<int64_t, UINT8_MAX + 1> values{};
  for (uint64_t byte = 0; byte < values.size(); ++byte)
    values.at(byte) = Scalar::from_bits(weights.type(), byte).integer() - *zero;
  std::pair<int64_t, int64_t> bounds;
  for (int64_t output = 0; output < conv.outputs(); ++output) {
    int64_t positive = 0;
    int64_t negative = 0;
    for (int64_t term = 0; term < terms; ++term) {
      const int64_t weight = values[weights.get<uint8_t>(output * terms + term)];
      positive += std::max<int64_t>(weight, 0);
      negative += std::max<int64_t>(-weight, 0);
      bounds.first = std::max(bounds.first, std::abs(weight));
    }
    bounds.second = std::max(
        {bounds.second, positive * above + negative * below, positive * below + negative * above});
  }
  return bounds;
}

/// Whether the transformed operands fit 16 bits, and the scaled results leave no bit in doubt.
bool is_exact(const Convolution& conv, const Graph& graph, int tile) {
  const Winograd form(tile, conv.stride, true);
  double growth = 0;
  for (int row = 0; row < form.products(); ++row) {
    double sum = 0;
    for (int tap = 0; tap < kTaps; ++tap) sum += std::abs(form.filter_weight(row, tap));
    growth = std::max(growth, sum);
  }
  const auto [weight, result] = whole_bounds(conv, graph);
  const int lost_bits = 2 * std::countr_zero(static_cast<unsigned>(form.scale()));
  return growth * growth * static_cast<double>(weight) <= INT16_MAX &&
         result <= INT32_MAX >> lost_bits;
}

}  // namespace

std::optional<Convolution> match_convolution(const Node& node, const std::set<Buffer>& constants) {
  const std::optional<Stage> stage = node.stage();
  if (!stage || !is_product_sum(*stage) || constants.contains(stage->buffer)) return std::nullopt;
  Convolution conv{*stage, stage->term().arg(0), stage->term().arg(1), {}, stage->reduce};
  if (const std::vector<IntegerFactor> factors = integer_factors(*stage); !factors.empty()) {
    const auto is_byte = [](const IntegerFactor& each) {
      return each.load.type().bits <= 8 && each.zero_code() && !each.is_clamped;
    };
    const auto is_constant = [&](const Expr& load) { return constants.contains(load->buffer); };
    if (!std::ranges::all_of(factors, is_byte) ||
        uses_any(factors[0].zero, axis_vars(stage->spatial)) ||
        !std::ranges::all_of(loads_in(factors[1].value()), is_constant) ||
        stage->reduction->init.as_int() != 0)
      return std::nullopt;
    std::tie(conv.image, conv.image_zero) = std::pair(factors[0].load, factors[0].zero);
    std::tie(conv.weights, conv.weights_zero) = std::pair(factors[1].load, factors[1].zero);
  } else if (!stage->reduction->fused || stage->buffer->type != kFloat32) {
    return std::nullopt;
  } else if (constants.contains(conv.image->buffer)) {
    std::swap(conv.image, conv.weights);
  }
  const Exprs& at = stage->indices;
  const Exprs& source = conv.image->args;
  if (conv.image.op() != Op::Load || conv.weights.op() != Op::Load || at.size() < 4 ||
      source.size() != at.size())
    return std::nullopt;
  conv.has_constant_weights = constants.contains(conv.weights->buffer);
  if (at.back().op() == Op::Var && stride_along(Polynomial::of(source.back()), at.back()) == 2)
    conv.stride = 2;
  for (const size_t dim : {at.size() - 2, at.size() - 1}) {
    const auto tap = std::ranges::find_if(conv.terms, [&](const Axis& axis) {
      return axis.domain.extent.as_int() == kTaps && at[dim].op() == Op::Var &&
             Polynomial::of(source[dim] - axis.var - at[dim] * conv.stride) == 0;
    });
    if (tap == conv.terms.end()) return std::nullopt;
    conv.taps.push_back(tap->var);
    conv.terms.erase(tap);
  }
  const std::vector<Var> plane = concat(slice(at, at.size() - 2), conv.taps);
  const auto is_apart = [&](const Expr& index) {
    return !uses_any(index, concat(plane, {at[0], at[1]}));
  };
  const bool is_plain =
      source[0] == at[0] && contains(axis_vars(conv.terms), source[1]) &&
      std::ranges::all_of(Convolution::depths(source), is_apart) &&
      !uses_any(conv.is_whole() ? cast(kInt32, conv.weights) - conv.weights_zero : conv.weights,
                concat({at[0]}, slice(at, 2))) &&
      product(axis_extents(conv.terms)).as_int();
  return is_plain ? std::optional(conv) : std::nullopt;
}

int choose_tile(const Convolution& conv, const Graph& graph, const Target& target) {
  const int64_t channels = std::min(conv.inputs(), conv.outputs());
  if (channels < kFewestChannels) return 1;
  const Exprs depths = Convolution::depths(conv.shape());
  const int64_t typical_side = kTypicalSideTimesChannels / channels;
  const auto side = [&](std::ptrdiff_t dim) {
    return conv.shape().end()[dim].as_int().value_or(std::max<int64_t>(typical_side, 7));
  };
  const auto slices = static_cast<double>(product(depths).as_int().value_or(kTypicalSlices));
  const auto terms = static_cast<double>(product(axis_extents(conv.terms)).as_int().value());
  const auto inputs = static_cast<double>(conv.inputs());
  const auto outputs = static_cast<double>(conv.outputs());
  const auto cost = [&](int tile) {
    const int bytes = tile == 1 ? 1 : 2;
    const Arithmetic how =
        conv.is_whole() ? Arithmetic{1.0 * bytes, best_rate(target, 8 * bytes)} : Arithmetic();
    const double tiles =
        slices * static_cast<double>(ceil_div(side(-2), tile) * ceil_div(side(-1), tile));
    const double fetch = kByteCost * how.weight_bytes;
    // Products of integers are too quick to hide all of the fetching behind them.
    const double per_weight = std::max(tiles / how.rate, fetch) +
                              (conv.is_whole() ? fetch / 2 : 0) +
                              (conv.has_constant_weights ? 0 : kFreshWeightCost);
    const double sums = per_weight * terms * outputs;
    if (tile == 1) return kTaps * kTaps * sums / (conv.is_whole() ? kLeastWholeGain : 1);
    const int products = Winograd(tile, conv.stride).products();
    return products * products *
           (sums + tiles * kTransformCost * (inputs * how.weight_bytes / 4 + outputs));
  };
  std::array tiles = {1, 2, 4};
  std::ranges::sort(tiles, {}, [&](int tile) { return std::pair(cost(tile), tile); });
  return *std::ranges::find_if(tiles, [&](int tile) {
    return tile == 1 || !conv.is_whole() || is_exact(conv, graph, tile);
  });
}

}  // namespace tw
