// Convolution and pooling.

#include "import/onnx/operators/network.h"

#include "ops/transposed.h"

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

Outputs conv_transpose(NodeView& node) {
  const Buffer& x = node.input(0);
  require_same_type(node.has_input(2) ? node.inputs() : std::vector{x, node.input(1)});
  require_rank(x, 3, SIZE_MAX, "the input");
  const size_t count = x.rank() - 2;
  const Window window = convolution_window(node, node.input(1));
  const Dims extra = node.integers("output_padding", Dims(count, 0));
  Dims wanted = node.integers("output_shape", Dims());
  if (wanted.size() == x.rank()) wanted = slice(wanted, 2);
  if (extra.size() != count || (!wanted.empty() && wanted.size() != count))
    fail("'output_padding' and 'output_shape' must cover {} spatial dimensions", count);
  return convolve_transposed(node.graph, x, node.input(1), node.optional_input(2), window,
                             node.integer("group", 1), {extra, wanted});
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
  return std::vector{peaks,
                     is_row_major ? positions : column_major_positions(graph, positions, x->shape)};
}

Outputs max_unpooling(NodeView& node) {
  GraphBuilder& graph = node.graph;
  const Buffer& x = node.input(0);
  require_rank(x, 3, SIZE_MAX, "the input");
  require_shape(graph, node.input(1), x->shape, "the indices");
  const Window window = pooling_window(node);
  validate(window, x.rank() - 2);
  return max_unpool(
      graph, x, node.input(1),
      node.has_input(2) ? graph.read_sizes(node.input(2)) : unpooled_shape(x, window));
}

}  // namespace

Window pooling_window(NodeView& node) {
  const Dims kernel = node.integers("kernel_shape");
  Window window = window_of(node, {kernel.begin(), kernel.end()});
  window.ceil_mode =
      node.integer("ceil_mode", 0) != 0 && node.text("auto_pad", "NOTSET") != "VALID";
  return window;
}

Buffer convolution_of(NodeView& node) {
  const Buffer bias = node.optional_input(2);
  if (bias) require_same_type({node.input(0), bias});
  return convolve(node.graph, node.input(0), node.input(1), convolution_window(node, node.input(1)),
                  node.integer("group", 1), bias);
}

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
                             {node.integer("count_include_pad", 0) != 0});
       }},
      {"Col2Im", columns_to_image},
      {"Conv", convolution_of},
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
