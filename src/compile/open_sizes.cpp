#include "compile/open_sizes.h"

#include "arith/analyzer.h"
#include "arith/estimate.h"
#include "ir/traverse.h"
#include "ir/usage.h"

namespace tw {
namespace {

/// Naming one difference can make another of an extent that was plain, so the process is bounded.
constexpr int kMostDifferences = 8;

std::vector<Buffer> all_buffers(const Function& func) {
  return concat(func.buffer_params(), buffers_allocated(func.body));
}

/// The least value of each atom in the buffers' extents, where that is known.
std::vector<std::pair<Expr, int64_t>> find_atoms(const Function& func,
                                                 const std::vector<Buffer>& checked) {
  const std::vector<Buffer> params = func.buffer_params();
  const std::vector<Var> known = symbols(func);
  std::vector<std::pair<Expr, int64_t>> atoms;
  const auto note = [&](const Expr& atom, int64_t least) {
    if (least == -Bounds::kUnbounded || (atom.op() == Op::Var && least <= 0)) return;
    if (atom->has_data ||
        !std::ranges::all_of(vars_in(atom), [&](const Var& var) { return contains(known, var); }))
      return;
    const auto found = std::ranges::find(atoms, atom, &std::pair<Expr, int64_t>::first);
    if (found == atoms.end()) {
      atoms.emplace_back(atom, least);
    } else {
      found->second = std::max(found->second, least);
    }
  };
  for (const Buffer& buffer : all_buffers(func)) {
    for (const Expr& extent : buffer->shape) {
      const Polynomial sum = Polynomial::of(extent);
      for (const Term& term : sum.terms()) {
        for (const Expr& atom : term.atoms) note(atom, Analyzer().bounds(Polynomial::of(atom)).low);
      }
      if (sum.terms().size() != 1 || (!contains(params, buffer) && !contains(checked, buffer)))
        continue;
      const Term& term = sum.terms()[0];
      if (term.atoms.size() == 1 && term.coefficient > 0)
        note(term.atoms[0], -floor_div(sum.constant(), term.coefficient));
    }
  }
  return atoms;
}

Expr replace_atoms(const Expr& e, const VarMap& atoms) {
  if (e->newest_var == 0) return e;
  const auto found = atoms.find(e);
  if (found != atoms.end()) return found->second;
  return map_args(e, [&](const Expr& arg) { return replace_atoms(arg, atoms); });
}

Function with_atoms_replaced(Function func, const VarMap& atoms) {
  if (atoms.empty()) return func;
  const auto rename = [&](const Expr& e) { return replace_atoms(e, atoms); };
  const auto tidy = [&](const Expr& e) { return Polynomial::of(rename(e)).to_expr(); };
  const std::vector<Buffer> buffers = all_buffers(func);
  func.body = rewrite(func.body, [&](const Stmt& stmt) {
    const bool has_extents = stmt.as<For>() != nullptr || stmt.as<Block>() != nullptr;
    return map_own_exprs(
        stmt, [&](const Expr& e) { return has_extents && is_index(e) ? tidy(e) : rename(e); });
  });
  for (const Buffer& buffer : buffers) {
    const Exprs shape = map(buffer->shape, tidy);
    if (shape != buffer->shape) func = redirect(func, buffer, buffer.reshaped(shape));
  }
  return func;
}

/// A crop leaves a difference such as `width - start`, whose sign nothing could prove. It becomes a
/// symbol, and `width` the sum of that and `start`. Returns whether there was one.
bool name_a_difference(PlainSizes& plain, const std::vector<bool>& is_checked) {
  const std::vector<Buffer> buffers = all_buffers(plain.func);
  for (size_t at = 0; at < buffers.size(); ++at) {
    for (const Expr& extent : is_checked[at] ? buffers[at]->shape : Exprs()) {
      const Polynomial sum = Polynomial::of(extent);
      const Expr whole = sum.terms_where([](const Term& t) { return t.coefficient > 0; }).as_atom();
      if (sum.terms().size() < 2 || !whole || whole.op() != Op::Var || extent->has_data ||
          sum.constant() > 0)
        continue;
      const Expr cut = (Polynomial::of(whole) - sum).to_expr();
      if (uses(cut, whole) || !Analyzer().prove(le(0, cut))) continue;
      const Var symbol = make_size_var(fmt::format("n{}", plain.values.size()), estimate(extent));
      plain.values[symbol] = substitute(extent, plain.values);
      plain.func = with_atoms_replaced(plain.func, {{whole, symbol + cut}});
      return true;
    }
  }
  return false;
}

}  // namespace

PlainSizes name_open_sizes(const Function& func, const std::vector<Buffer>& checked) {
  PlainSizes plain;
  VarMap atoms;
  for (const auto& [atom, least] : find_atoms(func, checked)) {
    const Var symbol = make_size_var(fmt::format("n{}", atoms.size()), estimate(atom - least));
    atoms[atom] = symbol + least;
    plain.values[symbol] = atom - least;
  }
  plain.func = with_atoms_replaced(func, atoms);
  const std::vector<bool> is_checked = map(all_buffers(func), [&](const Buffer& buffer) {
    return contains(func.params, Param(buffer)) || contains(checked, buffer);
  });
  for (int named = 0; named < kMostDifferences && name_a_difference(plain, is_checked);) ++named;
  return plain;
}

}  // namespace tw
