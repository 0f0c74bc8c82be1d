// Resize and Upsample.

#include "ops/resize.h"

#include "import/onnx/operators/formulas.h"

namespace tw::onnx {
namespace {

/// The choices are in the order of their enums.
ResizeOptions resize_options(NodeView& node) {
  ResizeOptions how{
      .filter = static_cast<Filter>(choice_of(node, "mode", {"nearest", "linear", "cubic"})),
      .mapping = CoordinateMapping::Asymmetric,
      .rounding = NearestRounding::DownUnlessShrinking,
      .aspect_ratio = static_cast<AspectRatio>(
          choice_of(node, "keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"})),
      .cubic_coefficient = node.real("cubic_coeff_a", -0.75),
      .excludes_outside = node.integer("exclude_outside", 0) != 0,
      .antialiases = node.integer("antialias", 0) != 0,
      .extrapolation = node.real("extrapolation_value", 0)};
  if (node.opset < 11) return how;
  how.mapping = static_cast<CoordinateMapping>(
      choice_of(node, "coordinate_transformation_mode",
                {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                 "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"}));
  how.rounding = static_cast<NearestRounding>(choice_of(
      node, "nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}));
  return how;
}

/// The elements of an input, or none if it is absent.
Exprs floats_at(NodeView& node, size_t position) {
  if (!node.has_input(position)) return {};
  const Buffer& list = node.input(position);
  require_rank(list, 1, 1, "a list of scales or bounds");
  const std::optional<int64_t> count = list->shape[0].as_int();
  if (!count || *count > 2 * std::ssize(node.input(0)->shape))
    fail("input {} must have a fixed length that suits the rank", position);
  return map(axis_range(0, static_cast<size_t>(*count)),
             [&](size_t i) { return node.graph.fold(list[{i}]); });
}

Outputs resize_of(NodeView& node) {
  const Buffer& x = node.input(0);
  const ResizeOptions how = resize_options(node);
  const Axes axes =
      node.has("axes") ? resolve_axes(node.integers("axes"), x.rank()) : axis_range(0, x.rank());
  const Exprs scales = node.has("scales")
                           ? map(node.reals("scales"), [](float s) { return Expr(s); })
                           : floats_at(node, node.opset < 11 ? 1 : 2);
  const Exprs sizes = node.has_input(3) ? node.graph.read_sizes(node.input(3)) : Exprs();
  if (scales.size() + sizes.size() != axes.size() || (!scales.empty() && !sizes.empty()))
    fail("either the scales or the sizes must be given, one for each of {} axes", axes.size());
  const bool crops = how.mapping == CoordinateMapping::Crop;
  const Exprs region = crops ? floats_at(node, 1) : Exprs();
  if (crops && region.size() != 2 * axes.size())
    fail("'roi' must hold a start and an end for each axis");
  return resize(node.graph, x, {axes, scales, sizes, region}, how);
}

}  // namespace

OperatorTable resize_operators() { return {{"Resize", resize_of}, {"Upsample", resize_of}}; }

}  // namespace tw::onnx
