#include "ops/resize.h"

#include "ir/formulas.h"
#include "ops/reductions.h"

namespace tw {
namespace {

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
  Resizer(GraphBuilder& graph, Buffer x, const ResizeOptions& how)
      : graph_(graph), x_(std::move(x)), how_(how) {}

  Buffer run(const ResizeTarget& target) {
    const std::vector<Stretch> stretches =
        filter(stretches_to(target), [&](const Stretch& each) { return !changes_nothing(each); });
    if (stretches.empty()) return x_;
    Buffer y = how_.filter == Filter::Nearest ? pick(stretches) : blend(stretches);
    if (!crops()) return y;
    return graph_.compute(y->shape, [&](const Exprs& at) {
      Expr inside = true;
      for (const Stretch& each : stretches) {
        const Expr source = coordinate(each, at[each.axis]);
        inside = inside & le(0.0, source) & le(source, real(each.from - 1));
      }
      return select(inside, y[at], make_const(y->type, how_.extrapolation));
    });
  }

 private:
  Expr real(const Expr& e) const { return cast(x_->type == kFloat64 ? kFloat64 : kFloat32, e); }
  bool crops() const { return how_.mapping == CoordinateMapping::Crop; }

  std::vector<Stretch> stretches_to(const ResizeTarget& target) {
    const Axes& axes = target.axes;
    const Exprs& sizes = target.sizes;
    std::vector<Stretch> stretches = map(axis_range(0, axes.size()), [&](size_t i) {
      Stretch each{axes[i], x_->shape[axes[i]]};
      if (crops()) {
        each.start = real(target.region[i]);
        each.end = real(target.region[axes.size() + i]);
      }
      sizes.empty() ? set_scale(each, target.scales[i]) : set_size(each, sizes[i]);
      return each;
    });
    if (how_.aspect_ratio == AspectRatio::Free || sizes.empty()) return stretches;
    Expr common = stretches[0].scale;
    const Op choose = how_.aspect_ratio == AspectRatio::Fit ? Op::Min : Op::Max;
    for (const Stretch& each : stretches) common = make_op(choose, {common, each.scale});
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
    return whole_factor(stretch) == 1 &&
           (!crops() || (stretch.start == real(0) && stretch.end == real(1)));
  }

  /// Where the element `index` of the result lies in the input.
  Expr coordinate(const Stretch& stretch, const Expr& index) const {
    const Expr i = real(index);
    Expr centre = (i + 0.5) / stretch.scale;
    const Expr last = real(stretch.from - 1);
    const Expr steps = real(stretch.to - 1);
    const Expr is_single = eq(stretch.to, 1);
    switch (how_.mapping) {
      case CoordinateMapping::HalfPixel: return centre - 0.5;
      case CoordinateMapping::HalfPixelSymmetric: {
        const Expr covered = real(stretch.to) / (stretch.scale * real(stretch.from));
        return real(stretch.from) * 0.5 * (1.0 - covered) + centre - 0.5;
      }
      case CoordinateMapping::PytorchHalfPixel: return select(is_single, 0.0, centre - 0.5);
      case CoordinateMapping::AlignCorners: return select(is_single, 0.0, i * last / steps);
      case CoordinateMapping::Asymmetric: return i / stretch.scale;
      case CoordinateMapping::HalfPixelForNearest: return centre;
      default:
        return select(is_single, (stretch.start + stretch.end) * 0.5 * last,
                      stretch.start * last + i * (stretch.end - stretch.start) * last / steps);
    }
  }

  /// The same as a numerator and a denominator, for a scale that is a ratio.
  std::pair<Expr, Expr> exact_coordinate(const Stretch& stretch, const Expr& i) const {
    const Expr centre = (i * 2 + 1) * stretch.from;
    const Expr twice = stretch.to * 2;
    switch (how_.mapping) {
      case CoordinateMapping::PytorchHalfPixel:
        return {select(eq(stretch.to, 1), 0, centre - stretch.to), twice};
      case CoordinateMapping::AlignCorners:
        return {i * (stretch.from - 1), maximum(stretch.to - 1, 1)};
      case CoordinateMapping::Asymmetric: return {i * stretch.from, stretch.to};
      case CoordinateMapping::HalfPixelForNearest: return {centre, twice};
      default: return {centre - stretch.to, twice};
    }
  }

  Expr nearest(const Stretch& stretch, const Expr& index) const {
    if (!stretch.is_ratio || crops())
      return cast(kIndex, rounded(stretch, coordinate(stretch, index)));
    const auto [top, bottom] = exact_coordinate(stretch, index);
    switch (how_.rounding) {
      case NearestRounding::HalfDown: return ceil_div(top * 2 - bottom, bottom * 2);
      case NearestRounding::HalfUp: return (top * 2 + bottom) / (bottom * 2);
      case NearestRounding::Up: return ceil_div(top, bottom);
      default: return top / bottom;
    }
  }

  Expr rounded(const Stretch& stretch, const Expr& x) const {
    // A scale such as 1.3 is itself rounded, so a coordinate this near to a tie counts as one.
    constexpr double kTie = 1e-6;
    Expr down = round_down(x);
    switch (how_.rounding) {
      case NearestRounding::HalfDown: return select(le(x - down, 0.5 + kTie), down, down + 1.0);
      case NearestRounding::HalfUp: return select(lt(x - down, 0.5 - kTie), down, down + 1.0);
      case NearestRounding::Down: return down;
      case NearestRounding::Up: return round_up(x);
      default: return select(lt(stretch.scale, 1.0), round_up(x), down);
    }
  }

  /// Whether a whole scale just repeats each element.
  bool repeats() const {
    if (how_.rounding == NearestRounding::HalfDown || how_.rounding == NearestRounding::HalfUp)
      return how_.mapping < CoordinateMapping::AlignCorners;
    return how_.rounding != NearestRounding::Up &&
           (how_.mapping == CoordinateMapping::Asymmetric ||
            how_.mapping == CoordinateMapping::HalfPixelForNearest);
  }

  Buffer pick(const std::vector<Stretch>& stretches) {
    Exprs shape = x_->shape;
    std::map<size_t, Buffer> tables;
    for (const Stretch& each : stretches) {
      shape[each.axis] = each.to;
      if (repeats() && whole_factor(each)) continue;
      graph_.require(lt(0, each.from) | eq(each.to, 0), "cannot sample an empty axis");
      tables[each.axis] = graph_.compute({each.to}, [&](const Exprs& at) {
        const Expr source =
            select(eq(each.scale, 1.0) & Expr(!crops()), at[0], nearest(each, at[0]));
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
    const Taps taps =
        make_taps(graph_, coordinates, stretch.from,
                  {how_.filter, how_.excludes_outside ? Border::Zero : Border::Edge,
                   how_.cubic_coefficient, how_.antialiases ? minimum(stretch.scale, 1.0) : Expr(),
                   how_.excludes_outside || how_.antialiases});
    const auto term = [&](const Exprs& at, const Exprs& tap) {
      const Exprs entry = {tap[0], at[stretch.axis]};
      const Expr weight = cast(x->type, taps.weight[entry]);
      const Expr value = x[with_items(at, {stretch.axis}, {taps.index[entry]})];
      return weighted(weight, value);
    };
    const Exprs shape = with_items(x->shape, {stretch.axis}, {stretch.to});
    const Expr& count = taps.index->shape[0];
    if (how_.antialiases) return graph_.reduce(shape, Reducer::Sum, {count}, term);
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

  GraphBuilder& graph_;
  Buffer x_;
  ResizeOptions how_;
};

}  // namespace

Buffer resize(GraphBuilder& graph, const Buffer& x, const ResizeTarget& target,
              const ResizeOptions& how) {
  return Resizer(graph, x, how).run(target);
}

}  // namespace tw
