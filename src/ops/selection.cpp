#include "ops/selection.h"

#include "ops/creation.h"
#include "ops/movement.h"
#include "ops/parallel_steps.h"
#include "ops/reductions.h"

namespace tw {
namespace {

/// Whether one item comes before another. It may add statements.
using Order = std::function<Expr(const Expr& a, const Expr& b)>;
using SortKeys = std::function<Expr(const Expr& position)>;

Expr is_less(const Expr& a, const Expr& b) {
  if (a.type().is_bool()) return ~a & b;
  return a.type().is_float() ? lt(a, b) | (eq(a, a) & ne(b, b)) : lt(a, b);
}

Order by_key(const SortKeys& key, bool descends) {
  return [=](const Expr& a, const Expr& b) {
    const Expr low = key(descends ? b : a);
    const Expr high = key(descends ? a : b);
    return is_less(low, high) | (~is_less(high, low) & lt(a, b));
  };
}

/// Items in `slots`, arranged so that the last in the order is at the root.
struct Heap {
  Procedure& code;
  SortKeys slots;
  Order precedes;

  /// Puts `item` at `start` or below, among the first `size` slots.
  void sift(const Expr& item, const Expr& start, const Expr& size) const {
    Expr levels = 48;
    for (const int bits : {24, 16, 12, 8, 4})
      levels = select(lt(size, int64_t{1} << bits), bits, levels);
    const Expr moved = code.variable(item);
    const Expr hole = code.variable(start);
    const Expr child = code.variable(start * 2 + 1);
    const auto descend = [&] {
      code.when(lt(child + 1, size), [&] {
        code.set(child, child + cast(kIndex, precedes(slots(child), slots(child + 1))));
      });
      const auto move_up = [&] {
        code.set(slots(hole), slots(child));
        code.set(hole, child);
        code.set(child, hole * 2 + 1);
      };
      code.when(precedes(moved, slots(child)), move_up, [&] { code.set(child, size); });
    };
    code.repeat(levels, [&](const Var&) { code.when(lt(child, size), descend); });
    code.set(slots(hole), moved);
  }

  /// Leaves the first `count` of `total` items in the slots, in order. Takes O(total log count).
  void sort_first(const SortKeys& items, const Expr& count, const Expr& total) const {
    code.repeat(count, [&](const Var& i) { sift(items(count - 1 - i), count - 1 - i, count); });
    code.repeat(select(lt(0, count), total - count, 0), [&](const Var& i) {
      const Expr item = items(count + i);
      code.when(precedes(item, slots(0)), [&] { sift(item, 0, count); });
    });
    code.repeat(count, [&](const Var& i) {
      const Expr last = code.variable(slots(0));
      sift(slots(count - 1 - i), 0, count - 1 - i);
      code.set(slots(count - 1 - i), last);
    });
  }
};

Expr itself(const Expr& position) { return position; }

SortKeys elements_of(const Buffer& vector) {
  return [=](const Expr& position) { return vector[{position}]; };
}

/// The leading rows, as many as the scalar `count` says.
Buffer first_rows(GraphBuilder& graph, const Buffer& x, const Buffer& count) {
  return cut(graph, x, {{0, 0, graph.as_size(count[{}])}});
}

/// Renumbers the groups in the order in which their first rows come.
Groups by_appearance(GraphBuilder& graph, Procedure& code, const Groups& sorted) {
  const Exprs& shape = sorted.membership->shape;
  Groups groups{graph.declare(kIndex, shape), graph.declare(kIndex, shape),
                graph.declare(kIndex, shape)};
  const Expr next = code.variable(0);
  code.repeat(shape[0], [&](const Var& row) {
    const Expr old = sorted.membership[{row}];
    const auto open_group = [&] {
      code.set(groups.firsts[{next}], row);
      code.set(groups.sizes[{next}], sorted.sizes[{old}]);
      code.set(groups.membership[{row}], next);
      code.set(next, next + 1);
    };
    code.when(eq(sorted.firsts[{old}], row), open_group, [&] {
      code.set(groups.membership[{row}], groups.membership[{sorted.firsts[{old}]}]);
    });
  });
  return groups;
}

/// The intersection over union of two boxes, each given by its four numbers.
Expr overlap(const SortKeys& a, const SortKeys& b, bool is_centred) {
  const auto edges = [&](const SortKeys& box, int axis) {
    const Expr first = box(axis);
    const Expr second = box(axis + 2);
    return is_centred ? std::pair(first - second / 2, first + second / 2)
                      : std::pair(minimum(first, second), maximum(first, second));
  };
  Exprs shared;
  Exprs sides_a;
  Exprs sides_b;
  for (const int axis : {0, 1}) {
    const auto [low_a, high_a] = edges(a, axis);
    const auto [low_b, high_b] = edges(b, axis);
    shared.push_back(maximum(minimum(high_a, high_b) - maximum(low_a, low_b), 0));
    sides_a.push_back(high_a - low_a);
    sides_b.push_back(high_b - low_b);
  }
  const Expr area = shared[0] * shared[1];
  return area / (sides_a[0] * sides_a[1] + sides_b[0] * sides_b[1] - area);
}

Expr is_set(const Expr& e) { return ne(e, make_const(e.type(), 0)); }

/// A running count tells each element its column.
Stmt nonzero_in_parallel(const Buffer& x, const Buffer& result) {
  const Sequences all{1, x.size()};
  if (!all.are_few_and_long()) return {};
  Procedure code;
  const Buffer counts = code.array(kIndex, {all.length});
  scan_in_parallel(
      code, all, {0, std::plus()},
      [&](const Expr&, const Expr& at) {
        return cast(kIndex, is_set(x[unflatten_index(at, x->shape)]));
      },
      [&](const Expr&, const Expr& at) { return counts[{at}]; });
  code.in_parallel(x->shape, [&](const Exprs& at) {
    const Expr column = code.variable(counts[{x.offset(at)}] - 1);
    code.when(is_set(x[at]) & lt(column, result->shape[1]), [&] {
      for (size_t dim = 0; dim < at.size(); ++dim) code.set(result[{dim, column}], at[dim]);
    });
  });
  return std::move(code).finish();
}

Stmt top_k_in_parallel(const Buffer& x, size_t axis, bool greatest, const Buffer& positions) {
  const Exprs others = drop(x->shape, {axis});
  const Sequences all{product(others), x->shape[axis]};
  if (!all.are_few_and_long()) return {};
  Procedure code;
  const SequenceRule order = sort_in_parallel(
      code, all, positions->shape[axis], [&](const Expr& row, const Expr& a, const Expr& b) {
        const auto key = [&](const Expr& position) {
          return x[insert_at(unflatten_index(row, others), axis, position)];
        };
        return by_key(key, greatest)(a, b);
      });
  code.in_parallel(positions->shape, [&](const Exprs& at) {
    code.set(positions[at], order(flatten_index(drop(at, {axis}), others), at[axis]));
  });
  return std::move(code).finish();
}

/// The boxes are sorted in parallel, and each class of each batch entry then has a thread.
Stmt suppress_in_parallel(const Buffer& boxes, const Buffer& scores, const Suppression& how,
                          const Expr& most, const Buffer& kept, const Buffer& count) {
  const Exprs groups = slice(scores->shape, 0, 2);
  const Sequences all{product(groups), scores->shape[2]};
  const auto score = [&](const Expr& group) -> SortKeys {
    return [&, group](const Expr& box) {
      return scores[concat(unflatten_index(group, groups), {box})];
    };
  };
  Procedure code;
  const SequenceRule order =
      sort_in_parallel(code, all, all.length, [&](const Expr& group, const Expr& a, const Expr& b) {
        return by_key(score(group), true)(a, b);
      });
  const Buffer chosen = code.array(kIndex, {all.count, most});
  const Buffer ends = code.array(kIndex, {all.count + 1});
  code.in_parallel({all.count}, [&](const Exprs& at) {
    const auto numbers = [&](const Expr& box) -> SortKeys {
      return [&, box](const Expr& which) { return boxes[{at[0] / groups[1], box, which}]; };
    };
    const Expr found = code.variable(0);
    code.repeat(all.length, [&](const Var& rank) {
      const Expr box = code.variable(order(at[0], rank));
      const Expr survives = code.variable(
          lt(found, most) & (how.score_limit ? lt(how.score_limit, score(at[0])(box)) : true));
      code.repeat(code.variable(select(survives, found, 0)), [&](const Var& earlier) {
        const Expr better = code.variable(chosen[{at[0], earlier}]);
        code.when(lt(how.overlap_limit, overlap(numbers(box), numbers(better), how.is_centred)),
                  [&] { code.set(survives, false); });
      });
      code.when(survives, [&] {
        code.set(chosen[{at[0], found}], box);
        code.set(found, found + 1);
      });
    });
    code.set(ends[{at[0] + 1}], found);
  });
  scan_in_parallel(
      code, {1, all.count + 1}, {0, std::plus()},
      [&](const Expr&, const Expr& at) { return select(lt(0, at), ends[{at}], 0); },
      [&](const Expr&, const Expr& at) { return ends[{at}]; });
  code.in_parallel(chosen->shape, [&](const Exprs& at) {
    const Expr row = code.variable(ends[{at[0]}] + at[1]);
    code.when(lt(row, ends[{at[0] + 1}]), [&] {
      const Exprs columns = concat(unflatten_index(at[0], groups), {chosen[at]});
      for (const size_t column : {0, 1, 2}) code.set(kept[{row, column}], columns[column]);
    });
  });
  code.set(count[{}], ends[{all.count}]);
  return std::move(code).finish();
}

}  // namespace

Buffer nonzero(GraphBuilder& graph, const Buffer& x) {
  const Buffer count = graph.reduce({}, Reducer::Sum, x->shape, [&](const Exprs&, const Exprs& at) {
    return cast(kIndex, is_set(x[at]));
  });
  if (x.rank() == 0) return full(graph, {0, count[{}]}, 0);
  Buffer result = graph.declare(kIndex, {x.rank(), count[{}]});
  Procedure code;
  const Expr next = code.variable(0);
  code.for_each(x->shape, [&](const Exprs& at) {
    // The bound holds even if another thread changes an input between the two passes.
    code.when(is_set(x[at]) & lt(next, result->shape[1]), [&] {
      for (size_t dim = 0; dim < at.size(); ++dim) code.set(result[{dim, next}], at[dim]);
      code.set(next, next + 1);
    });
  });
  graph.kernel(std::move(code).finish(), nonzero_in_parallel(x, result));
  return result;
}

Buffer compress(GraphBuilder& graph, const Buffer& x, const Buffer& condition, size_t axis) {
  require_rank(condition, 1, 1, "the condition");
  return gather(graph, x, as_vector(graph, nonzero(graph, condition)), axis);
}

Ranked top_k(GraphBuilder& graph, const Buffer& x, size_t axis, const Expr& count, bool greatest) {
  const Expr& total = x->shape[axis];
  graph.require(le(0, count) & le(count, total), "cannot take {} of {} elements", {count, total});
  const Buffer positions = graph.declare(kIndex, with_items(x->shape, {axis}, {count}));
  Procedure code;
  code.for_each(with_items(x->shape, {axis}, {1}), [&](const Exprs& row) {
    const auto along = [&](const Buffer& values) -> SortKeys {
      return [&](const Expr& position) { return values[with_items(row, {axis}, {position})]; };
    };
    Heap{code, along(positions), by_key(along(x), greatest)}.sort_first(
        itself, positions->shape[axis], total);
  });
  graph.kernel(std::move(code).finish(), top_k_in_parallel(x, axis, greatest, positions));
  const Buffer values = graph.compute(positions->shape, [&](const Exprs& at) {
    return x[with_items(at, {axis}, {positions[at]})];
  });
  return {values, positions};
}

Groups group_slices(GraphBuilder& graph, const Buffer& x, size_t axis, bool is_sorted) {
  const Buffer rows = reshape(graph, move_axis_first(graph, x, axis),
                              {x->shape[axis], product(drop(x->shape, {axis}))});
  const Expr& total = rows->shape[0];
  const auto vector = [&] { return graph.declare(kIndex, {total}); };
  const Buffer order = vector();
  Groups groups{vector(), vector(), vector()};
  const Buffer count = graph.declare(kIndex, {});
  Procedure code;
  // Negative, zero or positive, by the first column in which two rows differ.
  const auto compare = [&](const Expr& a, const Expr& b) {
    Expr sign = code.variable(0);
    code.repeat(rows->shape[1], [&](const Var& column) {
      const Expr u = rows[{a, column}];
      const Expr v = rows[{b, column}];
      code.when(eq(sign, 0),
                [&] { code.set(sign, cast(kIndex, is_less(v, u)) - cast(kIndex, is_less(u, v))); });
    });
    return sign;
  };
  const auto precedes = [&](const Expr& a, const Expr& b) {
    const Expr sign = compare(a, b);
    return lt(sign, 0) | (eq(sign, 0) & lt(a, b));
  };
  Heap{code, elements_of(order), precedes}.sort_first(itself, total, total);
  const Expr last = code.variable(-1);
  code.repeat(total, [&](const Var& i) {
    const Expr row = order[{i}];
    code.when(eq(i, 0) | ne(compare(order[{maximum(i - 1, 0)}], row), 0), [&] {
      code.set(last, last + 1);
      code.set(groups.firsts[{last}], row);
      code.set(groups.sizes[{last}], 0);
    });
    code.set(groups.membership[{row}], last);
    code.set(groups.sizes[{last}], groups.sizes[{last}] + 1);
  });
  code.set(count[{}], last + 1);
  if (!is_sorted) groups = by_appearance(graph, code, groups);
  graph.kernel(std::move(code).finish());
  return {first_rows(graph, groups.firsts, count), groups.membership,
          first_rows(graph, groups.sizes, count)};
}

Buffer suppress_boxes(GraphBuilder& graph, const Buffer& boxes, const Buffer& scores,
                      const Suppression& how) {
  require_rank(boxes, 3, 3, "the boxes");
  require_rank(scores, 3, 3, "the scores");
  if (!boxes->type.is_float()) fail("the boxes must hold floats, not {}", boxes->type.name());
  graph.unify(boxes->shape[0], scores->shape[0], "the batches of the boxes and the scores");
  graph.unify(boxes->shape[2], 4, "the numbers per box and 4");
  const Expr total = graph.unify(boxes->shape[1], scores->shape[2], "the numbers of boxes");
  const Expr most = graph.as_size(minimum(maximum(how.most_boxes, 0), total));
  const Buffer kept = graph.declare(kIndex, {scores->shape[0] * scores->shape[1] * most, 3});
  const Buffer count = graph.declare(kIndex, {});
  const Buffer order = graph.declare(kIndex, {total});
  // The boxes that are kept so far, side by side, so that a vector tests several at once.
  constexpr int64_t kBoxesAtOnce = 16;
  const Buffer chosen =
      graph.declare(boxes->type, {4, ceil_div(most, kBoxesAtOnce) * kBoxesAtOnce});
  const Buffer clashes = graph.declare(kUInt8, {kBoxesAtOnce});
  Procedure code;
  code.for_each(chosen->shape, [&](const Exprs& at) { code.set(chosen[at], 0); });
  const Expr end = code.variable(0);
  code.for_each(slice(scores->shape, 0, 2), [&](const Exprs& at) {
    const SortKeys score = [&](const Expr& box) { return scores[concat(at, {box})]; };
    const auto numbers = [&](const Expr& box) -> SortKeys {
      return [&, box](const Expr& which) { return boxes[{at[0], box, which}]; };
    };
    const Expr candidates = code.variable(0);
    code.repeat(total, [&](const Var& box) {
      code.when(how.score_limit ? lt(how.score_limit, score(box)) : true, [&] {
        code.set(order[{candidates}], box);
        code.set(candidates, candidates + 1);
      });
    });
    Heap{code, elements_of(order), by_key(score, true)}.sort_first(elements_of(order), candidates,
                                                                   candidates);
    const Expr begin = code.variable(end);
    code.repeat(candidates, [&](const Var& rank) {
      const Expr box = order[{rank}];
      const Expr survives = code.variable(lt(end - begin, most));
      code.repeat(ceil_div(end - begin, kBoxesAtOnce), [&](const Var& batch) {
        code.when(survives, [&] {
          const auto better = [&](const Expr& lane) -> SortKeys {
            return [&, lane](const Expr& which) {
              return chosen[{which, batch * kBoxesAtOnce + lane}];
            };
          };
          code.repeat(
              kBoxesAtOnce,
              [&](const Var& lane) {
                const Expr is_chosen = lt(batch * kBoxesAtOnce + lane, end - begin);
                code.set(clashes[{lane}],
                         cast(kUInt8,
                              is_chosen & lt(how.overlap_limit,
                                             overlap(numbers(box), better(lane), how.is_centred))));
              },
              LoopKind::Vectorized);
          Expr any = clashes[{0}];
          for (int64_t lane = 1; lane < kBoxesAtOnce; ++lane) any = any | clashes[{lane}];
          code.set(survives, eq(any, 0));
        });
      });
      code.when(survives, [&] {
        for (const size_t column : {0, 1, 2})
          code.set(kept[{end, column}], concat(at, {box})[column]);
        for (const int which : {0, 1, 2, 3})
          code.set(chosen[{which, end - begin}], numbers(box)(which));
        code.set(end, end + 1);
      });
    });
  });
  code.set(count[{}], end);
  graph.kernel(std::move(code).finish(),
               suppress_in_parallel(boxes, scores, how, most, kept, count));
  return first_rows(graph, kept, count);
}

}  // namespace tw
