#include "import/onnx/value.h"

namespace tw::onnx {
namespace {

bool have_one_type_and_rank(const Buffer& a, const Buffer& b) {
  return a->type == b->type && a.rank() == b.rank();
}

/// Makes a null of each extent that `other` does not share.
void keep_shared(Exprs& shape, const Exprs& other) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != other[axis]) shape[axis] = {};
  }
}

}  // namespace

Value Value::of_list(const List& list) {
  return {Kind::List, {list.items, list.extents}, list.ragged};
}

std::string_view Value::description() const {
  switch (kind) {
    case Kind::Nothing: return "nothing";
    case Kind::Tensor: return has_strings ? "a tensor of strings" : "a tensor of numbers";
    case Kind::Map: return "a map";
    case Kind::Maps: return "a sequence of maps";
    default: return "a sequence";
  }
}

const Buffer& Value::tensor() const {
  if (kind != Kind::Tensor) fail("a tensor is needed, but {} is given", description());
  return tensors[0];
}

const std::vector<Buffer>& Value::items() const {
  if (!is_sequence()) fail("a sequence is needed, but {} is given", description());
  ensure(kind == Kind::Sequence, "the items of a list are not known");
  return tensors;
}

Expr Value::length() const {
  return kind == Kind::List ? tensors[0]->shape[0] : Expr(items().size());
}

bool Value::can_be_list() const {
  const auto is_like_first = [&](const Buffer& item) {
    return have_one_type_and_rank(item, tensors[0]);
  };
  return kind == Kind::List || (!items().empty() && std::ranges::all_of(tensors, is_like_first));
}

List Value::list(GraphBuilder& graph) const {
  if (kind == Kind::List) return {tensors[0], tensors[1], ragged};
  ensure(can_be_list(), "the sequence cannot be a list");
  Exprs shape = tensors[0]->shape;
  for (const Buffer& item : tensors) keep_shared(shape, item->shape);
  return make_list(graph, tensors[0]->type, shape, tensors);
}

std::vector<Buffer> flatten(const Values& values) {
  std::vector<Buffer> tensors;
  for (const Value& value : values) tensors = concat(std::move(tensors), value.tensors);
  return tensors;
}

Values unflatten(Values outline, const std::vector<Buffer>& tensors) {
  auto next = tensors.begin();
  for (Value& value : outline) {
    for (Buffer& tensor : value.tensors) tensor = *next++;
  }
  return outline;
}

bool have_one_outline(const Value& a, const Value& b) {
  return a.kind == b.kind && a.ragged == b.ragged && a.has_strings == b.has_strings &&
         std::ranges::equal(a.tensors, b.tensors, have_one_type_and_rank);
}

bool ListJoiner::widen(std::optional<Form>& form, const Value& sequence) const {
  const auto cover = [&](DType type, const Exprs& shape) {
    if (!form) form = {type, shape};
    if (form->type != type || form->shape.size() != shape.size()) return false;
    keep_shared(form->shape, shape);
    for (Expr& extent : form->shape) {
      if (extent && extent->newest_var > first_inner_id_) extent = {};
    }
    return true;
  };
  const std::vector<Buffer>& tensors = sequence.tensors;
  if (sequence.kind == Value::Kind::List)
    return cover(tensors[0]->type, List{tensors[0], tensors[1], sequence.ragged}.item_shape());
  return std::ranges::all_of(tensors,
                             [&](const Buffer& item) { return cover(item->type, item->shape); });
}

bool ListJoiner::learn(const Values& a, const Values& b) {
  bool has_learnt = false;
  for (size_t i = 0; i < std::min(a.size(), b.size()); ++i) {
    if (!a[i].is_sequence() || !b[i].is_sequence() || have_one_outline(a[i], b[i])) continue;
    const auto known = forms_.find(i);
    const std::optional<Form> before =
        known != forms_.end() ? std::optional(known->second) : std::nullopt;
    std::optional<Form> form = before;
    if (!widen(form, a[i]) || !widen(form, b[i]) || form == before) continue;
    forms_[i] = form.value();
    has_learnt = true;
  }
  return has_learnt;
}

Values ListJoiner::apply(GraphBuilder& graph, Values values) const {
  for (const auto& [i, learnt] : forms_) {
    std::optional<Form> form = learnt;
    if (i >= values.size() || !values[i].is_sequence() || !widen(form, values[i])) continue;
    Value& value = values[i];
    if (value.kind == Value::Kind::Sequence)
      value = Value::of_list(make_list(graph, form->type, form->shape, value.tensors));
    value.ragged =
        filter(axis_range(0, form->shape.size()), [&](size_t axis) { return !form->shape[axis]; });
  }
  return values;
}

}  // namespace tw::onnx
