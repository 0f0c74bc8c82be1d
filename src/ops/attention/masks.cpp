#include "ops/attention/masks.h"

#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/reductions.h"

namespace tw {
namespace {

Buffer given_bias(GraphBuilder& graph, const Buffer& given, const Buffer& scores) {
  const DType type = scores->type;
  require_rank(given, 1, 4, "the mask");
  const Buffer bias = elementwise(graph, {given}, [&](const Exprs& v) {
    return given->type.is_bool() ? masked_score(v[0], make_const(type, 0)) : cast(type, v[0]);
  });
  const Expr& keys = scores->shape[3];
  graph.require(le(given->shape.back(), keys), "the mask is for {} keys, but there are only {}",
                {given->shape.back(), keys});
  const Exprs none(given.rank(), 0);
  const Expr missing = graph.simplify(keys - given->shape.back());
  return pad(graph, bias, none, with_items(none, {given.rank() - 1}, {missing}),
             hidden_score(type));
}

/// Null if no key is hidden because of its position.
Buffer position_bias(GraphBuilder& graph, const KeyMask& mask, const Buffer& scores) {
  const Buffer& lengths = mask.lengths;
  if (!lengths && !mask.window.behind && !mask.window.ahead) return {};
  if (lengths) graph.unify(lengths->shape[0], scores->shape[0], "the batch sizes");
  const Exprs shape = with_items(scores->shape, {0, 1}, {lengths ? scores->shape[0] : 1, 1});
  return graph.compute(shape, [&](const Exprs& at) {
    const Expr length = lengths ? cast(kIndex, lengths[{at[0]}]) : Expr();
    const Expr query = at[2] + (lengths ? length - shape[2] : mask.past);
    return masked_score(mask.window.shows(query, at[3], length), make_const(scores->type, 0));
  });
}

/// Whether the key is no padding, at each point of the shape `scores`.
ElementRule unpadded_keys(GraphBuilder& graph, const Buffer& marks, const Exprs& scores) {
  require_rank(marks, 1, 3, "the mask");
  if (marks.rank() > 1) {
    const Axes axes = marks.rank() == 2 ? Axes{0, 3} : Axes{0, 2, 3};
    const Buffer full = expand(graph, marks, take(scores, axes));
    for (size_t dim = 0; dim < axes.size(); ++dim)
      graph.unify(full->shape[dim], scores[axes[dim]], "the extents of the mask and of the scores");
    return [=](const Exprs& at) { return lt(0, full[take(at, axes)]); };
  }
  const Expr& batch = scores[0];
  const Expr& count = marks->shape[0];
  graph.require(eq(count, batch) | eq(count, batch * 2),
                "the mask has {} entries for a batch of {}", {count, batch});
  const Expr has_starts = graph.simplify(ne(count, batch));
  return [=](const Exprs& at) {
    const Expr start = select(has_starts, cast(kIndex, marks[{at[0] + batch}]), 0);
    return le(start, at[3]) & lt(at[3], cast(kIndex, marks[{at[0]}]));
  };
}

}  // namespace

Expr KeyWindow::shows(const Expr& query, const Expr& key, const Expr& length) const {
  Expr is_visible = length ? lt(key, length) : Expr(true);
  if (behind) is_visible = is_visible & le(query - key, *behind);
  if (ahead) is_visible = is_visible & le(key - query, *ahead);
  return is_visible;
}

Expr hidden_score(DType type) { return identity(Reducer::Max, type); }

Expr masked_score(const Expr& is_visible, const Expr& score) {
  return select(is_visible, score, hidden_score(score.type()));
}

Buffer mask_bias(GraphBuilder& graph, const KeyMask& mask, const Buffer& scores) {
  Buffer by_position = position_bias(graph, mask, scores);
  if (!mask.given) return by_position;
  const Buffer given = given_bias(graph, mask.given, scores);
  return by_position ? elementwise(graph, Op::Add, {given, by_position}) : given;
}

Buffer mask_scores(GraphBuilder& graph, const Buffer& scores, const PaddingMask& padding,
                   const KeyWindow& window, const Expr& past) {
  const ElementRule is_unpadded =
      padding.marks ? unpadded_keys(graph, padding.marks, scores->shape) : nullptr;
  const DType type = scores->type;
  const bool has_spare_keys =
      window.ahead && !graph.prove(eq(scores->shape[3], scores->shape[2] + past));
  return graph.compute(scores->shape, [&](const Exprs& at) {
    Expr score = scores[at];
    if (is_unpadded)
      score =
          score + select(is_unpadded(at), make_const(type, 0), make_const(type, padding.penalty));
    const Expr query = at[2] + past;
    const Expr is_last = has_spare_keys ? le(scores->shape[2] - 1, at[2]) : false;
    return masked_score(window.shows(query, at[3]) | is_last, score);
  });
}

Buffer unpadded_lengths(GraphBuilder& graph, const Buffer& marks, const Expr& batch) {
  if (!marks) return graph.compute({batch}, [](const Exprs&) { return make_const(kInt32, 0); });
  require_rank(marks, 2, 2, "the mask");
  return reduce(graph, marks, Reducer::Sum, {1}, false,
                [](const Expr& mark) { return cast(mark.type(), eq(mark, 1)); });
}

}  // namespace tw
