// Operators that repeat, mask, pad or rearrange elements.

#include "import/onnx/operators/formulas.h"
#include "ops/movement.h"
#include "ops/reductions.h"
#include "ops/sampling.h"

namespace tw::onnx {
namespace {

Outputs pad_with(NodeView& node) {
  const Buffer& x = node.input(0);
  const Border border =
      std::array{Border::Zero, Border::Edge, Border::Reflect,
                 Border::Wrap}[choice_of(node, "mode", {"constant", "edge", "reflect", "wrap"})];
  const std::optional<Dims> given = node.constants("axes", 3);
  const Axes axes = given ? resolve_axes(*given, x.rank()) : axis_range(0, x.rank());
  const Exprs pads = node.sizes("pads", 1).value_or(Exprs());
  if (pads.size() != 2 * axes.size())
    fail("{} axes need {} pads, but there are {}", axes.size(), 2 * axes.size(), pads.size());
  for (const Expr& amount : pads)
    node.graph.require(le(-kLargestExtent, amount) & le(amount, kLargestExtent),
                       "a pad of {} is too large", {amount});
  const Exprs none(x.rank(), 0);
  const Exprs before = with_items(none, axes, pads);
  const Exprs after = with_items(none, axes, slice(pads, axes.size()));
  node.ignore("value");
  if (border != Border::Zero) return extend(node.graph, x, before, after, border);
  return pad(node.graph, x, before, after,
             cast(x->type, node.has_input(2) ? node.scalar(2) : node.real("value", 0)));
}

Outputs center_crop_pad(NodeView& node) {
  const Buffer& x = node.input(0);
  const Axes axes =
      node.has("axes") ? resolve_axes(node.integers("axes"), x.rank()) : axis_range(0, x.rank());
  const Exprs sizes = node.graph.read_sizes(node.input(1));
  if (sizes.size() != axes.size())
    fail("there are {} sizes for {} axes", sizes.size(), axes.size());
  require_extents(node.graph, sizes);
  Exprs before(x.rank(), 0);
  Exprs after = before;
  for (size_t i = 0; i < axes.size(); ++i) {
    const Expr change = sizes[i] - x->shape[axes[i]];
    before[axes[i]] = maximum(change, 0) / 2 - maximum(-change, 0) / 2;
    after[axes[i]] = change - before[axes[i]];
  }
  return pad(node.graph, x, before, after, make_const(x->type, 0));
}

Outputs tile(NodeView& node) {
  const Buffer& x = node.input(0);
  const Exprs repeats = node.graph.read_sizes(node.input(1));
  if (repeats.size() != x.rank())
    fail("there are {} repeats for {} axes", repeats.size(), x.rank());
  require_extents(node.graph, repeats);
  const Exprs shape = map(axis_range(0, x.rank()), [&](size_t dim) {
    // In floats, since the product of the integers could overflow.
    const Expr extent = cast(kFloat64, x->shape[dim]) * cast(kFloat64, repeats[dim]);
    node.graph.require(le(extent, kLargestExtent), "{} repeats are too many", {repeats[dim]});
    return x->shape[dim] * repeats[dim];
  });
  return node.graph.compute(shape, [&](Exprs at) {
    for (size_t dim = 0; dim < at.size(); ++dim) {
      if (repeats[dim].as_int() != 1) at[dim] = at[dim] % x->shape[dim];
    }
    return x[at];
  });
}

Outputs triangle(NodeView& node) {
  const Buffer& x = node.input(0);
  require_rank(x, 2, SIZE_MAX, "the input");
  const Expr given = node.has_input(1) ? cast(kIndex, node.scalar(1)) : 0;
  const Expr diagonal = minimum(maximum(given, -kLargestExtent), kLargestExtent);
  const bool upper = node.integer("upper", 1) != 0;
  return node.graph.compute(x->shape, [&](const Exprs& at) {
    const Expr offset = at.back() - at[at.size() - 2];
    return select(upper ? le(diagonal, offset) : le(offset, diagonal), x[at], 0);
  });
}

Outputs eye_like(NodeView& node) {
  const Buffer& x = node.input(0);
  require_rank(x, 2, 2, "the input");
  const DType type = node.has("dtype") ? element_type(node.integer("dtype")) : x->type;
  const int64_t diagonal = std::clamp(node.integer("k", 0), -kLargestExtent, kLargestExtent);
  return node.graph.compute(
      x->shape, [&](const Exprs& at) { return cast(type, eq(at[1] - at[0], diagonal)); });
}

Outputs one_hot(NodeView& node) {
  GraphBuilder& graph = node.graph;
  const Buffer& indices = node.input(0);
  const Buffer& values = node.input(2);
  require_shape(graph, values, {2}, "the values");
  const Expr depth = whole_size(graph, node.scalar(1));
  const size_t axis = resolve_axis(node.integer("axis", -1), indices.rank() + 1);
  const Exprs shape =
      concat(concat(slice(indices->shape, 0, axis), {depth}), slice(indices->shape, axis));
  return graph.compute(shape, [&](const Exprs& at) {
    const Expr index = cast(kIndex, indices[drop(at, {axis})]);
    const Expr from_end = node.opset >= 11 ? eq(index, at[axis] - depth) : false;
    return select(eq(index, at[axis]) | from_end, values[{1}], values[{0}]);
  });
}

/// How the cells of a block of pixels are numbered among the channels.
struct PixelBlocks {
  explicit PixelBlocks(NodeView& node)
      : size(node.integer("blocksize")), cells_first(choice_of(node, "mode", {"DCR", "CRD"}) == 0) {
    require_rank(node.input(0), 4, 4, "the input");
    if (size < 1 || size > INT16_MAX) fail("a block size of {} is out of range", size);
  }
  int64_t size;
  bool cells_first;
};

Outputs depth_to_space(NodeView& node) {
  const Buffer& x = node.input(0);
  const PixelBlocks blocks(node);
  const int64_t size = blocks.size;
  node.graph.require(eq(x->shape[1] % (size * size), 0),
                     "{} channels do not divide into blocks of {}", {x->shape[1], size * size});
  const Expr channels = x->shape[1] / (size * size);
  return node.graph.compute(
      {x->shape[0], channels, x->shape[2] * size, x->shape[3] * size}, [&](const Exprs& at) {
        const Expr cell = at[2] % size * size + at[3] % size;
        const Expr channel =
            blocks.cells_first ? cell * channels + at[1] : at[1] * size * size + cell;
        return x[{at[0], channel, at[2] / size, at[3] / size}];
      });
}

Outputs space_to_depth(NodeView& node) {
  const Buffer& x = node.input(0);
  const PixelBlocks blocks(node);
  const int64_t size = blocks.size;
  node.graph.require(eq(x->shape[2] % size, 0) & eq(x->shape[3] % size, 0),
                     "an image of {} by {} does not divide into blocks of {}",
                     {x->shape[2], x->shape[3], size});
  return node.graph.compute(
      {x->shape[0], x->shape[1] * size * size, x->shape[2] / size, x->shape[3] / size},
      [&](const Exprs& at) {
        const Expr cell = blocks.cells_first ? at[1] / x->shape[1] : at[1] % (size * size);
        const Expr channel = blocks.cells_first ? at[1] % x->shape[1] : at[1] / (size * size);
        return x[{at[0], channel, at[2] * size + cell / size, at[3] * size + cell % size}];
      });
}

Outputs reverse_sequence(NodeView& node) {
  GraphBuilder& graph = node.graph;
  const Buffer& x = node.input(0);
  const size_t batch = resolve_axis(node.integer("batch_axis", 1), x.rank());
  const size_t time = resolve_axis(node.integer("time_axis", 0), x.rank());
  if (batch == time) fail("the batch axis and the time axis must differ");
  require_shape(graph, node.input(1), {x->shape[batch]}, "the lengths");
  const Buffer lengths = convert(graph, node.input(1), kIndex);
  const Expr least = reduce(graph, lengths, Reducer::Min, {0}, false)[{}];
  const Expr most = reduce(graph, lengths, Reducer::Max, {0}, false)[{}];
  graph.require(le(0, least) & le(most, x->shape[time]),
                "a length of {} is out of range for {} steps",
                {select(lt(least, 0), least, most), x->shape[time]});
  return graph.compute(x->shape, [&](Exprs at) {
    const Expr length = lengths[{at[batch]}];
    at[time] = select(lt(at[time], length), length - 1 - at[time], at[time]);
    return x[at];
  });
}

Outputs gather_nd(NodeView& node) {
  GraphBuilder& graph = node.graph;
  const Buffer& x = node.input(0);
  const Buffer& indices = node.input(1);
  require_rank(indices, 1, SIZE_MAX, "the indices");
  const Exprs outer = slice(indices->shape, 0, indices.rank() - 1);
  const int64_t shared = node.integer("batch_dims", 0);
  const int64_t depth = indices->shape.back().as_int().value_or(-1);
  if (shared < 0 || shared > std::ssize(outer)) fail("'batch_dims' cannot be {}", shared);
  if (depth < 0 || depth > std::ssize(x->shape) - shared)
    fail("the last extent of the indices must be fixed, and at most the rank of a batch's data");
  const auto first = static_cast<size_t>(shared);
  const auto count = static_cast<size_t>(depth);
  for (size_t dim = 0; dim < first; ++dim)
    graph.unify(x->shape[dim], outer[dim], "the batch extents");
  const std::vector<Buffer> parts = map(axis_range(0, count), [&](size_t i) {
    const Buffer part =
        graph.compute(outer, [&](const Exprs& at) { return indices[concat(at, {i})]; });
    return checked_indices(graph, part, x->shape[first + i]);
  });
  return graph.compute(concat(outer, slice(x->shape, first + count)), [&](const Exprs& at) {
    const Exprs chosen =
        map(parts, [&](const Buffer& part) { return part[slice(at, 0, outer.size())]; });
    return x[concat(concat(slice(at, 0, first), chosen), slice(at, outer.size()))];
  });
}

}  // namespace

OperatorTable arrangement_operators() {
  return {
      {"CenterCropPad", center_crop_pad},
      {"DepthToSpace", depth_to_space},
      {"EyeLike", eye_like},
      {"GatherND", gather_nd},
      {"OneHot", one_hot},
      {"Pad", pad_with},
      {"ReverseSequence", reverse_sequence},
      {"SpaceToDepth", space_to_depth},
      {"Tile", tile},
      {"Trilu", triangle},
  };
}

}  // namespace tw::onnx
