#include "script/view.h"

#include "support/error.h"

namespace tw::script {
namespace {

/// Sorted factors, each list with its coefficient.
using Terms = std::map<Exprs, uint64_t>;

Terms expand(const Expr& e) {
  constexpr size_t kMostTerms = 64;
  if (e.op() == Op::Const) return e->payload == 0 ? Terms{} : Terms{{{}, e->payload}};
  if (e.op() != Op::Add && e.op() != Op::Sub && e.op() != Op::Mul) return {{{e}, 1}};
  const Terms left = expand(e.arg(0));
  Terms terms = e.op() == Op::Mul ? Terms{} : left;
  for (const auto& [factors, scale] : expand(e.arg(1))) {
    if (e.op() != Op::Mul) {
      terms[factors] += e.op() == Op::Add ? scale : -scale;
      continue;
    }
    for (const auto& [others, other_scale] : left) {
      Exprs both = concat(factors, others);
      std::sort(both.begin(), both.end());
      terms[both] += scale * other_scale;
    }
  }
  std::erase_if(terms, [](const auto& term) { return term.second == 0; });
  return terms.size() > kMostTerms ? Terms{{{e}, 1}} : terms;
}

Expr address(const View& view, const Exprs& indices) {
  Expr position = view.offset;
  for (size_t i = 0; i < indices.size(); ++i) position = position + indices[i] * view.strides[i];
  return position;
}

}  // namespace

View View::whole(const Buffer& buffer) {
  return {buffer->name,           buffer, buffer->shape, dense_strides(buffer->shape), 0,
          Exprs(buffer.rank(), 0)};
}

Exprs View::locate(const Exprs& indices) const {
  if (indices.size() != shape.size()) {
    fail("expected {} indices for '{}', but found {}", shape.size(), name, indices.size());
  }
  if (!origin) return unflatten_index(address(*this, indices), buffer->shape);
  Exprs result = *origin;
  const size_t skipped = result.size() - indices.size();
  for (size_t i = 0; i < indices.size(); ++i) {
    result[skipped + i] = result[skipped + i] + indices[i];
  }
  return result;
}

View View::part(const Exprs& start, Exprs part_shape) const {
  View result = *this;
  result.strides = slice(strides, shape.size() - part_shape.size());
  result.shape = std::move(part_shape);
  result.offset = address(*this, start);
  if (origin) result.origin = locate(start);
  return result;
}

Exprs dense_strides(const Exprs& shape) {
  Exprs strides(shape.size(), 1);
  for (size_t i = shape.size(); i-- > 1;) strides[i - 1] = shape[i] * strides[i];
  return strides;
}

Range range_between(const Expr& begin, const Expr& end) {
  if (end == begin) return {begin, 0};
  if (end.op() == Op::Add && end.arg(0) == begin) return {begin, end.arg(1)};
  return {begin, end - begin};
}

bool same_index(const Expr& a, const Expr& b) { return expand(a - b).empty(); }

}  // namespace tw::script
