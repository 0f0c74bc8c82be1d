// Operators that only move elements. Whether PyTorch would copy or share them does not matter here.

#include "import/fx/call.h"
#include "ops/arrangement.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/reductions.h"
#include "ops/sampling.h"
#include "ops/slicing.h"
#include "ops/updates.h"
#include "plan/arguments.h"

namespace tw::fx {
namespace {

Buffer as_it_is(const AtenCall& call) { return call.tensor(); }

Buffer reshaped(const AtenCall& call) { return reshape(call.graph, call.tensor(), call.shape()); }

Buffer reinterpreted(const AtenCall& call) {
  if (call.tensor()->type.bytes() != call.type().bytes()) fail("the types must be of one size");
  return reinterpret_elements(call.graph, call.tensor(), call.type());
}

Buffer permuted(const AtenCall& call) {
  const Buffer x = call.tensor();
  return transpose(call.graph, x, call.axes(x, "dims"));
}

Buffer expanded(const AtenCall& call) {
  const Buffer x = call.tensor();
  const Exprs shape = call.shape();
  return shape == x->shape ? x : call.graph.compute(shape, [&](const Exprs& at) {
    return x[broadcast_index(x->shape, shape, at)];
  });
}

/// Counts a negative one from the end.
Expr place_along(const AtenCall& call, const char* name, const Expr& extent) {
  const Expr given = call.number(name);
  return call.graph.simplify(select(lt(given, 0), given + extent, given));
}

/// `count` is known from the shape of the slice.
Cut slice_of(const AtenCall& call, const Exprs& part) {
  const Buffer x = call.tensor();
  const size_t axis = call.axis(x);
  // The start of an empty slice is never read.
  const Expr first = call.has("start") ? maximum(place_along(call, "start", x->shape[axis]), 0) : 0;
  // A program may have been traced with no thought of extents below 2.
  const Expr last = first + (part[axis] - 1) * call.number("step");
  call.graph.require(eq(part[axis], 0) | lt(last, x->shape[axis]),
                     "the slice reaches beyond an axis of {} elements", {x->shape[axis]});
  return {axis, first, part[axis], call.number("step")};
}

Buffer sliced(const AtenCall& call) {
  if (call.shape() == call.tensor()->shape) return call.tensor();
  return cut(call.graph, call.tensor(), {slice_of(call, call.shape())});
}

Buffer slice_replaced(const AtenCall& call) {
  const Buffer part = convert(call.graph, call.tensor("src"), call.type());
  return replace_cut(call.graph, call.tensor(), slice_of(call, part->shape), part);
}

Cut selection_of(const AtenCall& call) {
  const Buffer x = call.tensor();
  const Expr& extent = x->shape[call.axis(x)];
  const Expr index = place_along(call, "index", extent);
  call.graph.require(le(0, index) & lt(index, extent),
                     "index {} is out of range for an axis of {} elements",
                     {call.number("index"), extent});
  return {call.axis(x), index, 1};
}

Buffer selected(const AtenCall& call) {
  const Cut place = selection_of(call);
  return slice_at(call.graph, call.tensor(), place.axis, place.first, call.type());
}

Buffer selection_replaced(const AtenCall& call) {
  const Cut place = selection_of(call);
  const Buffer part = convert(call.graph, call.tensor("src"), call.type());
  return replace_cut(call.graph, call.tensor(), place, unsqueeze(call.graph, part, {place.axis}));
}

Tensors split_in_parts(const AtenCall& call) {
  const Buffer x = call.tensor();
  return split_along(call.graph, x, call.axis(x), call.sizes("split_sizes"));
}

Buffer joined(const AtenCall& call) {
  const Exprs shape = call.shape();
  // An empty vector may stand among tensors of any rank.
  const Tensors parts = filter(call.tensors("tensors"),
                               [&](const Buffer& part) { return part.rank() == shape.size(); });
  if (product(shape).as_int() == 0)
    return call.graph.compute(shape, [](const Exprs&) { return Expr(0); });
  const auto promoted = [&](const Buffer& part) { return convert(call.graph, part, call.type()); };
  return concatenate(call.graph, map(parts, promoted), call.axis(parts.at(0)));
}

Buffer flipped(const AtenCall& call) {
  Buffer x = call.tensor();
  if (call.sizes("dims").empty()) return x;
  return cut(call.graph, x, map(call.axes(x, "dims"), [&](size_t axis) {
               return Cut{axis, x->shape[axis] - 1, x->shape[axis], -1};
             }));
}

Buffer repeated(const AtenCall& call) {
  const Exprs repeats = call.sizes("repeats");
  const Buffer x = call.tensor();
  return tile(call.graph, unsqueeze(call.graph, x, axis_range(0, repeats.size() - x.rank())),
              repeats);
}

Buffer diagonal_of(const AtenCall& call) {
  const Buffer x = call.tensor();
  return diagonal(call.graph, x, call.axis(x, "dim1"), call.axis(x, "dim2"), call.number("offset"));
}

Buffer diagonal_replaced(const AtenCall& call) {
  const Buffer x = call.tensor();
  const Axes axes = {call.axis(x, "dim1"), call.axis(x, "dim2")};
  const Buffer part = convert(call.graph, call.tensor("src"), call.type());
  return call.graph.compute(x->shape, [&](const Exprs& at) {
    return select(eq(at[axes[1]] - at[axes[0]], call.number("offset")),
                  part[concat(drop(at, axes), {minimum(at[axes[0]], at[axes[1]])})], x[at]);
  });
}

Buffer windows_of(const AtenCall& call) {
  const Buffer x = call.with_axis();
  const size_t axis = call.axis(x, "dimension");
  const Exprs shape = call.tensor().rank() == 0 ? concat({1}, call.shape()) : call.shape();
  return call.graph.compute(shape, [&](const Exprs& at) {
    return x[with_items(slice(at, 0, x.rank()), {axis},
                        {at[axis] * call.number("step") + at.back()})];
  });
}

/// A view of a tensor's memory. Python adds the `order` that it lay in when it was traced.
struct Restriding {
  explicit Restriding(const AtenCall& call)
      : order(call.axes(call.tensor(), "order")),
        laid_out(transpose(call.graph, call.tensor(), order)),
        memory(as_vector(call.graph, laid_out)),
        shape(call.sizes("size")),
        strides(call.sizes("stride")),
        first(call.has("storage_offset") ? call.number("storage_offset") : 0) {
    const Exprs last = map(shape, [](const Expr& extent) { return extent - 1; });
    call.graph.require(
        eq(product(shape), 0) | lt(strided_offset(last, strides, first), memory.size()),
        "it reaches beyond its input");
  }

  Axes order;
  Buffer laid_out;
  Buffer memory;
  Exprs shape;
  Exprs strides;
  Expr first;
};

Buffer restrided(const AtenCall& call) {
  const Restriding view(call);
  return view_strided(call.graph, view.memory, view.shape, view.strides, view.first);
}

Buffer restriding_replaced(const AtenCall& call) {
  const Restriding view(call);
  const auto place = [&](const Exprs& at) {
    return Exprs{strided_offset(at, view.strides, view.first)};
  };
  const Buffer memory =
      scatter(call.graph, view.memory, convert(call.graph, call.tensor("src"), call.type()),
              Merge::Replace, {place});
  return transpose(call.graph, reshape(call.graph, memory, view.laid_out->shape),
                   inverse_order(view.order));
}

/// The amounts come in pairs, from the last axis back.
Converter padding(const char* name, std::optional<Border> border = {}) {
  return single([=](const AtenCall& call) {
    const Buffer x = call.tensor();
    const Exprs amounts = call.sizes(name);
    std::array<Exprs, 2> sides = {Exprs(x.rank(), 0), Exprs(x.rank(), 0)};
    for (size_t at = 0; at < amounts.size(); ++at)
      sides.at(at % 2)[x.rank() - 1 - at / 2] = amounts[at];
    if (!border) return pad(call.graph, x, sides[0], sides[1], cast(x->type, call.number("value")));
    return call.graph.compute(call.shape(), [&](Exprs at) {
      for (size_t axis = x.rank() - amounts.size() / 2; axis < at.size(); ++axis)
        at[axis] = fold_index(at[axis] - sides[0][axis], x->shape[axis], *border);
      return x[at];
    });
  });
}

Converter triangle_of(bool is_upper) {
  return single([=](const AtenCall& call) {
    return triangle(call.graph, call.tensor(), call.number("diagonal"), is_upper);
  });
}

}  // namespace

AtenTable view_operators() {
  return {
      {"_local_scalar_dense.default _to_copy.default alias.default clone.default detach.default "
       "lift_fresh_copy.default",
       single(as_it_is)},
      {"_unsafe_view.default squeeze.dim squeeze.dims unsqueeze.default view.default",
       single(reshaped)},
      {"_assert_scalar.default",
       [](const AtenCall& call) {
         call.graph.require(call.number("self"), escape_message(call.text("assert_msg")));
         return Tensors();
       }},
      {"as_strided.default", single(restrided)},
      {"as_strided_scatter.default", single(restriding_replaced)},
      {"cat.default", single(joined)},
      {"constant_pad_nd.default", padding("pad")},
      {"diagonal.default", single(diagonal_of)},
      {"diagonal_scatter.default", single(diagonal_replaced)},
      {"expand.default", single(expanded)},
      {"flip.default", single(flipped)},
      {"permute.default", single(permuted)},
      {"prims::convert_element_type.default",
       single([](const AtenCall& call) { return call.tensor("a"); })},
      {"reflection_pad1d.default reflection_pad2d.default reflection_pad3d.default",
       padding("padding", Border::Reflect)},
      {"repeat.default", single(repeated)},
      {"replication_pad1d.default replication_pad2d.default replication_pad3d.default",
       padding("padding", Border::Edge)},
      {"select.int", single(selected)},
      {"select_scatter.default", single(selection_replaced)},
      {"slice.Tensor", single(sliced)},
      {"slice_scatter.default", single(slice_replaced)},
      {"split_with_sizes.default", split_in_parts},
      {"tril.default", triangle_of(false)},
      {"triu.default", triangle_of(true)},
      {"unfold.default", single(windows_of)},
      {"view.dtype", single(reinterpreted)},
  };
}

}  // namespace tw::fx
