#include "graph/passes/sweep.h"

#include <utility>

#include "graph/passes/passes.h"
#include "ir/interpreter.h"
#include "ir/traverse.h"
#include "ir/usage.h"

namespace tw {
namespace {

/// The interpreter works out this many elements in about the time that a kernel takes to compile.
constexpr int64_t kMostElements = 1 << 15;

Definition define_like(const Stage& model, const Expr& term, bool reduces) {
  const auto at_point = [&](const Exprs& at, const Exprs& step) {
    VarMap values = first_point(model.spatial);
    for (size_t dim = 0; dim < at.size(); ++dim) {
      if (model.indices[dim].op() == Op::Var) values[model.indices[dim]] = at[dim];
    }
    for (size_t i = 0; i < step.size(); ++i) values[model.reduce[i].var] = step[i];
    return substitute(term, values);
  };
  const Buffer& like = model.buffer;
  if (!reduces)
    return define(like->name, like->shape, [&](const Exprs& at) { return at_point(at, {}); });
  return define_reduction(like->name, like->shape, model.reduction.value().reducer,
                          axis_extents(model.reduce), at_point);
}

}  // namespace

Sweep::Sweep(Graph graph)
    : graph_(std::move(graph)),
      constants_(find_constant_values(graph_)),
      old_stages_(map(graph_.nodes, std::mem_fn(&Node::stage))),
      readers_(find_readers(graph_)) {
  old_nodes_ = std::exchange(graph_.nodes, {});
}

Graph Sweep::over(Graph graph, const std::function<void(Sweep&, const Stage&)>& visit) {
  Sweep sweep(std::move(graph));
  for (size_t& at = sweep.current_; at < sweep.old_nodes_.size(); ++at) {
    const std::optional<Stage>& stage = sweep.old_stages_[at];
    // A sum that starts from a value of its own comes from a user's operator, and stays as it is.
    const bool is_plain =
        stage && (!stage->reduction || stage->reduction->init == identity(stage->reduction->reducer,
                                                                          stage->buffer->type));
    if (is_plain && !sweep.is_constant(stage->buffer)) visit(sweep, *stage);
    sweep.append(sweep.old_nodes_[at]);
  }
  return remove_dead_nodes(std::move(sweep.graph_));
}

void Sweep::append(Node node) {
  const auto is_known = [&](const Buffer& input) { return is_constant(input); };
  if (const std::optional<Stage> stage = node.stage()) {
    if (std::ranges::all_of(node.inputs, is_known) && free_vars(*node.body()).empty() &&
        !contains(graph_.outputs, stage->buffer)) {
      constants_.insert(stage->buffer);
      nests_.emplace(stage->buffer, *node.body());
    }
    producers_.emplace(stage->buffer, *stage);
  }
  graph_.nodes.push_back(std::move(node));
}

const Stage* Sweep::producer(const Buffer& value) const {
  const auto found = producers_.find(value);
  return found == producers_.end() ? nullptr : &found->second;
}

std::vector<const Stage*> Sweep::readers(const Buffer& value) const {
  std::vector<const Stage*> stages;
  if (const auto found = readers_.find(value); found != readers_.end()) {
    stages = map(found->second, [&](size_t at) {
      const std::optional<Stage>& stage = old_stages_[at];
      return stage ? &*stage : nullptr;
    });
  }
  if (contains(graph_.outputs, value)) stages.push_back(nullptr);
  return stages;
}

Buffer Sweep::add(const Definition& definition) {
  append(Node::make(old_nodes_[current_].origins, definition.nest));
  return definition.buffer;
}

Buffer Sweep::add_like(const Stage& model, const Expr& term) {
  return add(define_like(model, term, model.reduction.has_value()));
}

Buffer Sweep::add_constant(const std::string& name, const Tensor& tensor) {
  Buffer value(name, tensor.type(), {tensor.dims().begin(), tensor.dims().end()});
  graph_.constants[value] = tensor;
  constants_.insert(value);
  return value;
}

void Sweep::replace(const Definition& definition) {
  Node& node = old_nodes_[current_];
  node = Node::make(node.origins, redirect(definition.nest, definition.buffer, node.outputs[0]));
}

void Sweep::set_term(const Expr& term) {
  const Stage& stage = old_stages_[current_].value();
  replace(define_like(stage, term, stage.reduction.has_value()));
}

void Sweep::set_value(const Expr& value) {
  replace(define_like(old_stages_[current_].value(), value, false));
}

std::optional<Tensor> Sweep::run(const Stmt& nest, const Buffer& result) {
  const Exprs extents = axis_extents(block_of_nest(nest)->axes);
  if (product(extents).as_int().value_or(INT64_MAX) > kMostElements || !free_vars(nest).empty())
    return std::nullopt;
  Tensor tensor = Tensor::uninitialized(
      result->type, map(result->shape, [](const Expr& extent) { return extent.as_int().value(); }));
  Function func{"constant", {result}, nest};
  std::vector<Argument> arguments = {tensor};
  for (const Buffer& input : input_buffers(nest)) {
    const Tensor* given = elements(input);
    if (given == nullptr) return std::nullopt;
    func.params.emplace_back(input);
    arguments.emplace_back(*given);
  }
  interpret(func, arguments);
  return tensor;
}

const Tensor* Sweep::elements(const Buffer& value) {
  if (const auto given = graph_.constants.find(value); given != graph_.constants.end())
    return &given->second;
  if (const auto known = worked_out_.find(value); known != worked_out_.end()) return &known->second;
  const auto nest = nests_.find(value);
  // An index that is looked up has a check of its own, which has not run yet.
  const auto is_plain = [](const Expr& load) { return std::ranges::all_of(load->args, is_index); };
  if (nest == nests_.end() || !std::ranges::all_of(loads_in(nest->second), is_plain))
    return nullptr;
  const std::optional<Tensor> tensor = run(nest->second, value);
  return tensor ? &worked_out_.emplace(value, *tensor).first->second : nullptr;
}

std::optional<Tensor> Sweep::tabulate(const Expr& e, const std::vector<Axis>& axes) {
  const Definition table = define("table", axis_extents(axes), [&](const Exprs& at) {
    return substitute(e, zip_vars(axis_vars(axes), at));
  });
  return run(table.nest, table.buffer);
}

Expr Sweep::settle(const Expr& e, const std::vector<Axis>& axes) {
  const std::vector<Axis> used = filter(axes, [&](const Axis& axis) { return uses(e, axis.var); });
  const std::optional<Tensor> table = e->has_data ? tabulate(e, used) : std::nullopt;
  if (!table || table->size() == 0) return e;
  const auto width = static_cast<size_t>(e.type().bytes());
  // Each element equals the next.
  if (std::memcmp(table->data(), table->data() + width, table->byte_size() - width) == 0)
    return make_const(Scalar::read(e.type(), table->data()));
  return add_constant(loads_in(e)[0]->buffer->name, *table)[axis_vars(used)];
}

}  // namespace tw
