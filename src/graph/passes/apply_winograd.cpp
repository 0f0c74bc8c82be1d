#include <utility>

#include "arith/analyzer.h"
#include "graph/passes/passes.h"
#include "graph/passes/winograd.h"
#include "ir/tables.h"
#include "ir/traverse.h"
#include "ir/usage.h"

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
/// The depth that a symbolic volume is taken to have.
constexpr int64_t kTypicalSlices = 4;

/// out[n, o, z, y, x] = sum of image[n, c, f(z, dz), s y + dy, s x + dx] * weights(o, c, dz, dy,
/// dx), with 3x3 taps dy and dx and a stride s of 1 or 2. There may be any number of depths z, and
/// each has any window f.
struct Convolution {
  Stage stage;
  /// Loads.
  Expr image;
  Expr weights;
  /// dy and dx.
  std::vector<Var> taps;
  /// The other reduce axes: dz, and c.
  std::vector<Axis> terms;
  int stride = 1;

  const Exprs& shape() const { return stage.buffer->shape; }
  /// The extents of z in a shape, or the indices there.
  static Exprs depths(const Exprs& all) { return slice(all, 2, all.size() - 2); }
  int64_t inputs() const { return image->buffer->shape[1].as_int().value_or(0); }
  int64_t outputs() const { return shape()[1].as_int().value_or(0); }
};

std::optional<Convolution> match_convolution(const Node& node, const std::set<Buffer>& constants) {
  const std::optional<Stage> stage = node.stage();
  if (!stage || !stage->reduction || !stage->reduction->fused || stage->buffer->type != kFloat32 ||
      constants.contains(stage->buffer))
    return std::nullopt;
  Convolution conv{*stage, stage->term().arg(0), stage->term().arg(1), {}, stage->reduce};
  if (constants.contains(conv.image->buffer)) std::swap(conv.image, conv.weights);
  const Exprs& at = stage->indices;
  const Exprs& source = conv.image->args;
  if (conv.image.op() != Op::Load || conv.weights.op() != Op::Load || at.size() < 4 ||
      source.size() != at.size() || !constants.contains(conv.weights->buffer))
    return std::nullopt;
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
  const bool is_plain = source[0] == at[0] && contains(axis_vars(conv.terms), source[1]) &&
                        std::ranges::all_of(Convolution::depths(source), is_apart) &&
                        !uses_any(conv.weights, concat({at[0]}, slice(at, 2))) &&
                        product(axis_extents(conv.terms)).as_int();
  return is_plain ? std::optional(conv) : std::nullopt;
}

/// The side of the cheapest output tile, or 1 for the direct sum. The choice changes bits, so it
/// looks at neither the target nor the batch.
int choose_tile(const Convolution& conv) {
  const int64_t channels = std::min(conv.inputs(), conv.outputs());
  if (channels < kFewestChannels) return 1;
  const Exprs depths = Convolution::depths(conv.shape());
  const int64_t typical_side = kTypicalSideTimesChannels / channels;
  const auto side = [&](std::ptrdiff_t dim) {
    return conv.shape().end()[dim].as_int().value_or(std::max<int64_t>(typical_side, 7));
  };
  const auto slices = static_cast<double>(product(depths).as_int().value_or(kTypicalSlices));
  const auto terms = static_cast<double>(product(axis_extents(conv.terms)).as_int().value());
  const auto cost = [&](int tile) {
    const double tiles =
        slices * static_cast<double>(ceil_div(side(-2), tile) * ceil_div(side(-1), tile));
    const double sums =
        std::max<double>(tiles, kRowsAtMemorySpeed) * terms * static_cast<double>(conv.outputs());
    const double transforms =
        tile == 1 ? 0
                  : tiles * static_cast<double>(kTransformCost * (conv.inputs() + conv.outputs()));
    const int products = tile == 1 ? kTaps : Winograd(tile, conv.stride).products();
    return products * products * (sums + transforms);
  };
  return std::ranges::min({1, 2, 4}, {}, cost);
}

/// In the shapes below, `plane` stands for the batch and the depths.
class Rewriter {
 public:
  Rewriter(Graph& graph, const Convolution& conv, int tile, std::vector<std::string> origins)
      : graph_(graph),
        conv_(conv),
        form_(tile, conv.stride),
        origins_(std::move(origins)),
        across_(Analyzer().simplify(ceil_div(conv.shape().back(), tile))),
        tiles_(Analyzer().simplify(ceil_div(conv.shape().end()[-2], tile) * across_)) {}

  void add_nodes() {
    const Buffer weights = transform_weights();
    const Buffer tiles = transform_products(multiply(transform_inputs(), weights));
    const int tile = form_.outputs();
    const Buffer& output = conv_.stage.buffer;
    const Definition image = define(output->name, output->shape, [&](const Exprs& at) {
      const Expr& y = at.end()[-2];
      const Expr& x = at.back();
      return tiles[concat(plane_of(at),
                          {y / tile * across_ + x / tile, y % tile, x % tile, at[1]})];
    });
    graph_.nodes.push_back(Node::make(origins_, redirect(image.nest, image.buffer, output)));
  }

 private:
  std::string name(const char* part) const { return conv_.stage.buffer->name + "_" + part; }

  Buffer add(const Definition& definition) {
    graph_.nodes.push_back(Node::make(origins_, definition.nest));
    return definition.buffer;
  }

  /// The batch and the depths, of an image's shape or indices.
  static Exprs plane_of(const Exprs& all) { return concat({all[0]}, Convolution::depths(all)); }

  /// An index of (batch, a, b, depths, tile, channel), which keeps each product's rows together.
  static Exprs spread(const Exprs& plane, const Expr& a, const Expr& b, const Expr& tile,
                      const Expr& channel) {
    return concat(concat({plane[0], a, b}, slice(plane, 1)), {tile, channel});
  }
  static Exprs plane_in_spread(const Exprs& at) {
    return concat({at[0]}, slice(at, 3, at.size() - 2));
  }

  /// A stage of the shape (plane, tile, rows, columns, channel).
  Buffer add_tiles(const char* part, const Exprs& plane, const Exprs& rest,
                   const std::function<Expr(const Exprs& plane, const Exprs& at)>& element) {
    return add(define(name(part), concat(concat(plane, {tiles_}), rest), [&](const Exprs& at) {
      return element(slice(at, 0, plane.size()), slice(at, plane.size()));
    }));
  }

  /// `element(0)` up to `element(products - 1)`.
  Exprs line(const std::function<Expr(int)>& element) const {
    Exprs values;
    for (int i = 0; i < form_.products(); ++i) values.push_back(element(i));
    return values;
  }

  /// (a, b, terms, output)
  Buffer transform_weights() {
    const int side = form_.products();
    const Tensor matrix = Tensor::uninitialized(kFloat32, {side, side, kTaps, kTaps});
    for (int i = 0; i < matrix.size(); ++i) {
      matrix.set(i, static_cast<float>(form_.filter_weight(i / 9 / side, i / 3 % 3) *
                                       form_.filter_weight(i / 9 % side, i % 3)));
    }
    const Buffer factors(name("filter_transform"), kFloat32, {side, side, kTaps, kTaps});
    graph_.constants[factors] = matrix;
    const Exprs shape = concat(concat({side, side}, axis_extents(conv_.terms)), {conv_.outputs()});
    const std::vector<Var> axes =
        concat(concat(axis_vars(conv_.terms), {conv_.stage.indices[1]}), conv_.taps);
    return add(define_reduction(name("weights"), shape, Reducer::Sum, {kTaps, kTaps},
                                [&](const Exprs& at, const Exprs& tap) {
                                  return factors[{at[0], at[1], tap[0], tap[1]}] *
                                         substitute(conv_.weights,
                                                    zip_vars(axes, concat(slice(at, 2), tap)));
                                }));
  }

  /// Spread, over the input's channels.
  Buffer transform_inputs() {
    const int side = form_.products();
    const int step = form_.outputs() * conv_.stride;
    const Buffer& image = conv_.image->buffer;
    const Exprs planes = plane_of(image->shape);
    const Buffer columns = add_tiles(
        "input_columns", planes, {side, side, conv_.inputs()},
        [&](const Exprs& plane, const Exprs& at) {
          return make_table(at[1], form_.transform_input(line([&](int i) {
            // The last tiles may overhang the image.
            const Expr y = at[0] / across_ * step + i;
            const Expr x = at[0] % across_ * step + at[2];
            return select(lt(y, image->shape.end()[-2]) & lt(x, image->shape.back()),
                          image[concat(concat({plane[0], at[3]}, slice(plane, 1)), {y, x})], 0.0);
          })));
        });
    return add(define(
        name("inputs"), spread(planes, side, side, tiles_, conv_.inputs()), [&](const Exprs& at) {
          return make_table(at[2], form_.transform_input(line([&](int i) {
            return columns[concat(plane_in_spread(at), {at.end()[-2], at[1], i, at.back()})];
          })));
        }));
  }

  /// Spread, over the output's channels.
  Buffer multiply(const Buffer& inputs, const Buffer& weights) {
    const int side = form_.products();
    const std::vector<Var> axes = concat(plane_of(conv_.stage.indices), axis_vars(conv_.terms));
    return add(define_reduction(
        name("products"), spread(plane_of(conv_.shape()), side, side, tiles_, conv_.outputs()),
        Reducer::Sum, axis_extents(conv_.terms), [&](const Exprs& at, const Exprs& term) {
          const Exprs source =
              substitute(conv_.image->args, zip_vars(axes, concat(plane_in_spread(at), term)));
          return inputs[spread(plane_of(source), at[1], at[2], at.end()[-2], source[1])] *
                 weights[concat(concat({at[1], at[2]}, term), {at.back()})];
        }));
  }

  /// (plane, tile, y, x, output)
  Buffer transform_products(const Buffer& products) {
    const int tile = form_.outputs();
    const Exprs planes = plane_of(conv_.shape());
    const Buffer columns =
        add_tiles("output_columns", planes, {tile, form_.products(), conv_.outputs()},
                  [&](const Exprs& plane, const Exprs& at) {
                    return make_table(at[1], form_.transform_output(line([&](int i) {
                      return products[spread(plane, i, at[2], at[0], at[3])];
                    })));
                  });
    return add_tiles("tiles", planes, {tile, tile, conv_.outputs()},
                     [&](const Exprs& plane, const Exprs& at) {
                       return make_table(at[2], form_.transform_output(line([&](int i) {
                         return columns[concat(plane, {at[0], at[1], i, at[3]})];
                       })));
                     });
  }

  Graph& graph_;
  const Convolution& conv_;
  Winograd form_;
  std::vector<std::string> origins_;
  /// Tiles per row, and per plane.
  Expr across_;
  Expr tiles_;
};

}  // namespace

Graph apply_winograd(Graph graph, const ExactSums& exact) {
  const std::set<Buffer> constants = find_constant_values(graph);
  for (Node& node : std::exchange(graph.nodes, {})) {
    const std::optional<Convolution> conv = match_convolution(node, constants);
    const int tile = conv ? choose_tile(*conv) : 1;
    if (tile == 1 || exact.is_compared(conv->stage.buffer) ||
        exact.is_coarse(conv->weights->buffer)) {
      graph.nodes.push_back(std::move(node));
    } else {
      Rewriter(graph, *conv, tile, node.origins).add_nodes();
    }
  }
  return graph;
}

}  // namespace tw
