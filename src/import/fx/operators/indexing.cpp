// Gathers and scatters.

#include "import/fx/call.h"
#include "ops/advanced_indexing.h"
#include "ops/creation.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/reductions.h"
#include "ops/selection.h"

namespace tw::fx {
namespace {

/// Only a subscript may count from the end.
Buffer never_negative(const AtenCall& call, const Buffer& indices, const Expr& extent) {
  const Expr least = extremes(call.graph, indices).first;
  call.graph.require(le(0, least), "index {} is out of range for an axis of {} elements",
                     {cast(kIndex, least), extent});
  return indices;
}

Buffer embedding(const AtenCall& call) {
  const Buffer table = call.tensor("weight");
  return gather(call.graph, table, never_negative(call, call.tensor("indices"), table->shape[0]),
                0);
}

Buffer index_select(const AtenCall& call) {
  const Buffer x = call.with_axis();
  const size_t axis = call.axis(x);
  return gather(call.graph, x, never_negative(call, call.with_axis("index"), x->shape[axis]), axis);
}

bool has_no_indices(const AtenCall& call) { return call.tensor("index").size().as_int() == 0; }

Buffer gathered(const AtenCall& call) {
  if (has_no_indices(call)) return full(call.graph, call.shape(), 0);
  const Buffer x = call.with_axis();
  const size_t axis = call.axis(x);
  return gather_elements(call.graph, x,
                         never_negative(call, call.with_axis("index"), x->shape[axis]), axis);
}

/// The updates may be larger than the indices, or one number.
Buffer scattered(const AtenCall& call, const Buffer& x, const Buffer& given, Merge how) {
  const size_t axis = call.axis(x);
  const Buffer indices = never_negative(call, call.with_axis("index"), x->shape[axis]);
  const Buffer updates = call.graph.compute(indices->shape, [&](const Exprs& at) {
    return cast(x->type, given[given.rank() == 0 ? Exprs() : at]);
  });
  return scatter_elements(call.graph, x, indices, updates, axis, how);
}

Converter scattering(const char* name, Merge usual) {
  return single([=](const AtenCall& call) {
    static const std::map<std::string, Merge> merges = {
        {"add", Merge::Sum},         {"sum", Merge::Sum},  {"mean", Merge::Sum},
        {"amin", Merge::Min},        {"amax", Merge::Max}, {"prod", Merge::Product},
        {"multiply", Merge::Product}};
    if (has_no_indices(call)) return call.tensor();
    GraphBuilder& graph = call.graph;
    const Merge how = call.has("reduce") ? merges.at(call.text("reduce")) : usual;
    const bool keeps_own = !call.has("include_self") || call.flag("include_self");
    Buffer x = call.with_axis();
    if (!keeps_own)
      x = scattered(call, x, full(graph, {}, neutral_element(how, x->type)), Merge::Replace);
    Buffer total = scattered(call, x, call.tensor(name), how);
    if (call.text("reduce") != "mean") return total;
    const Buffer counts =
        scattered(call, full(graph, x->shape, int64_t{keeps_own}), full(graph, {}, 1), Merge::Sum);
    return elementwise(graph, {total, counts},
                       [](const Exprs& v) { return v[0] / cast(v[0].type(), maximum(v[1], 1)); });
  });
}

Buffer subscripted(const AtenCall& call) {
  return take_subscript(call.graph, call.tensor(), call.tensors("indices"));
}

Buffer subscript_assigned(const AtenCall& call) {
  return put_subscript(call.graph, call.tensor(), call.tensors("indices"),
                       convert(call.graph, call.tensor("values"), call.type()),
                       call.flag("accumulate") ? Merge::Sum : Merge::Replace);
}

Buffer coordinates_of_nonzeros(const AtenCall& call) {
  return transpose(call.graph, nonzero(call.graph, call.tensor()), {1, 0});
}

Buffer mask_filled_in_turn(const AtenCall& call) {
  GraphBuilder& graph = call.graph;
  Buffer x = expand(graph, call.tensor(), call.shape());
  const Buffer source = as_vector(graph, call.tensor("source"));
  const Buffer mask = expand(graph, call.tensor("mask"), x->shape);
  const Buffer marks = convert(graph, as_vector(graph, mask), kIndex);
  const Expr count = reduce(graph, marks, Reducer::Sum, {0}, false)[{}];
  graph.require(le(count, source.size()), "the mask has {} places, but the source {} elements",
                {count, source.size()});
  const Buffer ranks = accumulate(graph, marks, 0, Reducer::Sum, true, false);
  if (source.size().as_int() == 0) return x;
  return graph.compute(x->shape, [&](const Exprs& at) {
    return select(mask[at], source[{ranks[{x.offset(at)}]}], x[at]);
  });
}

}  // namespace

AtenTable indexing_operators() {
  return {
      {"_unsafe_index.Tensor index.Tensor", single(subscripted)},
      {"_unsafe_index_put.default index_put.default", single(subscript_assigned)},
      {"embedding.default", single(embedding)},
      {"gather.default", single(gathered)},
      {"index_select.default", single(index_select)},
      {"masked_scatter.default", single(mask_filled_in_turn)},
      {"nonzero.default", single(coordinates_of_nonzeros)},
      {"scatter.src scatter.reduce scatter_reduce.two", scattering("src", Merge::Replace)},
      {"scatter.value scatter.value_reduce", scattering("value", Merge::Replace)},
      {"scatter_add.default", scattering("src", Merge::Sum)},
  };
}

}  // namespace tw::fx
