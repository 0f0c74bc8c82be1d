#include "graph/passes/flat_maps.h"

#include <ranges>

#include "arith/analyzer.h"
#include "ir/traverse.h"
#include "ir/usage.h"

namespace tw {
namespace {

constexpr size_t kMostFormulas = 64;
/// More streams than this outrun what the hardware prefetches.
constexpr size_t kMostStreams = 12;
constexpr int64_t kElementsPerTask = 16384;

}  // namespace

std::optional<FlatMap> FlatMap::match(const Node& node) {
  if (node.body() == nullptr || node.is_opaque() || node.outputs.size() != 1) return std::nullopt;
  FlatMap flat;
  flat.size_ = Analyzer().simplify(node.outputs[0].size());
  flat.origins_ = node.origins;
  if (flat.size_.as_int().value_or(2) < 2) return std::nullopt;
  const std::vector<Stmt> nests = as_seq(*node.body()).stmts;
  for (const Stmt& nest : nests) {
    const std::optional<Stage> stage = Node::make({}, nest).stage();
    if (!stage || stage->reduction) return std::nullopt;
    if (stage->buffer.size().as_int() == 1) {
      flat.numbers_.buffers.push_back(stage->buffer);
      flat.numbers_.stmts.push_back(nest);
    } else if (!flat.add_stage(*stage)) {
      return std::nullopt;
    }
  }
  return flat;
}

Var FlatMap::element_of(const Buffer& array) {
  return elements_.try_emplace(array, make_value_var(array->name, array->type)).first->second;
}

bool FlatMap::add_stage(const Stage& stage) {
  Analyzer domain;
  domain.bind(stage.spatial);
  if (!domain.prove_equal(stage.buffer.size(), size_) ||
      !std::ranges::all_of(stage.spatial,
                           [&](const Axis& axis) { return contains(stage.indices, axis.var); }))
    return false;
  const Expr own = stage.buffer.offset(stage.indices);
  bool is_flat = true;
  const Expr value = rewrite(stage.value, [&](const Expr& e) {
    if (e.op() != Op::Load) return e;
    if (std::ranges::all_of(e->args,
                            [](const Expr& index) { return index.as_int().has_value(); })) {
      is_flat &= !elements_.contains(e->buffer);
      return e;
    }
    is_flat = is_flat && std::ranges::all_of(e->args, is_index) &&
              domain.prove_equal(e->buffer.size(), size_) &&
              domain.prove_equal(e->buffer.offset(e->args), own);
    return element_of(e->buffer);
  });
  if (!is_flat) return false;
  element_of(stage.buffer);
  formulas_.emplace_back(
      stage.buffer,
      substitute(value, zip_vars(stage.indices, unflatten_index(offset_, stage.buffer->shape))));
  return true;
}

std::vector<Buffer> FlatMap::streams() const {
  const std::vector<Buffer> made =
      map(formulas_, [](const auto& formula) { return formula.first; });
  std::vector<Buffer> found;
  for (const auto& [array, element] : elements_) {
    if (!contains(made, array)) found.push_back(array);
  }
  return found;
}

bool FlatMap::reads_a_number_of(const Buffer& array) const {
  return contains(buffers_read(make_stmt(numbers_)), array) ||
         std::ranges::any_of(formulas_, [&](const auto& formula) {
           return !loads_of(formula.second, array).empty();
         });
}

bool FlatMap::can_take(const FlatMap& later) const {
  const auto is_ours = [&](const Buffer& array) { return elements_.contains(array); };
  return size_ == later.size_ && std::ranges::any_of(later.streams(), is_ours) &&
         formulas_.size() + later.formulas_.size() <= kMostFormulas &&
         streams().size() + later.streams().size() <= kMostStreams &&
         std::ranges::none_of(formulas_, [&](const auto& formula) {
           return later.reads_a_number_of(formula.first);
         });
}

void FlatMap::append(const FlatMap& later) {
  VarMap renamed = {{later.offset_, offset_}};
  for (const auto& [array, element] : later.elements_) renamed[element] = element_of(array);
  for (const auto& [result, value] : later.formulas_) {
    if (std::ranges::count(formulas_, result, &std::pair<Buffer, Expr>::first) == 0)
      formulas_.emplace_back(result, substitute(value, renamed));
  }
  for (size_t at = 0; at < later.numbers_.buffers.size(); ++at) {
    if (contains(numbers_.buffers, later.numbers_.buffers[at])) continue;
    numbers_.buffers.push_back(later.numbers_.buffers[at]);
    numbers_.stmts.push_back(later.numbers_.stmts[at]);
  }
  for (const std::string& origin : later.origins_) push_unique(origins_, origin);
}

// All loads come before all stores, so a result may take the place of an operand.
Node FlatMap::to_node(const std::map<Buffer, Buffer>& destinations) const {
  const auto place = [&](const Buffer& array) { return unflatten_index(offset_, array->shape); };
  std::vector<Stmt> stores;
  for (const auto& [result, value] : formulas_) {
    if (const auto found = destinations.find(result); found != destinations.end())
      stores.push_back(make_stmt(Store{found->second, place(found->second), elements_.at(result)}));
  }
  Stmt body = make_seq(stores);
  for (const auto& [result, value] : std::views::reverse(formulas_))
    body = make_stmt(Let{elements_.at(result), value, body});
  for (const Buffer& array : streams())
    body = make_stmt(Let{elements_.at(array), array[place(array)], body});

  const Var task = make_index_var("task");
  const Var step = make_index_var("step");
  const int64_t share = std::min(size_.as_int().value_or(kElementsPerTask), kElementsPerTask);
  const Expr position = task * share + step;
  body = make_stmt(
      Block{.name = formulas_.back().first->name,
            .axes = {{offset_, AxisKind::Spatial, {0, size_}, position}},
            .predicate = size_.as_int().value_or(1) % share == 0 ? true : lt(position, size_),
            .body = body});
  body = make_stmt(For{.var = step, .range = {0, share}, .body = body});
  Seq whole = numbers_;
  whole.stmts.push_back(make_stmt(For{.var = task,
                                      .range = {0, ceil_div(size_, share)},
                                      .kind = LoopKind::Parallel,
                                      .body = body}));
  return Node::make(origins_, fresh_copy(make_stmt(std::move(whole))));
}

}  // namespace tw
