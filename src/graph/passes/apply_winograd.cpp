#include <utility>

#include "arith/analyzer.h"
#include "graph/passes/passes.h"
#include "graph/passes/winograd.h"
#include "ir/tables.h"
#include "ir/traverse.h"

namespace tw {
namespace {

constexpr int64_t kTaps = 3;
constexpr int64_t kFewestChannels = 16;
/// With fewer rows than this, a contraction is bound by reading its weights, not by arithmetic.
constexpr int64_t kRowsAtMemorySpeed = 16;
/// Transforming one element, in multiply-adds.
constexpr int64_t kTransformCost = 12;
/// The side that a symbolic image is taken to have, times its number of channels.
constexpr int64_t kTypicalSideTimesChannels = 4096;

/// out[n, o, y, x] = sum of image[n, c, y + dy, x + dx] * weights[o, c, dy, dx], with 3x3 taps.
struct Convolution {
  Buffer image;
  Buffer weights;
  Buffer output;
  int64_t inputs = 0;
  int64_t outputs = 0;
};

std::optional<Convolution> match_convolution(const Node& node, const std::set<Buffer>& constants) {
  const std::optional<Stage> stage = node.stage();
  if (!stage || !stage->reduction || !stage->reduction->fused || stage->buffer->type != kFloat32)
    return std::nullopt;
  if (stage->indices.size() != 4 || stage->reduce.size() != 3) return std::nullopt;
  const Expr& image = stage->term().arg(0);
  const Expr& weights = stage->term().arg(1);
  const Exprs& at = stage->indices;
  const Exprs tap = axis_vars(stage->reduce);
  const Exprs extents = axis_extents(stage->reduce);
  if (image.op() != Op::Load ||
      image->args != Exprs{at[0], tap[2], at[2] + tap[0], at[3] + tap[1]} ||
      weights.op() != Op::Load || weights->args != Exprs{at[1], tap[2], tap[0], tap[1]} ||
      extents[0].as_int() != kTaps || extents[1].as_int() != kTaps ||
      !constants.contains(weights->buffer) || constants.contains(stage->buffer)) {
    return std::nullopt;
  }
  return Convolution{image->buffer, weights->buffer, stage->buffer, extents[2].as_int().value_or(0),
                     stage->buffer->shape[1].as_int().value_or(0)};
}

/// The side of the cheapest output tile, or 1 for the direct sum. The choice changes bits, so it
/// looks at neither the target nor the batch.
int choose_tile(const Convolution& conv) {
  const int64_t channels = std::min(conv.inputs, conv.outputs);
  if (channels < kFewestChannels) return 1;
  const auto side = [&](size_t dim) {
    return conv.output->shape[dim].as_int().value_or(
        std::max<int64_t>(kTypicalSideTimesChannels / channels, 7));
  };
  const auto cost = [&](int tile) {
    const auto tiles = static_cast<double>(ceil_div(side(2), tile) * ceil_div(side(3), tile));
    const double sums = std::max<double>(tiles, kRowsAtMemorySpeed) *
                        static_cast<double>(conv.inputs * conv.outputs);
    const double transforms =
        tile == 1 ? 0 : tiles * static_cast<double>(kTransformCost * (conv.inputs + conv.outputs));
    return (tile + 2) * (tile + 2) * (sums + transforms);
  };
  return std::ranges::min({1, 2, 4}, {}, cost);
}

class Rewriter {
 public:
  Rewriter(Graph& graph, const Convolution& conv, int tile, std::vector<std::string> origins)
      : graph_(graph),
        conv_(conv),
        form_(tile),
        origins_(std::move(origins)),
        batch_(conv.output->shape[0]),
        across_(Analyzer().simplify(ceil_div(conv.output->shape[3], tile))),
        tiles_(Analyzer().simplify(ceil_div(conv.output->shape[2], tile) * across_)) {}

  void add_nodes() {
    const int side = form_.products();
    const Buffer weights = transform_weights();
    const Buffer inputs = transform_inputs();
    const Buffer products = add(define_reduction(
        name("products"), {batch_, side, side, tiles_, conv_.outputs}, Reducer::Sum, {conv_.inputs},
        [&](const Exprs& at, const Exprs& c) {
          return inputs[{at[0], at[1], at[2], at[3], c[0]}] * weights[{at[1], at[2], c[0], at[4]}];
        }));
    const Buffer tiles = transform_products(products);
    const int tile = form_.outputs();
    const Definition image = define(conv_.output->name, conv_.output->shape, [&](const Exprs& at) {
      return tiles[{at[0], at[2] / tile * across_ + at[3] / tile, at[2] % tile, at[3] % tile,
                    at[1]}];
    });
    graph_.nodes.push_back(Node::make(origins_, redirect(image.nest, image.buffer, conv_.output)));
  }

 private:
  std::string name(const char* part) const { return conv_.output->name + "_" + part; }

  Buffer add(const Definition& definition) {
    graph_.nodes.push_back(Node::make(origins_, definition.nest));
    return definition.buffer;
  }

  /// `element(0)` up to `element(products - 1)`.
  Exprs line(const std::function<Expr(int)>& element) const {
    Exprs values;
    for (int i = 0; i < form_.products(); ++i) values.push_back(element(i));
    return values;
  }

  /// (a, b, input, output)
  Buffer transform_weights() {
    const int side = form_.products();
    const Tensor matrix = Tensor::uninitialized(kFloat32, {side, side, kTaps, kTaps});
    for (int i = 0; i < matrix.size(); ++i) {
      matrix.set(i, static_cast<float>(form_.filter_weight(i / 9 / side, i / 3 % 3) *
                                       form_.filter_weight(i / 9 % side, i % 3)));
    }
    const Buffer factors(name("filter_transform"), kFloat32, {side, side, kTaps, kTaps});
    graph_.constants[factors] = matrix;
    return add(define_reduction(name("weights"), {side, side, conv_.inputs, conv_.outputs},
                                Reducer::Sum, {kTaps, kTaps},
                                [&](const Exprs& at, const Exprs& tap) {
                                  return factors[{at[0], at[1], tap[0], tap[1]}] *
                                         conv_.weights[{at[3], at[2], tap[0], tap[1]}];
                                }));
  }

  /// (batch, a, b, tile, input)
  Buffer transform_inputs() {
    const int side = form_.products();
    const int tile = form_.outputs();
    const Buffer columns = add(define(
        name("input_columns"), {batch_, tiles_, side, side, conv_.inputs}, [&](const Exprs& at) {
          return make_table(at[2], form_.transform_input(line([&](int i) {
            // The last tiles may overhang the image.
            const Expr y = at[1] / across_ * tile + i;
            const Expr x = at[1] % across_ * tile + at[3];
            return select(lt(y, conv_.image->shape[2]) & lt(x, conv_.image->shape[3]),
                          conv_.image[{at[0], at[4], y, x}], 0.0);
          })));
        }));
    return add(
        define(name("inputs"), {batch_, side, side, tiles_, conv_.inputs}, [&](const Exprs& at) {
          return make_table(at[2], form_.transform_input(line([&](int i) {
            return columns[{at[0], at[3], at[1], i, at[4]}];
          })));
        }));
  }

  /// (batch, tile, y, x, output)
  Buffer transform_products(const Buffer& products) {
    const int tile = form_.outputs();
    const Buffer columns =
        add(define(name("output_columns"), {batch_, tiles_, tile, form_.products(), conv_.outputs},
                   [&](const Exprs& at) {
                     return make_table(at[2], form_.transform_output(line([&](int i) {
                       return products[{at[0], i, at[3], at[1], at[4]}];
                     })));
                   }));
    return add(
        define(name("tiles"), {batch_, tiles_, tile, tile, conv_.outputs}, [&](const Exprs& at) {
          return make_table(at[3], form_.transform_output(line([&](int i) {
            return columns[{at[0], at[1], at[2], i, at[4]}];
          })));
        }));
  }

  Graph& graph_;
  const Convolution& conv_;
  Winograd form_;
  std::vector<std::string> origins_;
  Expr batch_;
  /// Tiles per row, and per image.
  Expr across_;
  Expr tiles_;
};

}  // namespace

Graph apply_winograd(Graph graph, const ExactSums& exact) {
  const std::set<Buffer> constants = find_constant_values(graph);
  for (Node& node : std::exchange(graph.nodes, {})) {
    const std::optional<Convolution> conv = match_convolution(node, constants);
    const int tile = conv ? choose_tile(*conv) : 1;
    if (tile == 1 || exact.is_compared(conv->output) || exact.is_coarse(conv->weights)) {
      graph.nodes.push_back(std::move(node));
    } else {
      Rewriter(graph, *conv, tile, node.origins).add_nodes();
    }
  }
  return graph;
}

}  // namespace tw
