#include "lower/gpu/launch.h"

#include "ir/scopes.h"
#include "ir/traverse.h"
#include "ir/usage.h"

namespace tw {
namespace {

std::optional<size_t> axis_in(const For& loop, std::string_view family) {
  if (!loop.thread.starts_with(family) || loop.thread.size() != family.size() + 1) return {};
  const size_t axis = std::string_view("xyz").find(loop.thread.back());
  return axis < 3 ? std::optional(axis) : std::nullopt;
}

/// Also draws the conclusions that let a kernel divide by its sizes without a test for zero.
void assume_positive(Analyzer& known, const Expr& count) {
  const Polynomial p = known.normalize(count);
  const Expr atom = p.without_constant().as_atom();
  if (atom && atom.op() == Op::FloorDiv && atom.arg(1).as_int() > 0) {
    assume_positive(known, atom.arg(0) - (1 - p.constant()) * atom.arg(1) + 1);
  } else if (atom && atom.op() == Op::Min) {
    for (const Expr& side : atom->args) assume_positive(known, side + p.constant());
  } else if (p.constant() == 0 && p.terms().size() == 1 && p.terms()[0].coefficient > 0 && !atom) {
    const Exprs& factors = p.terms()[0].atoms;
    if (std::ranges::all_of(factors, [&](const Expr& e) { return known.bounds(e).low >= 0; })) {
      for (const Expr& factor : factors) assume_positive(known, factor);
    }
  }
  known.assume(lt(0, count));
}

}  // namespace

Launch::Launch(const Block& block)
    : name(block.name),
      body(block.body),
      buffers(buffers_used(body)),
      written(buffers_written(body)) {
  std::vector<Var> indices;
  for (const For* loop = body.as<For>(); loop != nullptr && !loop->thread.empty();
       loop = body.as<For>()) {
    indices.push_back(loop->var);
    if (const std::optional<size_t> axis = block_axis(*loop)) {
      block_index.at(*axis) = loop->var;
      blocks.at(*axis) = loop->range.extent;
    } else {
      thread_index.at(thread_axis(*loop).value()) = loop->var;
      threads.at(thread_axis(*loop).value()) = loop->range.extent.as_int().value();
    }
    body = Stmt(loop->body);
  }
  Seq rest = as_seq(body);
  shared = filter(rest.buffers, is_shared);
  std::erase_if(rest.buffers, is_shared);
  body = make_stmt(std::move(rest));
  scalars = filter(free_vars(body), [&](const Var& var) { return !contains(indices, var); });
  std::ranges::sort(scalars);
  std::ranges::sort(buffers);
}

Analyzer Launch::context() const {
  Analyzer known;
  for (const Expr& count : blocks) assume_positive(known, count);
  for (size_t axis = 0; axis < 3; ++axis) {
    if (block_index[axis]) known.bind(block_index[axis], {0, blocks[axis]});
    if (thread_index[axis]) known.bind(thread_index[axis], {0, threads[axis]});
  }
  return known;
}

Stmt make_barrier(bool covers_device_memory) {
  Block barrier{.name = "barrier", .body = make_seq({})};
  barrier.annotations["barrier"] = covers_device_memory ? "device" : "shared";
  return make_stmt(std::move(barrier));
}

bool is_barrier(const Stmt& stmt) {
  return stmt.as<Block>() != nullptr && stmt.as<Block>()->annotations.contains("barrier");
}

bool covers_device_memory(const Block& barrier) {
  return std::get<std::string>(barrier.annotations.at("barrier")) == "device";
}

Stmt make_instruction(std::string name, const Expr& place, const Exprs& operands) {
  Expr value = make_const(place.type(), 0);
  for (size_t at = 0; at < operands.size(); ++at) {
    const Expr operand = cast(place.type(), operands[at]);
    value = at == 0 ? operand : value + operand;
  }
  return make_stmt(Block{.annotations = {{kInstruction, std::move(name)}},
                         .body = make_stmt(Store{place->buffer, place->args, value})});
}

std::optional<size_t> thread_axis(const For& loop) { return axis_in(loop, "threadIdx."); }

std::optional<size_t> block_axis(const For& loop) { return axis_in(loop, "blockIdx."); }

bool has_loop(const Stmt& stmt, const std::function<bool(const For&)>& is_wanted) {
  if (const For* loop = stmt.as<For>(); loop != nullptr && is_wanted(*loop)) return true;
  return std::ranges::any_of(children(stmt),
                             [&](const Stmt& child) { return has_loop(child, is_wanted); });
}

int64_t bytes_on_chip(const Buffer& buffer) {
  constexpr int64_t kTooMany = int64_t{1} << 40;
  return std::min(buffer.size().as_int().value_or(kTooMany), kTooMany) *
         std::max(buffer->type.bytes(), is_packed(buffer) ? 1 : 4);
}

}  // namespace tw
