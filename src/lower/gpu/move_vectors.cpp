#include "ir/scopes.h"
#include "lower/gpu/loops.h"
#include "lower/gpu/passes.h"

namespace tw {
namespace {

/// Whether the test comes out alike in all steps of the loop, as `8 * a + step < 72` does in 8.
bool is_uniform(const Expr& test, const Var& step, int64_t count) {
  return std::ranges::all_of(conjuncts(test), [&](const Expr& part) {
    if (!uses(part, step)) return true;
    const std::optional<Expr> slack = slack_of(part);
    if (!slack) return false;
    const Polynomial p = Polynomial::of(*slack);
    const std::optional<Polynomial> stride = stride_along(p, step);
    // It may change only between multiples of the count.
    return (stride == 1 && is_multiple(p - Polynomial::of(step), count)) ||
           (stride == -1 && is_multiple(p + Polynomial::of(step) + 1, count));
  });
}

/// Arrays in the device's memory and in shared memory start at aligned addresses too.
bool is_aligned_run(const Expr& element, const Var& step, int64_t count) {
  const Buffer& buffer = element->buffer;
  if (element.op() != Op::Load || is_local(buffer) || buffer->type.is_bool() ||
      (is_shared(buffer) && !is_packed(buffer) && buffer->type.bits < 32))
    return false;
  const Polynomial index = Polynomial::of(element.arg(0));
  return stride_along(index, step) == 1 && is_multiple(index - Polynomial::of(step), count);
}

/// Null unless `body` is such a copy, perhaps with zeros where a test fails.
Stmt as_move(const Stmt& body, const Var& step, int64_t count, const Gpu& gpu) {
  const auto first = [&](const Expr& e) { return substitute(e, {{step, 0}}); };
  if (const If* branch = body.as<If>()) {
    const Stmt inner = !branch->else_case && is_uniform(branch->condition, step, count)
                           ? as_move(branch->then_case, step, count, gpu)
                           : Stmt();
    return inner ? make_stmt(If{first(branch->condition), inner}) : inner;
  }
  const Store* store = body.as<Store>();
  if (store == nullptr || !(is_packed(store->buffer) || is_shared(store->buffer))) return {};
  const Expr place = store->buffer[store->indices];
  const int64_t bytes = count * place.type().bytes();
  if (bytes < 4 || gpu.move_bytes % bytes != 0 || !is_aligned_run(place, step, count)) return {};
  Expr source = store->value;
  Expr is_inside = true;
  for (; source.op() == Op::Select && source.arg(2) == make_const(source.type(), 0);
       source = Expr(source.arg(1)))
    is_inside = is_inside & source.arg(0);
  if (!is_aligned_run(source, step, count) || !is_uniform(is_inside, step, count)) return {};
  return make_stmt(
      If{first(is_inside),
         make_instruction(fmt::format("move.{}", bytes), first(place), {first(source)}),
         make_instruction(fmt::format("clear.{}", bytes), first(place), {})});
}

}  // namespace

Stmt move_vectors(const Stmt& body, const Gpu& gpu) {
  if (gpu.move_bytes == 0) return body;
  return rewrite(body, [&](const Stmt& stmt) {
    const For* loop = stmt.as<For>();
    const int64_t count = loop != nullptr ? loop->range.extent.as_int().value_or(0) : 0;
    const Stmt move = count > 1 ? as_move(loop->body, loop->var, count, gpu) : Stmt();
    return move ? move : stmt;
  });
}

}  // namespace tw
