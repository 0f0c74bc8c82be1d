#include "ops/stage_group.h"

namespace tw {

Buffer StageGroup::add(const Definition& definition) {
  body_.stmts.push_back(definition.nest);
  return body_.buffers.emplace_back(definition.buffer);
}

Buffer StageGroup::compute(const std::string& name, const Exprs& shape,
                           const ElementRule& element) {
  return add(define(name, shape, element));
}

Buffer StageGroup::reduce(const std::string& name, const Exprs& shape, Reducer reducer,
                          const Exprs& reduce_extents, const TermRule& term,
                          const ElementRule& init) {
  const auto [buffer, nest] = define_reduction(name, shape, reducer, reduce_extents, term);
  if (!init) return add({buffer, nest});
  Block block = *block_of_nest(nest);
  const Exprs at = axis_vars(block.axes_of(AxisKind::Spatial));
  block.init = make_stmt(Store{buffer, at, init(at)});
  return add({buffer, make_nest(std::move(block))});
}

void StageGroup::store(const Exprs& extents, const ElementRule& place, const ElementRule& value) {
  const std::vector<Axis> axes = make_axes(extents, AxisKind::Spatial, "v");
  const Expr element = place(axis_vars(axes));
  const Stmt body = make_stmt(Store{element->buffer, element->args, value(axis_vars(axes))});
  body_.stmts.push_back(make_nest({.name = element->buffer->name, .axes = axes, .body = body}));
}

Var StageGroup::name_index(const Expr& value, const Expr& count) {
  // Where such an index counts the steps of a loop, they are few.
  constexpr int64_t kGuess = 7;
  indices_.push_back({make_index_var("index", kGuess), AxisKind::Spatial, {0, count}, value});
  return indices_.back().var;
}

void StageGroup::repeat(const Expr& count,
                        const std::function<void(StageGroup&, const Expr& step)>& fill) {
  const Var step = make_index_var("step");
  StageGroup stages;
  fill(stages, step);
  body_.stmts.push_back(
      make_stmt(For{.var = step, .range = {0, count}, .body = std::move(stages).finish()}));
}

Stmt StageGroup::finish() && {
  const Stmt body = make_stmt(std::move(body_));
  return indices_.empty() ? body
                          : make_stmt(Block{.name = "indexed", .axes = indices_, .body = body});
}

Stmt task_loop(const Exprs& extents, const TaskRule& fill) {
  std::vector<Axis> axes = make_axes(extents, AxisKind::Spatial, "t");
  StageGroup stages;
  fill(stages, axis_vars(axes));
  const Var task = make_index_var("task");
  const Exprs point = unflatten_index(task, extents);
  for (size_t i = 0; i < axes.size(); ++i) axes[i].binding = point[i];
  const Stmt block =
      make_stmt(Block{.name = "task", .axes = axes, .body = std::move(stages).finish()});
  return make_stmt(
      For{.var = task, .range = {0, product(extents)}, .kind = LoopKind::Parallel, .body = block});
}

RowRule rows_of(const MatrixRule& x) {
  return [=](StageGroup&, const Expr& row) -> Row {
    return [=](const Expr& column) { return x(row, column); };
  };
}

Buffer store_rows(GraphBuilder& graph, const Expr& rows, const Expr& columns, const RowRule& rule) {
  Buffer result = graph.declare(kFloat32, {rows, columns});
  add_tasks(graph, {rows}, [&](StageGroup& stages, const Exprs& task) {
    const Row row = rule(stages, task[0]);
    stages.store(
        {columns}, [&](const Exprs& at) { return result[{task[0], at[0]}]; },
        [&](const Exprs& at) { return row(at[0]); });
  });
  return result;
}

}  // namespace tw
