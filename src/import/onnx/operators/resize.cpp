// Resize and Upsample. Coordinates are worked out in float32, the type of the scales. Where sizes
// are given instead, the nearest element is found exactly, in integers.

#include "import/onnx/operators/formulas.h"
#include "ops/formulas.h"
#include "ops/reductions.h"
#include "ops/sampling.h"

namespace tw::onnx {
namespace {

enum class Mapping : std::uint8_t {
  HalfPixel,
  HalfPixelSymmetric,
  PytorchHalfPixel,
  AlignCorners,
  Asymmetric,
  HalfPixelForNearest,
  Crop,
};

enum class Rounding : std::uint8_t { HalfDown, HalfUp, Down, Up, DownUnlessShrinking };

struct Stretch {
  size_t axis = 0;
  Expr from;
  Expr to;
  Expr scale;
  /// The region to crop, as fractions of the axis.
  Expr start;
  Expr end;
  /// Whether the scale is exactly `to / from`.
  bool is_ratio = false;
};

class Resizer {
 public:
  explicit Resizer(NodeView& node)
      : node_(node),
        graph_(node.graph),
        x_(node.input(0)),
        real_(x_->type == kFloat64 ? kFloat64 : kFloat32),
        filter_(static_cast<Filter>(choice_of(node, "mode", {"nearest", "linear", "cubic"}))),
        cubic_coefficient_(node.real("cubic_coeff_a", -0.75)),
        excludes_outside_(node.integer("exclude_outside", 0) != 0),
        antialiases_(node.integer("antialias", 0) != 0),
        extrapolation_(node.real("extrapolation_value", 0)) {
    if (node.opset < 11) return;
    mapping_ = static_cast<Mapping>(
        choice_of(node, "coordinate_transformation_mode",
                  {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                   "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"}));
    rounding_ = static_cast<Rounding>(choice_of(
        node, "nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}));
  }

  Buffer run() {
    const std::vector<Stretch> stretches =
        filter(read_stretches(), [&](const Stretch& each) { return !changes_nothing(each); });
    if (stretches.empty()) return x_;
    Buffer y = filter_ == Filter::Nearest ? pick(stretches) : blend(stretches);
    if (mapping_ != Mapping::Crop) return y;
    return graph_.compute(y->shape, [&](const Exprs& at) {
      Expr inside = true;
      for (const Stretch& each : stretches) {
        const Expr source = coordinate(each, at[each.axis]);
        inside = inside & le(0.0, source) & le(source, real(each.from - 1));
      }
      return select(inside, y[at], make_const(y->type, extrapolation_));
    });
  }

 private:
  Expr real(const Expr& e) const { return cast(real_, e); }

  /// The elements of an input, or none if it is absent.
  Exprs floats(size_t position) const {
    if (!node_.has_input(position)) return {};
    const Buffer& list = node_.input(position);
    require_rank(list, 1, 1, "a list of scales or bounds");
    const std::optional<int64_t> count = list->shape[0].as_int();
    if (!count || *count > 2 * std::ssize(x_->shape))
      fail("input {} must have a fixed length that suits the rank", position);
    return map(axis_range(0, static_cast<size_t>(*count)),
               [&](size_t i) { return graph_.fold(list[{i}]); });
  }

  std::vector<Stretch> read_stretches() {
    const Axes axes = node_.has("axes") ? resolve_axes(node_.integers("axes"), x_.rank())
                                        : axis_range(0, x_.rank());
    const Exprs scales = node_.has("scales")
                             ? map(node_.reals("scales"), [](float s) { return Expr(s); })
                             : floats(node_.opset < 11 ? 1 : 2);
    const Exprs sizes = node_.has_input(3) ? graph_.read_sizes(node_.input(3)) : Exprs();
    if (scales.size() + sizes.size() != axes.size() || (!scales.empty() && !sizes.empty()))
      fail("either the scales or the sizes must be given, one for each of {} axes", axes.size());
    const Exprs region = mapping_ == Mapping::Crop ? floats(1) : Exprs(2 * axes.size(), 0.0);
    if (region.size() != 2 * axes.size()) fail("'roi' must hold a start and an end for each axis");
    std::vector<Stretch> stretches = map(axis_range(0, axes.size()), [&](size_t i) {
      Stretch each{axes[i], x_->shape[axes[i]], {},
                   {},      real(region[i]),    real(region[axes.size() + i])};
      sizes.empty() ? set_scale(each, scales[i]) : set_size(each, sizes[i]);
      return each;
    });
    const size_t policy =
        choice_of(node_, "keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
    if (policy == 0 || sizes.empty()) return stretches;
    Expr common = stretches[0].scale;
    for (const Stretch& each : stretches)
      common = make_op(policy == 1 ? Op::Min : Op::Max, {common, each.scale});
    for (Stretch& each : stretches) {
      each.scale = common;
      each.is_ratio = false;
      each.to = whole_size(graph_, common * real(each.from) + 0.5);
    }
    return stretches;
  }

  void set_scale(Stretch& stretch, const Expr& scale) {
    graph_.require(lt(0.0, scale), "the scales must be positive");
    stretch.scale = real(scale);
    const std::optional<int64_t> factor = whole_factor(stretch);
    stretch.to = factor ? stretch.from * *factor
                        : whole_size(graph_, cast(kFloat32, scale) * cast(kFloat32, stretch.from));
  }

  void set_size(Stretch& stretch, const Expr& size) {
    graph_.require(le(0, size), "one of the sizes is {}", {size});
    stretch.to = graph_.simplify(size);
    stretch.is_ratio = true;
    const Expr factor = exact_quotient(graph_, stretch.to, stretch.from);
    stretch.scale = factor && factor.as_int() > 0 ? real(factor) : real(size) / real(stretch.from);
  }

  static std::optional<int64_t> whole_factor(const Stretch& stretch) {
    const Expr& scale = stretch.scale;
    if (scale.op() != Op::Const || scale != round_down(scale)) return std::nullopt;
    const int64_t factor = cast(kIndex, scale).as_int().value();
    return factor > 0 && factor <= INT32_MAX ? std::optional(factor) : std::nullopt;
  }

  bool changes_nothing(const Stretch& stretch) const {
    const bool is_whole = stretch.start == real(0) && stretch.end == real(1);
    return whole_factor(stretch) == 1 && (mapping_ != Mapping::Crop || is_whole);
  }

  /// Where the element `index` of the result lies in the input.
  Expr coordinate(const Stretch& stretch, const Expr& index) const {
    const Expr i = real(index);
    Expr centre = (i + 0.5) / stretch.scale;
    const Expr last = real(stretch.from - 1);
    const Expr steps = real(stretch.to - 1);
    const Expr is_single = eq(stretch.to, 1);
    switch (mapping_) {
      case Mapping::HalfPixel: return centre - 0.5;
      case Mapping::HalfPixelSymmetric: {
        const Expr covered = real(stretch.to) / (stretch.scale * real(stretch.from));
        return real(stretch.from) * 0.5 * (1.0 - covered) + centre - 0.5;
      }
      case Mapping::PytorchHalfPixel: return select(is_single, 0.0, centre - 0.5);
      case Mapping::AlignCorners: return select(is_single, 0.0, i * last / steps);
      case Mapping::Asymmetric: return i / stretch.scale;
      case Mapping::HalfPixelForNearest: return centre;
      default:
        return select(is_single, (stretch.start + stretch.end) * 0.5 * last,
                      stretch.start * last + i * (stretch.end - stretch.start) * last / steps);
    }
  }

  /// The same as a numerator and a denominator, for a scale that is a ratio.
  std::pair<Expr, Expr> exact_coordinate(const Stretch& stretch, const Expr& i) const {
    const Expr centre = (i * 2 + 1) * stretch.from;
    const Expr twice = stretch.to * 2;
    switch (mapping_) {
      case Mapping::PytorchHalfPixel:
        return {select(eq(stretch.to, 1), 0, centre - stretch.to), twice};
      case Mapping::AlignCorners: return {i * (stretch.from - 1), maximum(stretch.to - 1, 1)};
      case Mapping::Asymmetric: return {i * stretch.from, stretch.to};
      case Mapping::HalfPixelForNearest: return {centre, twice};
      default: return {centre - stretch.to, twice};
    }
  }

  Expr nearest(const Stretch& stretch, const Expr& index) const {
    if (!stretch.is_ratio || mapping_ == Mapping::Crop)
      return cast(kIndex, rounded(stretch, coordinate(stretch, index)));
    const auto [top, bottom] = exact_coordinate(stretch, index);
    switch (rounding_) {
      case Rounding::HalfDown: return ceil_div(top * 2 - bottom, bottom * 2);
      case Rounding::HalfUp: return (top * 2 + bottom) / (bottom * 2);
      case Rounding::Up: return ceil_div(top, bottom);
      default: return top / bottom;
    }
  }

  Expr rounded(const Stretch& stretch, const Expr& x) const {
    // A scale such as 1.3 is itself rounded, so a coordinate this near to a tie counts as one.
    constexpr double kTie = 1e-6;
    Expr down = round_down(x);
    switch (rounding_) {
      case Rounding::HalfDown: return select(le(x - down, 0.5 + kTie), down, down + 1.0);
      case Rounding::HalfUp: return select(lt(x - down, 0.5 - kTie), down, down + 1.0);
      case Rounding::Down: return down;
      case Rounding::Up: return round_up(x);
      default: return select(lt(stretch.scale, 1.0), round_up(x), down);
    }
  }

  /// Whether a whole scale just repeats each element.
  bool repeats() const {
    if (rounding_ == Rounding::HalfDown || rounding_ == Rounding::HalfUp)
      return mapping_ < Mapping::AlignCorners;
    return rounding_ != Rounding::Up &&
           (mapping_ == Mapping::Asymmetric || mapping_ == Mapping::HalfPixelForNearest);
  }

  Buffer pick(const std::vector<Stretch>& stretches) {
    Exprs shape = x_->shape;
    std::map<size_t, Buffer> tables;
    for (const Stretch& each : stretches) {
      shape[each.axis] = each.to;
      if (repeats() && whole_factor(each)) continue;
      graph_.require(lt(0, each.from) | eq(each.to, 0), "cannot sample an empty axis");
      tables[each.axis] = graph_.compute({each.to}, [&](const Exprs& at) {
        const Expr source = select(eq(each.scale, 1.0) & Expr(mapping_ != Mapping::Crop), at[0],
                                   nearest(each, at[0]));
        return clamp(source, 0, each.from - 1);
      });
    }
    return graph_.compute(shape, [&](Exprs at) {
      for (const Stretch& each : stretches) {
        Expr& index = at[each.axis];
        index = tables.contains(each.axis) ? tables[each.axis][{index}]
                                           : index / whole_factor(each).value();
      }
      return x_[at];
    });
  }

  Buffer blend_along(const Buffer& x, const Stretch& stretch) {
    const Buffer coordinates =
        graph_.compute({stretch.to}, [&](const Exprs& at) { return coordinate(stretch, at[0]); });
    const Taps taps = make_taps(
        graph_, coordinates, stretch.from,
        {filter_, excludes_outside_ ? Border::Zero : Border::Edge, cubic_coefficient_,
         antialiases_ ? minimum(stretch.scale, 1.0) : Expr(), excludes_outside_ || antialiases_});
    const auto term = [&](const Exprs& at, const Exprs& tap) {
      const Exprs entry = {tap[0], at[stretch.axis]};
      const Expr weight = cast(x->type, taps.weight[entry]);
      const Expr value = x[with_items(at, {stretch.axis}, {taps.index[entry]})];
      // An axis that turns out to keep its size, such as the batch, must not spread a NaN.
      return stretch.scale.op() == Op::Const ? weight * value : weighted(weight, value);
    };
    const Exprs shape = with_items(x->shape, {stretch.axis}, {stretch.to});
    const Expr& count = taps.index->shape[0];
    if (antialiases_) return graph_.reduce(shape, Reducer::Sum, {count}, term);
    return graph_.compute(shape, [&](const Exprs& at) {
      Expr sum = term(at, {0});
      for (int64_t tap = 1; tap < count.as_int(); ++tap) sum = sum + term(at, {tap});
      return sum;
    });
  }

  /// One pass for each axis. The last goes first, since it is the one that must gather.
  Buffer blend(const std::vector<Stretch>& stretches) {
    const DType type = x_->type;
    Buffer y = convert(graph_, x_, real_type(type));
    for (size_t i = stretches.size(); i-- > 0;) y = blend_along(y, stretches[i]);
    if (type.is_float()) return convert(graph_, y, type);
    return graph_.compute(y->shape,
                          [&](const Exprs& at) { return cast(type, round_to_even(y[at])); });
  }

  NodeView& node_;
  GraphBuilder& graph_;
  Buffer x_;
  DType real_;
  Filter filter_;
  double cubic_coefficient_;
  bool excludes_outside_;
  bool antialiases_;
  double extrapolation_;
  Mapping mapping_ = Mapping::Asymmetric;
  Rounding rounding_ = Rounding::DownUnlessShrinking;
};

Outputs resize(NodeView& node) { return Resizer(node).run(); }

}  // namespace

OperatorTable resize_operators() { return {{"Resize", resize}, {"Upsample", resize}}; }

}  // namespace tw::onnx
