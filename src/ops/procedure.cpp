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
  Expr place = current_.buffers.emplace_back("local", initial.type(), Exprs())[{}];
  set(place, initial);
  return place;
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

void Procedure::for_each(const Exprs& shape, const std::function<void(const Exprs&)>& body) {
  if (shape.empty()) {
    body({});
    return;
  }
  repeat(shape[0], [&](const Var& index) {
    for_each(slice(shape, 1), [&](const Exprs& rest) { body(concat({index}, rest)); });
  });
}

void Procedure::copy(const Buffer& from, const Buffer& to) {
  constexpr int64_t kLanes = 16;
  if (to.rank() == 0) {
    set(to[{}], from[{}]);
    return;
  }
  const Expr& width = to->shape.back();
  for_each(slice(to->shape, 0, to.rank() - 1), [&](const Exprs& row) {
    const auto copy_one = [&](const Expr& column) {
      set(to[concat(row, {column})], from[concat(row, {column})]);
    };
    repeat(width / kLanes, [&](const Var& vector) {
      repeat(
          kLanes, [&](const Var& lane) { copy_one(vector * kLanes + lane); }, LoopKind::Vectorized);
    });
    repeat(width % kLanes, [&](const Var& rest) { copy_one(width / kLanes * kLanes + rest); });
  });
}

}  // namespace tw
