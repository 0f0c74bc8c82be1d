// Operators that sample an image at positions that are data.

#include "import/onnx/operators/formulas.h"
#include "import/onnx/operators/network.h"
#include "ops/roi_align.h"
#include "ops/warping.h"

namespace tw::onnx {
namespace {

Outputs affine_grid_of(NodeView& node) {
  return affine_grid(node.graph, node.input(0), node.graph.read_sizes(node.input(1)),
                     node.integer("align_corners", 0) != 0);
}

Outputs grid_sample_of(NodeView& node) {
  const bool aligns = node.integer("align_corners", 0) != 0;
  const size_t mode =
      choice_of(node, "mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});
  const Interpolation how{std::array{Filter::Linear, Filter::Linear, Filter::Nearest, Filter::Cubic,
                                     Filter::Cubic}[mode],
                          std::array{Border::Zero, Border::Edge,
                                     aligns ? Border::Reflect : Border::Symmetric}[choice_of(
                              node, "padding_mode", {"zeros", "border", "reflection"})]};
  return grid_sample(node.graph, node.input(0), node.input(1), how, aligns);
}

Outputs roi_align_of(NodeView& node) {
  const bool is_centred = node.opset >= 16 && choice_of(node, "coordinate_transformation_mode",
                                                        {"half_pixel", "output_half_pixel"}) == 0;
  return roi_align(node.graph, node.input(0), node.input(1), node.input(2),
                   {.height = node.integer("output_height", 1),
                    .width = node.integer("output_width", 1),
                    .sampling_ratio = node.integer("sampling_ratio", 0),
                    .scale = node.real("spatial_scale", 1),
                    .is_centred = is_centred,
                    .averages = choice_of(node, "mode", {"avg", "max"}) == 0});
}

Outputs deformable_conv(NodeView& node) {
  const Buffer& weights = node.input(1);
  const Deformation deformation{node.input(2), node.optional_input(4),
                                node.integer("offset_group", 1)};
  return convolve_deformed(node.graph, node.input(0), weights, node.optional_input(3),
                           convolution_window(node, weights), node.integer("group", 1),
                           deformation);
}

}  // namespace

OperatorTable sampling_operators() {
  return {{"AffineGrid", affine_grid_of},
          {"DeformConv", deformable_conv},
          {"GridSample", grid_sample_of},
          {"RoiAlign", roi_align_of}};
}

}  // namespace tw::onnx
