#include "ops/advanced_indexing.h"

#include "ops/movement.h"
#include "ops/selection.h"
#include "ops/slicing.h"

namespace tw {
namespace {

class Subscript {
 public:
  Subscript(GraphBuilder& graph, const Buffer& x, const std::vector<Buffer>& entries) {
    size_t axis = 0;
    const auto add = [&](const Buffer& given) {
      indices_.push_back(checked_indices(graph, given, x->shape.at(axis)));
      axes_.push_back(axis++);
    };
    for (const Buffer& entry : entries) {
      if (!entry) {
        ++axis;
      } else if (entry->type.is_bool() || entry->type == kUInt8) {
        const Buffer places = nonzero(graph, entry);
        for (size_t row = 0; row < entry.rank(); ++row)
          add(slice_at(graph, places, 0, row, kIndex));
      } else {
        add(entry);
      }
    }
    if (axes_.empty()) fail("the subscript has no indices");
    points_ =
        broadcast_shapes(graph, map(indices_, [](const Buffer& each) { return each->shape; }));
    const size_t first = axes_.back() - axes_[0] + 1 == axes_.size() ? axes_[0] : 0;
    point_axes = axis_range(first, first + points_.size());
    const Exprs others = drop(x->shape, axes_);
    shape = concat(concat(slice(others, 0, first), points_), slice(others, first));
  }

  /// The element of the data that this one of the result stands for.
  Exprs place(const Exprs& at) const {
    const Exprs others = drop(at, point_axes);
    const Exprs chosen = map(indices_, [&](const Buffer& each) {
      return each[broadcast_index(each->shape, points_, take(at, point_axes))];
    });
    const size_t rank = others.size() + axes_.size();
    return with_items(with_items(Exprs(rank), other_axes(axes_, rank), others), axes_, chosen);
  }

  Exprs shape;
  /// Those of the result that run along the indices.
  Axes point_axes;

 private:
  Axes axes_;
  std::vector<Buffer> indices_;
  Exprs points_;
};

}  // namespace

Buffer take_subscript(GraphBuilder& graph, const Buffer& x, const std::vector<Buffer>& subscript) {
  const Subscript chosen(graph, x, subscript);
  return graph.compute(chosen.shape, [&](const Exprs& at) { return x[chosen.place(at)]; });
}

Buffer put_subscript(GraphBuilder& graph, const Buffer& x, const std::vector<Buffer>& subscript,
                     const Buffer& values, Merge how) {
  const auto is_mask = [](const Buffer& entry) { return entry && entry->type.is_bool(); };
  if (subscript.size() == 1 && is_mask(subscript[0]) && values.size().as_int() == 1 &&
      how == Merge::Replace) {
    return graph.compute(x->shape, [&](const Exprs& at) {
      return select(subscript[0][slice(at, 0, subscript[0].rank())],
                    values[Exprs(values.rank(), 0)], x[at]);
    });
  }
  const Subscript chosen(graph, x, subscript);
  // Spare leading extents are 1.
  const Buffer own =
      reshape(graph, values,
              slice(values->shape, values.rank() - std::min(values.rank(), chosen.shape.size())));
  require_broadcast_to(graph, own, chosen.shape, "the values");
  const Buffer updates = graph.compute(chosen.shape, [&](const Exprs& at) {
    return own[broadcast_index(own->shape, chosen.shape, at)];
  });
  return scatter(graph, x, updates, how,
                 {[&](const Exprs& at) { return chosen.place(at); }, chosen.point_axes});
}

}  // namespace tw
