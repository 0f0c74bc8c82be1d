#include "ops/procedure.h"

#include <utility>

#include "support/algorithm.h"

namespace tw {

Stmt Procedure::body_of(const Action& action) {
  if (!action) return {};
  Seq outer = std::exchange(current_, {});
  action();
  return make_stmt(std::exchange(current_, std::move(outer)));
}

Expr Procedure::variable(const Expr& initial) {
  Expr place = array(initial.type(), {})[{}];
  set(place, initial);
  return place;
}

Buffer Procedure::array(DType type, const Exprs& shape) {
  return current_.buffers.emplace_back("local", type, shape);
}

void Procedure::set(const Expr& place, const Expr& value) {
  current_.stmts.push_back(make_stmt(Store{place->buffer, place->args, cast(place.type(), value)}));
}

void Procedure::when(const Expr& condition, const Action& then_case, const Action& else_case) {
  const Stmt branch = make_stmt(If{condition, body_of(then_case), body_of(else_case)});
  current_.stmts.push_back(branch);
}

void Procedure::repeat(const Expr& count, const std::function<void(const Var&)>& body,
                       LoopKind kind) {
  const Var index = make_index_var("i");
  const Stmt inner = body_of([&] { body(index); });
  current_.stmts.push_back(
      make_stmt(For{.var = index, .range = {0, count}, .kind = kind, .body = inner}));
}

void Procedure::repeat_in_vectors(const Expr& count, int64_t lanes,
                                  const std::function<void(const Expr&)>& body) {
  repeat(count / lanes, [&](const Var& vector) {
    repeat(lanes, [&](const Var& lane) { body(vector * lanes + lane); }, LoopKind::Vectorized);
  });
  repeat(count % lanes, [&](const Var& rest) { body(count / lanes * lanes + rest); });
}

void Procedure::for_each(const Exprs& shape, const std::function<void(const Exprs&)>& body) {
  if (shape.empty()) {
    body({});
    return;
  }
  repeat(shape[0], [&](const Var& index) {
    for_each(slice(shape, 1), [&](const Exprs& rest) { body(concat({index}, rest)); });
  });
}

void Procedure::in_parallel(const Exprs& shape, const std::function<void(const Exprs&)>& body) {
  repeat(
      product(shape), [&](const Var& index) { body(unflatten_index(index, shape)); },
      LoopKind::Parallel);
}

void Procedure::for_each_in_vectors(const Exprs& shape,
                                    const std::function<void(const Exprs&)>& body) {
  if (shape.empty()) return body({});
  for_each(slice(shape, 0, shape.size() - 1), [&](const Exprs& row) {
    repeat_in_vectors(shape.back(), kCopyLanes,
                      [&](const Expr& column) { body(concat(row, {column})); });
  });
}

void Procedure::copy(const Buffer& from, const Buffer& to) {
  for_each_in_vectors(to->shape, [&](const Exprs& at) { set(to[at], from[at]); });
}

}  // namespace tw
