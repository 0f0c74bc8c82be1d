#include "ops/custom.h"

#include "graph/index_checks.h"
#include "ir/printer.h"
#include "ir/traverse.h"
#include "ir/usage.h"
#include "ir/verifier.h"
#include "ops/axes.h"

namespace tw {
namespace {

/// If `declared` is a * size + b with one size that has no value yet, gives it one.
void solve_extent(GraphBuilder& graph, const Expr& declared, const Expr& actual, VarMap& values) {
  const std::vector<Var> open =
      filter(vars_in(declared), [&](const Var& var) { return !values.contains(var); });
  if (open.size() != 1) return;
  const Polynomial line = Polynomial::of(substitute(declared, values));
  const std::optional<Polynomial> slope = stride_along(line, open[0]);
  if (!slope) return;
  const Expr offset = (line - *slope * Polynomial::of(open[0])).to_expr();
  const Expr size = graph.simplify((actual - offset) / slope->to_expr());
  graph.require(le(0, size), fmt::format("the size '{}' would be {{}}", open[0]->name), {size});
  values[open[0]] = cast(open[0].type(), size);
}

VarMap bind_symbols(GraphBuilder& graph, const Function& func, const std::vector<Buffer>& params,
                    const std::vector<Buffer>& inputs, const ScalarSource& scalar) {
  VarMap values;
  for (const Param& param : func.params) {
    const auto* var = std::get_if<Var>(&param);
    if (const Expr value = var != nullptr ? scalar(*var) : Expr()) values[*var] = value;
  }
  Exprs declared;
  Exprs actual;
  for (size_t i = 0; i < params.size(); ++i) {
    const std::string what = fmt::format("the input for '{}'", params[i]->name);
    require_rank(inputs[i], params[i].rank(), params[i].rank(), what);
    if (inputs[i]->type != params[i]->type)
      fail("{} must be {}, but is {}", what, params[i]->type.name(), inputs[i]->type.name());
    declared = concat(declared, params[i]->shape);
    actual = concat(actual, inputs[i]->shape);
  }
  for (size_t known = SIZE_MAX; known != values.size();) {
    known = values.size();
    for (size_t i = 0; i < declared.size(); ++i)
      solve_extent(graph, declared[i], actual[i], values);
  }
  for (const Var& var : symbols(func)) {
    if (!values.contains(var))
      fail("no input or attribute determines '{}' of the function '{}'", var->name, func.name);
  }
  for (size_t i = 0; i < params.size(); ++i) {
    require_shape(graph, inputs[i], substitute(params[i]->shape, values),
                  fmt::format("'{}'", params[i]->name));
  }
  return values;
}

/// The rules choose the loop kinds, as they do for every other operator.
Stmt with_serial_loops(const Stmt& body) {
  return rewrite(body, [](const Stmt& stmt) {
    const For* loop = stmt.as<For>();
    if (loop == nullptr || loop->kind == LoopKind::Serial) return stmt;
    return make_stmt(For{.var = loop->var, .range = loop->range, .body = loop->body});
  });
}

/// Cuts the statements into the shortest runs that each finish all the buffers that they write.
std::vector<Stmt> separate_stages(const std::vector<Stmt>& stmts) {
  std::vector<Stmt> stages;
  size_t first = 0;
  for (size_t end = 1; end <= stmts.size(); ++end) {
    const Stmt run = make_seq(slice(stmts, first, end));
    const std::vector<Buffer> later = buffers_written(make_seq(slice(stmts, end)));
    const auto is_unfinished = [&](const Buffer& buffer) { return contains(later, buffer); };
    if (std::ranges::any_of(buffers_used(run), is_unfinished)) continue;
    if (!buffers_written(run).empty()) stages.push_back(run);
    first = end;
  }
  return stages;
}

}  // namespace

std::vector<Buffer> apply_function(GraphBuilder& graph, const Function& func,
                                   const std::vector<Buffer>& inputs, const ScalarSource& scalar) {
  verify(func);
  const std::vector<Buffer> written = buffers_written(func.body);
  const auto is_output = [&](const Buffer& param) { return contains(written, param); };
  const std::vector<Buffer> sources = filter(func.buffer_params(), std::not_fn(is_output));
  if (sources.size() != inputs.size()) {
    fail("the function '{}' reads {} arrays ({}), but the node has {} inputs", func.name,
         sources.size(), join(map(sources, [](const Buffer& param) { return param->name; })),
         inputs.size());
  }
  const VarMap values = bind_symbols(graph, func, sources, inputs, scalar);
  for (const Check& check : index_checks(func))
    graph.require(substitute(check.condition, values), check.message,
                  substitute(check.values, values));

  // One function may serve many nodes, so each gets a copy with buffers of its own.
  const Seq body = as_seq(fresh_copy(with_serial_loops(func.body)));
  std::map<Buffer, Buffer> places;
  for (size_t i = 0; i < sources.size(); ++i) places[sources[i]] = inputs[i];
  for (Stmt stage : separate_stages(body.stmts)) {
    stage = substitute(stage, values);
    const std::vector<Buffer> results = buffers_written(stage);
    for (const Buffer& result : results) {
      const Exprs shape = substitute(result->shape, values);
      for (const Expr& extent : shape)
        graph.require(le(0, extent), fmt::format("an extent of '{}' is {{}}", result->name),
                      {extent});
      places[result] = Buffer(result->name, result->type, shape);
    }
    for (const Buffer& buffer : buffers_used(stage)) {
      if (!places.contains(buffer)) fail("'{}' is read, but never written", buffer->name);
      stage = redirect(stage, buffer, places[buffer]);
    }
    const std::optional<Stage> plain = Node::make({}, stage).stage();
    if (plain && !plain->reduction) {
      // Defined anew, it has the graph's own form of its shape, which fusion relies on.
      places[results[0]] =
          graph.compute(plain->buffer->shape, [&](const Exprs& at) { return plain->value_at(at); });
    } else {
      graph.kernel(stage);
    }
  }
  return map(filter(func.buffer_params(), is_output),
             [&](const Buffer& param) { return places.at(param); });
}

}  // namespace tw
