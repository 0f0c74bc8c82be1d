// How large the indices of a launch can get.
//
// Sums and products that end in an address need no bound of their own: the address lies inside its
// array, and wrapping on the way there changes nothing. Whatever is divided, compared or used as
// data must fit as it is.

#include "ir/traverse.h"
#include "ir/usage.h"
#include "lower/gpu/launch.h"

namespace tw {
namespace {

constexpr int64_t kTooLarge = int64_t{INT32_MAX} + 1;

bool is_ring_op(const Expr& e) {
  return e.type() == kIndex && (e.op() == Op::Add || e.op() == Op::Sub || e.op() == Op::Mul);
}

class BoundFinder {
 public:
  explicit BoundFinder(const Launch& launch) {
    for (size_t axis = 0; axis < 3; ++axis) {
      if (launch.block_index[axis]) limits_[launch.block_index[axis]] = launch.blocks[axis] - 1;
      if (launch.thread_index[axis]) limits_[launch.thread_index[axis]] = launch.threads[axis] - 1;
    }
    for (const Buffer& buffer : launch.buffers) need(buffer.size());
    for (const Var& scalar : filter(launch.scalars, is_index)) need(magnitude(scalar));
    walk(launch.body, [&](const Stmt& stmt) { visit(stmt); });
  }

  Exprs found;

 private:
  /// Keeps only the bounds that no other covers.
  void need(const Expr& raw) {
    const Analyzer plain;
    const Expr bound = plain.simplify(raw);
    const auto covers = [&](const Expr& other) { return plain.prove(le(bound, other)); };
    if (std::ranges::any_of(found, covers)) return;
    std::erase_if(found, [&](const Expr& other) { return plain.prove(le(other, bound)); });
    found.push_back(bound);
  }

  bool varies(const Expr& e) const {
    return std::ranges::any_of(vars_in(e), [&](const Var& var) { return limits_.contains(var); });
  }

  /// At least the absolute value.
  Expr magnitude(const Expr& e) const {
    if (!varies(e)) return Analyzer().bounds(e).low >= 0 ? e : maximum(e, 0 - e);
    const auto of = [&](size_t position) { return magnitude(e.arg(position)); };
    switch (e.op()) {
      case Op::Var: return limits_.at(e);
      case Op::Add:
      case Op::Sub: return of(0) + of(1);
      case Op::Mul:
        if (!varies(e.arg(0)) || !varies(e.arg(1))) return of(0) * of(1);
        // A power of an index could overflow the bound itself, which need only say "too large".
        return minimum(minimum(of(0), kTooLarge) * minimum(of(1), kTooLarge), kTooLarge);
      case Op::FloorDiv:
      case Op::TruncDiv: return varies(e.arg(1)) ? of(0) : of(0) / maximum(of(1), 1) + 1;
      case Op::FloorMod:
      case Op::TruncMod: return of(1);
      case Op::Min:
      case Op::Max: return maximum(of(0), of(1));
      case Op::Select: return maximum(of(1), of(2));
      default: return of(0);
    }
  }

  void visit(const Expr& e, bool is_address) {
    const bool is_bounded = is_bounded_index(e);
    if (!is_address && is_bounded && e.op() != Op::Const) need(magnitude(e));
    for (const Expr& arg : e->args)
      visit(arg, e.op() == Op::Load || (is_ring_op(e) && (is_address || is_bounded)));
  }

  void visit(const Stmt& stmt) {
    if (const Store* store = stmt.as<Store>()) {
      visit(store->indices[0], true);
      visit(store->value, false);
      return;
    }
    for (const Expr& e : own_exprs(stmt)) visit(e, false);
    // An index that is read from data is promised to lie within the arrays that it is used on.
    if (const Let* let = stmt.as<Let>(); let != nullptr && is_index(let->var))
      limits_[let->var] = let->value->has_data ? 1 : magnitude(let->value);
    if (const For* loop = stmt.as<For>()) {
      // One thread does not live to count past 2^31, and what data bounds cannot be foreseen.
      const Expr& extent = loop->range.extent;
      limits_[loop->var] = is_bounded_index(extent) ? magnitude(extent) : 1;
      if (extent.as_int()) need(extent);
    }
  }

  VarMap limits_;
};

}  // namespace

bool is_bounded_index(const Expr& e) {
  if (!is_index(e)) return false;
  switch (e.op()) {
    case Op::Const: return e.as_int() >= -INT32_MAX && e.as_int() <= INT32_MAX;
    case Op::Var: return true;
    case Op::Select: return is_bounded_index(e.arg(1)) && is_bounded_index(e.arg(2));
    case Op::Add:
    case Op::Sub:
    case Op::Mul:
    case Op::FloorDiv:
    case Op::FloorMod:
    case Op::TruncDiv:
    case Op::TruncMod:
    case Op::Min:
    case Op::Max:
    case Op::Neg:
    case Op::Abs:
    case Op::ShiftRight: return std::ranges::all_of(e->args, is_bounded_index);
    default: return false;
  }
}

Exprs Launch::index_bounds() const { return BoundFinder(*this).found; }

}  // namespace tw
