#include <bit>
#include <cmath>
#include <numeric>
#include <utility>

#include "arith/analyzer.h"
#include "graph/passes/passes.h"
#include "graph/passes/winograd.h"
#include "graph/passes/winograd_choice.h"
#include "ir/tables.h"
#include "ir/traverse.h"
#include "ir/usage.h"

namespace tw {
namespace {

constexpr int64_t kWidestPanel = 32;

/// A whole result that is `scale` times too large, modulo 2^32. An odd factor has an inverse there.
Expr scaled_down(const Expr& sum, int scale) {
  const int twos = std::countr_zero(static_cast<unsigned>(scale));
  const auto odd = static_cast<uint32_t>(scale >> twos);
  // Each of Newton's steps doubles the bits that are right, of which there are three at first.
  uint32_t inverse = odd;
  for (int step = 0; step < 4; ++step) inverse *= 2 - odd * inverse;
  return make_adapted(Op::ShiftRight, {sum * make_const(kInt32, inverse), twos});
}

/// In the shapes below, `plane` stands for the batch and the depths.
class Rewriter {
 public:
  Rewriter(Graph& graph, const Convolution& conv, int tile, std::vector<std::string> origins)
      : graph_(graph),
        conv_(conv),
        form_(tile, conv.stride, conv.is_whole()),
        origins_(std::move(origins)),
        across_(Analyzer().simplify(ceil_div(conv.shape().back(), tile))),
        tiles_(Analyzer().simplify(ceil_div(conv.shape().end()[-2], tile) * across_)) {}

  void add_nodes() {
    const Buffer weights =
        conv_.has_constant_weights ? transform_weights() : transform_fresh_weights();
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
    const DType type = conv_.stage.buffer->type;
    const Tensor matrix = Tensor::uninitialized(type, {side, side, kTaps, kTaps});
    for (int i = 0; i < matrix.size(); ++i) {
      const double factor =
          form_.filter_weight(i / 9 / side, i / 3 % 3) * form_.filter_weight(i / 9 % side, i % 3);
      Scalar::of(type, conv_.is_whole() ? std::round(factor) : factor)
          .write(matrix.data() + int64_t{i} * type.bytes());
    }
    const Buffer factors(name("filter_transform"), type, {side, side, kTaps, kTaps});
    graph_.constants[factors] = matrix;
    const Exprs shape = concat(concat({side, side}, axis_extents(conv_.terms)), {conv_.outputs()});
    const std::vector<Var> axes =
        concat(concat(axis_vars(conv_.terms), {conv_.stage.indices[1]}), conv_.taps);
    const Expr weight =
        conv_.is_whole() ? cast(kInt32, conv_.weights) - conv_.weights_zero : conv_.weights;
    Buffer sums =
        add(define_reduction(name("weights"), shape, Reducer::Sum, {kTaps, kTaps},
                             [&](const Exprs& at, const Exprs& tap) {
                               return factors[{at[0], at[1], tap[0], tap[1]}] *
                                      substitute(weight, zip_vars(axes, concat(slice(at, 2), tap)));
                             }));
    if (!conv_.is_whole()) return sums;
    return add(
        define(name("shorts"), shape, [&](const Exprs& at) { return cast(kInt16, sums[at]); }));
  }

  /// The same for each call: in two passes, which is quicker but rounds twice, and straight into
  /// panels, which need no packing. (panel, a, b, terms, output)
  Buffer transform_fresh_weights() {
    const int side = form_.products();
    const int64_t width = std::gcd(conv_.outputs(), kWidestPanel) >= 8
                              ? std::gcd(conv_.outputs(), kWidestPanel)
                              : conv_.outputs();
    const auto shape = [&](int rows, int columns) {
      return concat(concat({conv_.outputs() / width, rows, columns}, axis_extents(conv_.terms)),
                    {width});
    };
    const std::vector<Var> axes =
        concat(concat(axis_vars(conv_.terms), conv_.taps), {conv_.stage.indices[1]});
    const Exprs by_taps =
        concat(concat({conv_.outputs() / width}, axis_extents(conv_.terms)), {kTaps, kTaps, width});
    const Buffer panels = add(define(name("panels"), by_taps, [&](const Exprs& at) {
      return substitute(conv_.weights, zip_vars(axes, concat(slice(at, 1, at.size() - 1),
                                                             {at[0] * width + at.back()})));
    }));
    const Buffer columns =
        add(define(name("weight_columns"), shape(side, kTaps), [&](const Exprs& at) {
          return make_table(at[1], form_.transform_filter([&](int tap) {
            return panels[concat(concat({at[0]}, slice(at, 3, at.size() - 1)),
                                 {tap, at[2], at.back()})];
          }));
        }));
    return add(define(name("weights"), shape(side, side), [&](const Exprs& at) {
      return make_table(at[2], form_.transform_filter([&](int tap) {
        return columns[concat({at[0], at[1], tap}, slice(at, 3))];
      }));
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
            Expr pixel = image[concat(concat({plane[0], at[3]}, slice(plane, 1)), {y, x})];
            if (conv_.is_whole()) pixel = cast(kInt16, pixel) - cast(kInt16, conv_.image_zero);
            return select(lt(y, image->shape.end()[-2]) & lt(x, image->shape.back()), pixel, 0.0);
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
          const DType type = conv_.stage.buffer->type;
          const Expr& width = weights->shape.back();
          const Exprs panel = conv_.has_constant_weights ? Exprs() : Exprs{at.back() / width};
          const Expr column = conv_.has_constant_weights ? at.back() : at.back() % width;
          return cast(type,
                      inputs[spread(plane_of(source), at[1], at[2], at.end()[-2], source[1])]) *
                 cast(type, weights[concat(concat(concat(panel, {at[1], at[2]}), term), {column})]);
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
    return add_tiles(
        "tiles", planes, {tile, tile, conv_.outputs()}, [&](const Exprs& plane, const Exprs& at) {
          Exprs results = form_.transform_output(
              line([&](int i) { return columns[concat(plane, {at[0], at[1], i, at[3]})]; }));
          if (conv_.is_whole())
            results = map(results, [&](const Expr& sum) {
              return scaled_down(sum, form_.scale() * form_.scale());
            });
          return make_table(at[2], results);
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

Graph apply_winograd(Graph graph, const Target& target, const ExactSums& exact) {
  const std::set<Buffer> constants = find_constant_values(graph);
  for (Node& node : std::exchange(graph.nodes, {})) {
    const std::optional<Convolution> conv = match_convolution(node, constants);
    const int tile = conv ? choose_tile(*conv, graph, target) : 1;
    if (tile == 1 || (!conv->is_whole() && (exact.is_compared(conv->stage.buffer) ||
                                            exact.is_coarse(conv->weights->buffer)))) {
      graph.nodes.push_back(std::move(node));
    } else {
      Rewriter(graph, *conv, tile, node.origins).add_nodes();
    }
  }
  return graph;
}

}  // namespace tw
