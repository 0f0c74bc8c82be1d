#include "lower/squares.h"

#include <bit>

#include "arith/polynomial.h"

namespace tw {
namespace {

/// With fewer, the shuffles are as many as the loads that they save.
constexpr size_t kFewestColumns = 3;

void add_sure_gathers(const Expr& e, Exprs& gathers) {
  if (!e->has_data) return;
  if ((e.op() == Op::Load || e.op() == Op::MaskedLoad) && e.arg(0).op() == Op::Ramp &&
      std::ranges::none_of(e->args, [](const Expr& arg) { return arg->has_data; }) &&
      std::has_single_bit(static_cast<unsigned>(e.type().lanes)) &&
      e.arg(0).arg(1).as_int().value_or(INT64_MAX) > kMaxShuffledStride)
    push_unique(gathers, e);
  const bool is_lazy = e.op() == Op::Select && !e.arg(0).type().is_vector();
  for (const Expr& arg : slice(e->args, 0, is_lazy ? 1 : SIZE_MAX)) add_sure_gathers(arg, gathers);
}

}  // namespace

std::vector<Exprs> find_squares(const std::vector<Stmt>& stores) {
  Exprs gathers;
  for (const Stmt& store : stores) add_sure_gathers(store.as<Store>()->value, gathers);
  for (const Stmt& store : stores)
    std::erase_if(gathers, [&](const Expr& e) { return e->buffer == store.as<Store>()->buffer; });
  // Gathers that differ only in a constant offset, by that offset.
  std::map<std::tuple<Buffer, Expr, Expr, Exprs, int>, std::map<int64_t, Expr>> families;
  for (const Expr& load : gathers) {
    const Polynomial first = Polynomial::of(load.arg(0).arg(0));
    families[{load->buffer, first.without_constant().to_expr(), load.arg(0).arg(1),
              slice(load->args, 1), load.type().lanes}][first.constant()] = load;
  }
  std::vector<Exprs> squares;
  for (const auto& [family, by_offset] : families) {
    std::optional<int64_t> next;
    for (const auto& [offset, load] : by_offset) {
      if (offset != next || std::ssize(squares.back()) == load.type().lanes) squares.emplace_back();
      squares.back().push_back(load);
      next = offset + 1;
    }
  }
  std::erase_if(squares, [](const Exprs& columns) {
    return columns.size() < kFewestColumns && std::ssize(columns) < columns[0].type().lanes;
  });
  return squares;
}

}  // namespace tw
