#include "ops/sampling.h"

#include "ir/formulas.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/reductions.h"

namespace tw {
namespace {

/// Coordinates are cut off here, so that index arithmetic on them cannot overflow.
constexpr double kFarthest = 0x1p48;

/// Keys's cubic convolution kernel.
Expr cubic_weight(const Expr& d, double a) {
  return select(le(d, 1.0), (d * (a + 2) - (a + 3)) * d * d + 1.0,
                select(le(2.0, d), 0.0, ((d * a - 5 * a) * d + 8 * a) * d - 4 * a));
}

Expr weight_at(const Expr& offset, const Interpolation& how) {
  if (how.filter == Filter::Nearest) return make_const(offset.type(), 1);
  const Expr distance = how.narrowing ? absolute(offset) * how.narrowing : absolute(offset);
  return how.filter == Filter::Linear ? maximum(1.0 - distance, 0.0)
                                      : cubic_weight(distance, how.cubic_coefficient);
}

}  // namespace

Expr fold_index(const Expr& index, const Expr& extent, Border border) {
  const Expr last = extent - 1;
  switch (border) {
    case Border::Reflect: {
      const Expr phase = index % maximum(last * 2, 1);
      return minimum(phase, last * 2 - phase);
    }
    case Border::Symmetric: {
      const Expr phase = index % (extent * 2);
      return minimum(phase, extent + last - phase);
    }
    case Border::Wrap: return index % extent;
    default: return clamp(index, 0, last);
  }
}

Buffer extend(GraphBuilder& graph, const Buffer& x, const Exprs& before, const Exprs& after,
              Border border) {
  std::vector<Cut> crops;
  Exprs shape;
  for (size_t dim = 0; dim < x.rank(); ++dim) {
    const Expr kept = x->shape[dim] + minimum(before[dim], 0) + minimum(after[dim], 0);
    shape.push_back(x->shape[dim] + before[dim] + after[dim]);
    graph.require(lt(0, kept) | (eq(kept, 0) & eq(shape.back(), 0)),
                  "an axis of {} elements has none to repeat in its padding", {kept});
    crops.push_back({dim, maximum(-before[dim], 0), kept});
  }
  const Buffer core = cut(graph, x, crops);
  // A border that may fold more than once takes a division, so it is worked out once for each axis.
  std::map<size_t, Buffer> sources;
  for (size_t dim = 0; dim < x.rank(); ++dim) {
    const Expr& extent = core->shape[dim];
    if (border == Border::Edge || graph.prove(eq(shape[dim], extent)) ||
        (border == Border::Reflect &&
         graph.prove(lt(before[dim], extent) & lt(after[dim], extent))))
      continue;
    sources[dim] = graph.compute({shape[dim]}, [&](const Exprs& at) {
      return fold_index(at[0] - maximum(before[dim], 0), extent, border);
    });
  }
  return graph.compute(shape, [&](Exprs at) {
    // The interior is read contiguously, and not through the folded index.
    Exprs plain = at;
    Expr inside = true;
    for (size_t dim = 0; dim < at.size(); ++dim) {
      const Expr& extent = core->shape[dim];
      if (graph.prove(eq(shape[dim], extent))) continue;
      const Expr index = at[dim] - maximum(before[dim], 0);
      plain[dim] = index;
      inside = inside & le(0, index) & lt(index, extent);
      const Expr mirrored = maximum(index, -index);
      if (sources.contains(dim)) {
        at[dim] = sources[dim][{at[dim]}];
      } else {
        at[dim] = border == Border::Edge ? fold_index(index, extent, border)
                                         : minimum(mirrored, (extent - 1) * 2 - mirrored);
      }
    }
    return select(inside, core[plain], core[at]);
  });
}

Taps make_taps(GraphBuilder& graph, const Buffer& coordinates, const Expr& extent,
               const Interpolation& how) {
  graph.require(lt(0, extent) | eq(coordinates.size(), 0), "cannot sample an empty axis");
  const DType type = coordinates->type;
  Expr reach = how.filter == Filter::Cubic ? 2 : 1;
  if (how.narrowing) reach = whole_size(graph, round_up(cast(type, reach) / how.narrowing));
  const bool is_nearest = how.filter == Filter::Nearest;
  const Exprs shape = concat({is_nearest ? 1 : reach * 2}, coordinates->shape);
  const auto place = [&](const Exprs& at) {
    return clamp(coordinates[slice(at, 1)], -kFarthest, kFarthest);
  };
  const auto anchor = [&](const Exprs& at) {
    return is_nearest ? round_to_even(place(at)) : round_down(place(at));
  };
  const auto step = [&](const Exprs& at) { return is_nearest ? 0 : at[0] + 1 - reach; };
  const auto position = [&](const Exprs& at) { return cast(kIndex, anchor(at)) + step(at); };
  Buffer weight = graph.compute(shape, [&](const Exprs& at) {
    const Expr shift = cast(type, step(at));
    Expr share = weight_at(anchor(at) - place(at) + shift, how);
    if (how.border != Border::Zero) return share;
    const Expr index = anchor(at) + shift;
    return select(lt(index, 0.0) | le(cast(type, extent), index), 0.0, share);
  });
  if (how.normalizes)
    weight = elementwise(graph, Op::Div, {weight, reduce(graph, weight, Reducer::Sum, {0}, true)});
  return {graph.compute(
              shape, [&](const Exprs& at) { return fold_index(position(at), extent, how.border); }),
          weight};
}

Expr weighted(const Expr& weight, const Expr& x) {
  // A select would make the load of `x` conditional, which costs a branch for each lane.
  DType bits = kInt32;
  bits.bits = x.type().bits;
  const Expr mask = select(eq(weight, 0), make_const(bits, 0), make_const(bits, -1));
  return weight * reinterpret(x.type(), reinterpret(bits, x) & mask);
}

Buffer sample(GraphBuilder& graph, const Buffer& x, const std::vector<Taps>& taps,
              const Exprs& shape, const std::function<Location(const Exprs&)>& locate) {
  const Exprs counts = map(taps, [](const Taps& each) { return each.index->shape[0]; });
  return graph.reduce(shape, Reducer::Sum, counts, [&](const Exprs& at, const Exprs& tap) {
    auto [source, place] = locate(at);
    Expr weight;
    for (size_t dim = 0; dim < taps.size(); ++dim) {
      const Exprs entry = concat({tap[dim]}, place);
      source.push_back(taps[dim].index[entry]);
      weight = weight ? weight * taps[dim].weight[entry] : taps[dim].weight[entry];
    }
    return weighted(weight, cast(weight.type(), x[source]));
  });
}

}  // namespace tw
