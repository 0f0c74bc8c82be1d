// A tensor core does what 32 threads would do in these loops, if x counts 4 threads and y counts 8:
//
//   for k in range(16):                                    marked
//     for i in range(2):
//       for j in range(2):
//         sum[i, j] += left[8 * i + y, k] * right[k, 2 * x + j]
//
// So the rules write just that, and the interpreter can judge it. Which rows and columns a thread
// has does not matter, as long as `left` ignores x and j, and `right` ignores y and i. Here the
// nest becomes loads of fragments and `mma`s. For a load, each thread names one row of 16 bytes,
// and its address is the nest's own index with that row's place put in for x, y, i, j and k.
//
// Older GPUs keep the loops.

#include <numeric>

#include "ir/gpu_hints.h"
#include "ir/scopes.h"
#include "ir/stage.h"
#include "lower/gpu/loops.h"
#include "lower/gpu/warp_product.h"

namespace tw {
namespace {

/// A fragment is read in matrices of 8 rows of 16 bytes, and the banks hold as much side by side.
constexpr int64_t kMatrixRows = 8;
constexpr int64_t kRowBytes = 16;

int64_t stride_in(const Expr& load, const Var& var) {
  const std::optional<Polynomial> stride = stride_along(Polynomial::of(load.arg(0)), var);
  return stride && stride->is_constant() ? stride->constant() : -1;
}

class TensorCoreUser {
 public:
  TensorCoreUser(const ThreadGroup& group, const Gpu& gpu)
      : group_(group),
        gpu_(gpu),
        x_(group.index[0]),
        y_(group.index[1]),
        lane_(x_ + y_ % kMatrixRows * 4) {}

  /// It enters no branch that some threads of a warp might skip.
  Stmt visit(const Stmt& stmt) {
    if (const If* branch = stmt.as<If>();
        branch != nullptr && (branch->condition->has_data || uses_any(branch->condition, {x_, y_})))
      return stmt;
    const std::optional<WarpProduct> product = match_warp_product(stmt, group_);
    const Stmt fast = product ? in_instructions(*product) : Stmt();
    if (!fast) return map_children(stmt, [&](const Stmt& child) { return visit(child); });
    return make_seq({make_stmt(Block{.annotations = {{kHasTensorCores, 1}}, .body = fast}),
                     make_stmt(Block{.annotations = {{kHasTensorCores, 0}}, .body = stmt})});
  }

  /// Of each operand, in elements.
  std::map<Buffer, int64_t> row_lengths;

 private:
  Stmt in_instructions(const WarpProduct& product) {
    const std::vector<For>& loops = product.loops;
    const Expr& left = product.left;
    const Expr& right = product.right;
    const MatrixInstruction* instruction = find_matrix_instruction(gpu_, left.type(), right.type());
    if (instruction == nullptr || !is_packed(left->buffer) || !is_packed(right->buffer) ||
        instruction->sum != product.sum.type() || group_.size[0] != 4 ||
        group_.size[1] % kMatrixRows != 0 || loops.size() < 3 || loops.size() > 4)
      return {};
    const Var& k = loops[0].var;
    const Var& i = loops[1].var;
    const Var& j = loops.back().var;
    const Var panel = loops.size() == 4 ? loops[2].var : make_index_var("panel");
    const Expr panels = loops.size() == 4 ? loops[2].range.extent : 1;
    const Expr& rows = loops[1].range.extent;
    if (loops[0].range.extent.as_int() != instruction->depth ||
        rows.as_int().value_or(1) % 2 != 0 || !panels.as_int() ||
        loops.back().range.extent.as_int() != 2 || uses_any(left, {x_, panel, j}) ||
        uses_any(right, {y_, i}) || uses(product.sum, k))
      return {};

    const Var pair = make_index_var("pair");
    const Expr own_row = lane_ % kMatrixRows;
    const Expr matrix = lane_ / kMatrixRows;
    const int64_t half = instruction->depth / 2;
    const bool turns_left = stride_in(left, k) != 1;
    const bool turns_right = stride_in(right, k) != 1;
    const Expr left_row =
        substitute(left, {{y_, y_ / kMatrixRows * kMatrixRows + (turns_left ? 0 : own_row)},
                          {i, pair * 2 + matrix % 2},
                          {k, matrix / 2 * half + (turns_left ? own_row : 0)}});
    const Expr right_row =
        substitute(right, {{x_, turns_right ? 0 : own_row / 2},
                           {j, turns_right ? 0 : own_row % 2},
                           {k, matrix % 2 * half + (turns_right ? own_row : 0)}});
    const auto can_load = [](const Expr& row, bool turns, bool is_dense_across) {
      return is_multiple(Polynomial::of(row.arg(0)), kRowBytes / row.type().bytes()) &&
             (!turns || (is_dense_across && row.type().bits == 16));
    };
    if (!can_load(left_row, turns_left, stride_in(left, y_) == 1) ||
        !can_load(right_row, turns_right, stride_in(right, j) == 1 && stride_in(right, x_) == 2))
      return {};
    row_lengths[left->buffer] = stride_in(left, turns_left ? k : y_);
    row_lengths[right->buffer] = stride_in(right, turns_right ? k : j);

    const Buffer lefts("left_fragments", kUInt32, {rows * 2}, "local");
    const Buffer rights("right_fragments", kUInt32, {panels * 2}, "local");
    const auto load = [](int count, bool turns, const Expr& place, const Expr& row) {
      return make_instruction(
          fmt::format("ldmatrix.sync.aligned.m8n8.x{}{}.shared.b16", count, turns ? ".trans" : ""),
          place, {row});
    };
    const auto sum = [&](int64_t row, int64_t column) {
      return substitute(product.sum, {{i, pair * 2 + row}, {j, column}});
    };
    const Stmt multiply =
        make_instruction(std::string(instruction->name), sum(0, 0),
                         {sum(0, 1), sum(1, 0), sum(1, 1), lefts[{pair * 4}], rights[{panel * 2}]});
    const For pairs{.var = pair, .range = {0, rows / 2}, .kind = LoopKind::Unrolled};
    const For across{.var = panel, .range = {0, panels}, .kind = LoopKind::Unrolled};
    const std::vector<Stmt> steps = {
        nest_of({pairs}, load(4, turns_left, lefts[{pair * 4}], left_row)),
        nest_of({across}, load(2, turns_right, rights[{panel * 2}], right_row)),
        nest_of({pairs, across}, multiply)};
    return make_stmt(
        Seq{{lefts, rights}, map(steps, [](const Stmt& step) { return fresh_copy(step); })});
  }

  const ThreadGroup& group_;
  const Gpu& gpu_;
  Var x_;
  Var y_;
  Expr lane_;
};

/// Rows that would share their banks are turned by different numbers of 16-byte pieces, so that the
/// 8 rows of a matrix are read at once. With 4 pieces to a row, rows 2 and 3 are turned by one.
Stmt swizzle(const Stmt& body, const Buffer& buffer, int64_t length) {
  const int64_t piece = kRowBytes / buffer->type.bytes();
  if (length <= 0 || length % piece != 0 || buffer.size().as_int().value() % length != 0)
    return body;
  const int64_t clashes = std::gcd(length / piece, kMatrixRows);
  return redirect(body, buffer, buffer, [&](const Exprs& at) {
    const Expr turn = at[0] / (length * kMatrixRows / clashes) % clashes;
    return Exprs{at[0] / length * length + (at[0] + turn * piece) % length};
  });
}

}  // namespace

std::optional<WarpProduct> match_warp_product(const Stmt& nest, const ThreadGroup& group) {
  if (nest.as<For>() == nullptr || !nest.as<For>()->annotations.contains(kTensorCores)) return {};
  WarpProduct product;
  Stmt inner = nest;
  while (inner.as<For>() != nullptr || inner.as<Let>() != nullptr) {
    const Let* let = inner.as<Let>();
    inner = let != nullptr ? substitute(let->body, {{let->var, let->value}})
                           : product.loops.emplace_back(*inner.as<For>()).body;
  }
  const Store* store = inner.as<Store>();
  if (store == nullptr) return {};
  product.sum = store->buffer[store->indices];
  const Exprs operands =
      filter(loads_in(store->value), [](const Expr& load) { return is_shared(load->buffer); });
  if (operands.size() != 2) return {};
  const DType type = product.sum.type();
  const Expr term = cast(type, operands[0]) * cast(type, operands[1]);
  if (store->value != combine(Reducer::Sum, product.sum, term)) return {};
  const size_t left = uses(operands[0], group.index[1]) ? 0 : 1;
  product.left = operands[left];
  product.right = operands[1 - left];
  return product;
}

Stmt use_tensor_cores(const Stmt& body, const ThreadGroup& group, const Gpu& gpu) {
  TensorCoreUser user(group, gpu);
  Stmt result = user.visit(body);
  for (const auto& [buffer, length] : user.row_lengths) result = swizzle(result, buffer, length);
  return result;
}

}  // namespace tw
