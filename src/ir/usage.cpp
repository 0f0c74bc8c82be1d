#include "ir/usage.h"

#include <set>

#include "ir/traverse.h"

namespace tw {
namespace {

/// Collects distinct items in order of arrival.
template <class T>
struct Collector {
  std::vector<T> items;
  std::set<T> seen;

  void add(const T& item) {
    if (seen.insert(item).second) items.push_back(item);
  }
};

Collector<Buffer> outer_buffer_collector(const Stmt& stmt) {
  const std::vector<Buffer> local = buffers_allocated(stmt);
  return {{}, {local.begin(), local.end()}};
}

}  // namespace

bool uses(const Expr& e, const Var& var) {
  if (e->newest_var < var->payload) return false;
  return e->newest_var == var->payload || uses(e->args, var);
}

bool uses(const Exprs& exprs, const Var& var) {
  return std::ranges::any_of(exprs, [&](const Expr& e) { return uses(e, var); });
}

bool uses_any(const Expr& e, const std::vector<Var>& vars) {
  return std::ranges::any_of(vars, [&](const Var& var) { return uses(e, var); });
}

std::vector<Var> vars_in(const Expr& e) {
  std::vector<Var> vars;
  walk(e, [&](const Expr& node) {
    if (node.op() == Op::Var) push_unique(vars, node);
  });
  return vars;
}

std::vector<Var> free_vars(const Stmt& stmt) {
  Collector<Var> found;
  const auto add = [&](const Expr& e) {
    if (e.op() == Op::Var) found.add(e);
  };
  walk(stmt, [&](const Stmt& node) {
    if (const For* loop = node.as<For>()) found.seen.insert(loop->var);
    if (const Let* let = node.as<Let>()) found.seen.insert(let->var);
    if (const Block* block = node.as<Block>()) {
      for (const Axis& axis : block->axes) found.seen.insert(axis.var);
    }
    if (const Seq* seq = node.as<Seq>()) {
      for (const Buffer& buffer : seq->buffers) {
        for (const Expr& extent : buffer->shape) walk(extent, add);
      }
    }
    for (const Expr& e : own_exprs(node)) walk(e, add);
  });
  return found.items;
}

std::vector<Var> symbols(const Function& func) {
  Collector<Var> found;
  for (const Param& param : func.params) {
    const auto* buffer = std::get_if<Buffer>(&param);
    for (const Expr& e : buffer != nullptr ? (*buffer)->shape : Exprs{std::get<Var>(param)}) {
      for (const Var& var : vars_in(e)) found.add(var);
    }
  }
  for (const Var& var : free_vars(func.body)) found.add(var);
  return found.items;
}

Exprs loads_in(const Expr& e) {
  Collector<Expr> found;
  walk(e, [&](const Expr& node) {
    if (node->buffer) found.add(node);
  });
  return found.items;
}

Exprs loads_in(const Stmt& stmt) {
  Collector<Expr> found;
  walk_exprs(stmt, [&](const Expr& e) {
    if (e->buffer) found.add(e);
  });
  return found.items;
}

bool may_guard_loads(const Expr& test, const Expr& e) {
  bool compares_indices = false;
  walk(test,
       [&](const Expr& node) { compares_indices |= is_comparison(node.op()) && !node->has_data; });
  const Exprs known = loads_in(test);
  return std::ranges::any_of(loads_in(e), [&](const Expr& load) {
    const auto is_data = [](const Expr& index) { return index->has_data; };
    return !contains(known, load) && (compares_indices || std::ranges::any_of(load->args, is_data));
  });
}

Exprs sure_loads(const Expr& e) {
  Exprs found = e.op() == Op::Load ? Exprs{e} : Exprs();
  for (const Expr& arg : slice(e->args, 0, e.op() == Op::Select ? 1 : SIZE_MAX)) {
    if (arg->has_data) found = concat(std::move(found), sure_loads(arg));
  }
  return found;
}

Exprs loads_of(const Expr& e, const Buffer& buffer) {
  return filter(loads_in(e), [&](const Expr& load) { return load->buffer == buffer; });
}

Expr work_on(const Expr& e, const Expr& load) {
  const Var stand_in = make_value_var("x", load.type());
  const auto hide = [&](const Expr& node) { return node == load ? stand_in : node; };
  const auto is_scalar = [](const Var& var) { return var->role != VarRole::Index; };
  const auto is_uniform = [](const Expr& other) { return other->buffer.size().as_int() == 1; };
  Exprs parts;
  const std::function<void(const Expr&)> search = [&](const Expr& node) {
    const Expr rest = rewrite(node, hide);
    if (!uses(rest, stand_in)) return;
    if (std::ranges::all_of(loads_in(rest), is_uniform) &&
        std::ranges::all_of(vars_in(rest), is_scalar))
      return push_unique(parts, node);
    for (const Expr& arg : node->args) search(arg);
  };
  search(e);
  return parts.size() == 1 ? parts[0] : Expr();
}

bool joins_loads(const Expr& e) {
  return (e.op() == Op::JoinBytes || e.op() == Op::JoinShorts) &&
         std::ranges::all_of(e->args, [&](const Expr& part) {
           return part.op() == Op::Cast && part.arg(0).op() == Op::Load &&
                  part.arg(0).type().bits * std::ssize(e->args) == kInt32.bits &&
                  part.arg(0)->buffer == e.arg(0).arg(0)->buffer;
         });
}

double arithmetic_in(const Expr& e) {
  constexpr double kRoutine = 20;
  constexpr double kDivision = 8;
  std::set<Expr> seen;
  const std::function<double(const Expr&)> count = [&](const Expr& node) {
    const bool is_about_indices = node.type().element() == kIndex || node.type().is_bool();
    const bool is_free = !node->has_data && (is_about_indices || node->newest_var == 0);
    if (is_free || node->buffer || node->args.empty() || !seen.insert(node).second) return 0.0;
    const Op op = node.op();
    if (joins_loads(node)) return 0.0;
    double total = op == Op::Div || op == Op::Sqrt ? kDivision : 1;
    if (is_math_function(op) && !is_on_words(op)) total = kRoutine;
    if (op == Op::Broadcast) total = 0;
    for (const Expr& arg : node->args) total += count(arg);
    return total;
  };
  return count(e);
}

std::vector<Buffer> buffers_read(const Stmt& stmt) {
  Collector<Buffer> found = outer_buffer_collector(stmt);
  walk_exprs(stmt, [&](const Expr& e) {
    if (e->buffer) found.add(e->buffer);
  });
  return found.items;
}

std::vector<Buffer> buffers_written(const Stmt& stmt) {
  Collector<Buffer> found = outer_buffer_collector(stmt);
  walk(stmt, [&](const Stmt& node) {
    if (const Store* store = node.as<Store>()) found.add(store->buffer);
  });
  return found.items;
}

std::vector<Buffer> buffers_used(const Stmt& stmt) {
  std::vector<Buffer> used = buffers_read(stmt);
  for (const Buffer& buffer : buffers_written(stmt)) push_unique(used, buffer);
  return used;
}

std::vector<Buffer> input_buffers(const Stmt& stmt) {
  const std::vector<Buffer> written = buffers_written(stmt);
  return filter(buffers_read(stmt), [&](const Buffer& read) { return !contains(written, read); });
}

std::vector<Buffer> buffers_allocated(const Stmt& stmt) {
  Collector<Buffer> found;
  walk(stmt, [&](const Stmt& node) {
    if (const Seq* seq = node.as<Seq>()) {
      for (const Buffer& buffer : seq->buffers) found.add(buffer);
    }
  });
  return found.items;
}

bool has_loops(const Stmt& stmt, const std::function<bool(const For&)>& test) {
  const For* loop = stmt.as<For>();
  return (loop != nullptr && (!test || test(*loop))) ||
         std::ranges::any_of(children(stmt),
                             [&](const Stmt& child) { return has_loops(child, test); });
}

std::vector<Stmt> blocks_in(const Stmt& stmt) {
  std::vector<Stmt> blocks;
  walk(stmt, [&](const Stmt& node) {
    if (node.as<Block>() != nullptr) blocks.push_back(node);
  });
  return blocks;
}

}  // namespace tw
