#include "ir/stmt.h"

#include "ir/usage.h"
#include "support/error.h"

namespace tw {
namespace {

template <class Form>
Stmt wrap(Form form) {
  return Stmt(std::make_shared<const StmtNode>(StmtNode{std::move(form)}));
}

void check_range(const Range& range) {
  ensure(range.min.type() == kIndex && range.extent.type() == kIndex, "a bound is not an index");
}

}  // namespace

std::vector<Axis> Block::axes_of(AxisKind kind) const {
  return filter(axes, [&](const Axis& axis) { return axis.kind == kind; });
}

VarMap Block::bindings() const {
  VarMap values;
  for (const Axis& axis : axes) values[axis.var] = axis.binding;
  return values;
}

Stmt make_stmt(Seq seq) {
  Seq flat{std::move(seq.buffers), {}};
  for (const Stmt& stmt : seq.stmts) {
    if (!stmt) continue;
    const Seq inner = as_seq(stmt);
    for (const Buffer& buffer : inner.buffers) push_unique(flat.buffers, buffer);
    flat.stmts.insert(flat.stmts.end(), inner.stmts.begin(), inner.stmts.end());
  }
  if (flat.stmts.empty()) flat.buffers.clear();
  if (flat.stmts.size() == 1 && flat.buffers.empty()) return flat.stmts[0];
  return wrap(std::move(flat));
}

Stmt make_stmt(For loop) {
  check_range(loop.range);
  return wrap(std::move(loop));
}

Stmt make_stmt(Block block) {
  ensure(block.predicate.type() == kBool, "a predicate is not a bool");
  for (const Axis& axis : block.axes) {
    check_range(axis.domain);
    ensure(axis.binding.type() == kIndex, "a binding is not an index");
  }
  return wrap(std::move(block));
}

Stmt make_stmt(Store store) {
  const DType element = store.buffer[store.indices].type();
  if (element != store.value.type()) {
    fail("cannot store {} in the {} buffer '{}'", store.value.type().name(), element.name(),
         store.buffer->name);
  }
  return wrap(std::move(store));
}

Stmt make_stmt(If branch) {
  ensure(branch.condition.type() == kBool, "a condition is not a bool");
  if (is_empty(branch.else_case)) branch.else_case = {};
  if (is_true(branch.condition)) return branch.then_case;
  if (is_false(branch.condition) || (is_empty(branch.then_case) && !branch.else_case)) {
    return make_seq({branch.else_case});
  }
  return wrap(std::move(branch));
}

Stmt make_stmt(Let let) {
  ensure(let.var.type() == let.value.type(), "a local is bound to a value of another type");
  return wrap(std::move(let));
}

Stmt make_stmt(Prefetch prefetch) { return wrap(std::move(prefetch)); }

bool is_empty(const Stmt& stmt) {
  const Seq* seq = stmt.as<Seq>();
  return !stmt || (seq != nullptr && seq->stmts.empty());
}

Seq as_seq(const Stmt& stmt) {
  const Seq* seq = stmt.as<Seq>();
  return seq != nullptr ? *seq : Seq{{}, {stmt}};
}

Stmt make_while(const Expr& condition, const Stmt& body) {
  return make_stmt(For{.var = make_index_var("turn"),
                       .range = {0, endless()},
                       .body = make_stmt(If{condition, body})});
}

const If* exit_test(const For& loop) {
  const If* branch = loop.body.as<If>();
  const bool stays_false = branch != nullptr && !branch->else_case &&
                           !uses(branch->condition, loop.var) &&
                           (branch->condition->has_data || loop.range.extent == endless());
  return stays_false ? branch : nullptr;
}

void require_end(const For& loop) {
  if (loop.range.extent == endless() && exit_test(loop) == nullptr)
    fail("a 'while' loop never ends: nothing in it can make its test fail");
}

std::vector<Buffer> Function::buffer_params() const {
  std::vector<Buffer> buffers;
  for (const Param& param : params) {
    if (const auto* buffer = std::get_if<Buffer>(&param)) buffers.push_back(*buffer);
  }
  return buffers;
}

}  // namespace tw
