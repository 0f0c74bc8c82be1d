// Convolution and pooling.

#include "import/onnx/operators/network.h"

#include "import/onnx/operators/formulas.h"
#include "ops/formulas.h"
#include "ops/movement.h"
#include "ops/reductions.h"
#include "ops/transposed.h"
#include "ops/updates.h"

namespace tw::onnx {
namespace {

Window window_of(NodeView& node, Exprs kernel) {
  const size_t count = kernel.size();
  const std::string mode = node.text("auto_pad", "NOTSET");
  Dims pads = node.integers("pads", Dims(2 * count, 0));
  if (mode == "VALID") pads.assign(2 * count, 0);
  Window window{std::move(kernel), node.integers("strides", Dims(count, 1)),
                node.integers("dilations", Dims(count, 1)), slice(pads, 0, count),
                slice(pads, count)};
  if (mode == "SAME_UPPER" || mode == "SAME_LOWER") {
    window.padding = mode == "SAME_UPPER" ? Padding::SameUpper : Padding::SameLower;
  } else if (mode != "NOTSET" && mode != "VALID" && !mode.empty()) {
    fail("'auto_pad' must be NOTSET, VALID, SAME_UPPER or SAME_LOWER, not '{}'", mode);
  }
  return window;
}

Window pooling_window(NodeView& node) {
  const Dims kernel = node.integers("kernel_shape");
  Window window = window_of(node, {kernel.begin(), kernel.end()});
  window.ceil_mode =
      node.integer("ceil_mode", 0) != 0 && node.text("auto_pad", "NOTSET") != "VALID";
  return window;
}

Outputs conv(NodeView& node) {
  const Buffer y = convolve(node.graph, node.input(0), node.input(1),
                            convolution_window(node, node.input(1)), node.integer("group", 1));
  return node.has_input(2) ? along_axis(node.graph, Op::Add, y, node.input(2), 1) : y;
}

Outputs conv_transpose(NodeView& node) {
  const Buffer& x = node.input(0);
  require_same_type(node.has_input(2) ? node.inputs() : std::vector{x, node.input(1)});
  require_rank(x, 3, SIZE_MAX, "the input");
  const size_t count = x.rank() - 2;
  const Window window = convolution_window(node, node.input(1));
  validate(window, count);
  const Dims extra = node.integers("output_padding", Dims(count, 0));
  Dims wanted = node.integers("output_shape", Dims());
  if (wanted.size() == x.rank()) wanted = slice(wanted, 2);
  if (extra.size() != count || (!wanted.empty() && wanted.size() != count))
    fail("'output_padding' and 'output_shape' must cover {} spatial dimensions", count);
  require_extents(node.graph, {extra.begin(), extra.end()});
  Exprs before;
  Exprs space;
  for (size_t dim = 0; dim < count; ++dim) {
    const Expr spread = x->shape[dim + 2] * window.strides[dim];
    const Expr full = spread - window.strides[dim] +
                      (window.kernel[dim] - 1) * window.dilations[dim] + 1 + extra[dim];
    if (wanted.empty() && window.padding == Padding::Explicit) {
      before.emplace_back(window.before[dim]);
      space.push_back(node.graph.simplify(full - window.before[dim] - window.after[dim]));
      continue;
    }
    space.push_back(wanted.empty() ? spread : wanted[dim]);
    const Expr excess = maximum(full - space.back(), 0);
    before.push_back(node.graph.simplify(
        window.padding == Padding::SameUpper ? excess / 2 : excess - excess / 2));
  }
  return convolve_transposed(node.graph, x, node.input(1),
                             node.has_input(2) ? node.input(2) : Buffer(), window,
                             node.integer("group", 1), before, space);
}

Outputs causal_conv(NodeView& node) {
  GraphBuilder& graph = node.graph;
  const Buffer& x = node.input(0);
  require_rank(x, 3, 3, "the input");
  require_rank(node.input(1), 3, 3, "the weights");
  require_same_type({x, node.input(1)});
  const Expr& taps = node.input(1)->shape[2];
  require_shape(graph, node.input(1), {x->shape[1], 1, taps}, "the weights");
  const int64_t dilation = node.integer("dilation", 1);
  graph.require(Expr(dilation > 0 && dilation <= INT32_MAX) & lt(0, taps),
                "the dilation and the kernel's extent must be positive");
  const Expr history = (taps - 1) * dilation;
  if (node.has_input(3))
    require_shape(graph, node.input(3), with_items(x->shape, {2}, {history}), "the past state");
  const Buffer whole = node.has_input(3)
                           ? concatenate(graph, {node.input(3), x}, 2)
                           : pad(graph, x, {0, 0, history}, {0, 0, 0}, make_const(x->type, 0));
  const DType wide = accumulator_type(x->type);
  Buffer y = graph.reduce(x->shape, Reducer::Sum, {taps}, [&](const Exprs& at, const Exprs& k) {
    return cast(wide, whole[{at[0], at[1], at[2] + k[0] * dilation}]) *
           cast(wide, node.input(1)[{at[1], 0, k[0]}]);
  });
  if (node.has_input(2)) y = along_axis(graph, Op::Add, y, node.input(2), 1);
  if (choice_of(node, "activation", {"none", "silu", "swish"}) != 0)
    y = elementwise(graph, {y}, [](const Exprs& v) { return v[0] * sigmoid(v[0]); });
  return std::vector{convert(graph, y, x->type), cut(graph, whole, {{2, x->shape[2], history}})};
}

Outputs columns_to_image(NodeView& node) {
  const Exprs kernel = node.graph.read_sizes(node.input(2));
  require_extents(node.graph, kernel);
  return fold_columns(node.graph, node.input(0), window_of(node, kernel),
                      node.graph.read_sizes(node.input(1)));
}

Outputs max_pooling(NodeView& node) {
  GraphBuilder& graph = node.graph;
  const Buffer& x = node.input(0);
  const Window window = pooling_window(node);
  const bool is_row_major = node.integer("storage_order", 0) == 0;
  const Buffer peaks = max_pool(graph, x, window);
  if (node.output_count() < 2) return peaks;
  const Buffer positions = peak_positions(graph, x, peaks, window);
  if (is_row_major) return std::vector{peaks, positions};
  Axes order = axis_range(0, x.rank());
  std::reverse(order.begin() + 2, order.end());
  return std::vector{peaks, elementwise(graph, {positions}, [&](const Exprs& v) {
                       return flatten_index(take(unflatten_index(v[0], x->shape), order),
                                            take(x->shape, order));
                     })};
}

Outputs max_unpooling(NodeView& node) {
  GraphBuilder& graph = node.graph;
  const Buffer& x = node.input(0);
  require_rank(x, 3, SIZE_MAX, "the input");
  require_shape(graph, node.input(1), x->shape, "the indices");
  const Window window = pooling_window(node);
  validate(window, x.rank() - 2);
  Exprs shape = x->shape;
  for (size_t dim = 0; dim + 2 < x.rank(); ++dim) {
    shape[dim + 2] = (shape[dim + 2] - 1) * window.strides[dim] + window.kernel[dim] -
                     window.before[dim] - window.after[dim];
  }
  if (node.has_input(2)) shape = graph.read_sizes(node.input(2));
  require_extents(graph, shape);
  shape = graph.checked_shape(shape);
  const Buffer zeros =
      graph.compute({product(shape)}, [&](const Exprs&) { return make_const(x->type, 0); });
  const Buffer flat = scatter_elements(graph, zeros, reshape(graph, node.input(1), {x.size()}),
                                       reshape(graph, x, {x.size()}), 0, Merge::Replace);
  return reshape(graph, flat, shape);
}

}  // namespace

Window convolution_window(NodeView& node, const Buffer& weights) {
  const Exprs kernel = slice(weights->shape, 2);
  const std::optional<Dims> actual = static_dims(kernel);
  if (const Dims stated = node.integers("kernel_shape", Dims());
      actual && !stated.empty() && stated != *actual) {
    fail("'kernel_shape' is {}, but the weights have a kernel of {}", format_dims(stated),
         format_dims(*actual));
  }
  return window_of(node, kernel);
}

OperatorTable network_operators() {
  return {
      {"AveragePool",
       [](NodeView& node) {
         return average_pool(node.graph, node.input(0), pooling_window(node),
                             node.integer("count_include_pad", 0) != 0);
       }},
      {"CausalConvWithState", causal_conv},
      {"Col2Im", columns_to_image},
      {"Conv", conv},
      {"ConvTranspose", conv_transpose},
      {"LpPool",
       [](NodeView& node) {
         return norm_pool(node.graph, node.input(0), pooling_window(node), node.integer("p", 2));
       }},
      {"MaxPool", max_pooling},
      {"MaxUnpool", max_unpooling},
  };
}

}  // namespace tw::onnx
