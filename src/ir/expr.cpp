#include "ir/expr.h"

#include <atomic>

#include "support/error.h"

namespace tw {
namespace {

constexpr int kMaxWeight = 1 << 28;

Expr finish(ExprNode node) {
  node.has_data =
      node.buffer || node.op == Op::Endless || (node.op == Op::Var && node.role == VarRole::Value);
  if (node.op == Op::Var) node.newest_var = node.payload;
  for (const Expr& arg : node.args) {
    node.newest_var = std::max(node.newest_var, arg->newest_var);
    node.has_data |= arg->has_data;
    node.weight = std::min(node.weight + arg->weight, kMaxWeight);
  }
  return Expr(std::make_shared<const ExprNode>(std::move(node)));
}

Expr make_node(Op op, DType type, Exprs args, Buffer buffer = {}) {
  return finish({.op = op, .type = type, .args = std::move(args), .buffer = std::move(buffer)});
}

Var make_var(std::string name, DType type, VarRole role, int64_t guess = 0) {
  return finish({.op = Op::Var,
                 .type = type,
                 .payload = static_cast<uint64_t>(next_id()),
                 .name = std::move(name),
                 .role = role,
                 .guess = static_cast<int32_t>(std::min<int64_t>(guess, INT32_MAX))});
}

/// The result of a binary operation on integers or bools that one constant operand decides.
Expr fold_trivial(Op op, const Expr& a, const Expr& b) {
  const std::optional<int64_t> x = a.as_int();
  const std::optional<int64_t> y = b.as_int();
  const bool logical = a.type().is_bool();
  if (op == Op::Add || op == Op::Or) {
    if (x == 0 || (logical && y == 1)) return b;
    if (y == 0 || (logical && x == 1)) return a;
  }
  if (op == Op::Mul || (op == Op::And && logical)) {
    if (x == 1 || y == 0) return b;
    if (y == 1 || x == 0) return a;
  }
  if ((x || y) && !logical && (op == Op::Min || op == Op::Max)) {
    const Scalar neutral = op == Op::Min ? Scalar::highest(a.type()) : Scalar::lowest(a.type());
    if (x == neutral.integer()) return b;
    if (y == neutral.integer()) return a;
  }
  if ((op == Op::Sub && y == 0) || (op == Op::FloorDiv && y == 1)) return a;
  if (op == Op::FloorMod && y == 1) return make_const(a.type(), 0);
  return {};
}

void adapt_numbers(std::span<Expr> args) {
  const auto is_bare = [](const Expr& e) {
    return e.op() == Op::Const && (e.type() == kIndex || e.type() == kFloat64);
  };
  auto model = std::ranges::find_if_not(args, is_bare);
  if (model == args.end()) model = std::ranges::find(args, kFloat64, &Expr::type);
  if (model == args.end()) return;
  const DType type = model->type();
  for (Expr& arg : args) {
    if (is_bare(arg)) arg = broadcast(cast(type, arg), type.lanes);
  }
}

}  // namespace

int64_t next_id() {
  static std::atomic<int64_t> last = 0;
  return ++last;
}

Expr Expr::literal(bool value) { return make_const(kBool, value); }
Expr Expr::literal(double value) { return make_const(kFloat64, value); }
Expr Expr::index(int64_t value) { return make_const({kIndex, static_cast<uint64_t>(value)}); }

std::optional<int64_t> Expr::as_int() const {
  if (op() != Op::Const || type().is_float()) return std::nullopt;
  return node_->scalar().integer();
}

std::strong_ordering operator<=>(const Expr& a, const Expr& b) {
  if (a.is(b)) return std::strong_ordering::equal;
  if (!a || !b) return static_cast<bool>(a) <=> static_cast<bool>(b);
  // Older variables sort first, so that a sum lists its loop-invariant terms first.
  const auto key = [](const Expr& e) {
    return std::tie(e->newest_var, e->weight, e->op, e->payload, e->type.kind, e->type.bits,
                    e->type.lanes, e->buffer, e->args);
  };
  return key(a) <=> key(b);
}

bool operator==(const Expr& a, const Expr& b) { return std::is_eq(a <=> b); }

Buffer::Buffer(std::string name, DType type, Exprs shape, std::string scope) {
  for (const Expr& extent : shape) ensure(extent.type() == kIndex, "an extent is not an index");
  node_ = std::make_shared<const BufferNode>(
      BufferNode{next_id(), std::move(name), type, std::move(shape), std::move(scope)});
}

size_t Buffer::rank() const { return node_->shape.size(); }
Expr Buffer::size() const { return product(node_->shape); }
Expr Buffer::offset(const Exprs& indices) const { return flatten_index(indices, node_->shape); }

Buffer Buffer::reshaped(Exprs shape) const {
  return {node_->name, node_->type, std::move(shape), node_->scope};
}

Expr Buffer::operator[](Exprs indices) const {
  if (indices.size() != rank()) {
    fail("buffer '{}' has {} dimensions but is given {} indices", node_->name, rank(),
         indices.size());
  }
  int lanes = 1;
  for (const Expr& index : indices) {
    ensure(index.type().element() == kIndex, "an index has the wrong type");
    lanes = std::max(lanes, index.type().lanes);
  }
  return make_node(Op::Load, node_->type.with_lanes(lanes), std::move(indices), *this);
}

std::strong_ordering operator<=>(const Buffer& a, const Buffer& b) {
  return (a ? a->id : 0) <=> (b ? b->id : 0);
}

Expr make_const(Scalar value) { return finish({.type = value.type, .payload = value.bits}); }
Var make_index_var(std::string name, int64_t guess) {
  return make_var(std::move(name), kIndex, VarRole::Index, guess);
}
Var make_size_var(std::string name, int64_t guess) {
  return make_var(std::move(name), kIndex, VarRole::Size, guess);
}

Var make_value_var(std::string name, DType type) {
  return make_var(std::move(name), type, VarRole::Value);
}

Var fresh_copy(const Var& var, std::string_view suffix) {
  return make_var(var->name + std::string(suffix), var.type(), var->role, var->guess);
}

Expr make_op(Op op, Exprs args) {
  const OpInfo& about = info(op);
  ensure(about.arity > 0 && std::ssize(args) == about.arity, "wrong number of operands");
  const DType type = args[0].type();
  for (const Expr& arg : args) {
    if (arg.type() != type) {
      fail("'{}' needs operands of one type, but got {} and {}", about.name, type.name(),
           arg.type().name());
    }
  }
  if (!accepts(about.domain, type)) fail("'{}' is not defined on {}", about.name, type.name());
  const auto is_const = [](const Expr& arg) { return arg.op() == Op::Const; };
  if (!is_math_function(op) && std::ranges::all_of(args, is_const)) {
    return make_const(tw::apply(op, map(args, [](const Expr& arg) { return arg->scalar(); })));
  }
  if (args.size() == 2) {
    if (Expr folded = fold_trivial(op, args[0], args[1])) return folded;
  }
  return make_node(op, is_comparison(op) ? kBool.with_lanes(type.lanes) : type, std::move(args));
}

Expr make_adapted(Op op, Exprs args) {
  adapt_numbers(args);
  return make_op(op, std::move(args));
}

Expr operator/(const Expr& a, const Expr& b) {
  return make_adapted(a.type().is_float() || b.type().is_float() ? Op::Div : Op::FloorDiv, {a, b});
}

Expr make_ramp(Expr base, Expr stride, int lanes) {
  return make_node(Op::Ramp, kIndex.with_lanes(lanes), {std::move(base), std::move(stride)});
}

Expr make_masked_load(const Buffer& buffer, Expr index, Expr mask) {
  const DType type = buffer->type.with_lanes(mask.type().lanes);
  return make_node(Op::MaskedLoad, type, {std::move(index), std::move(mask)}, buffer);
}

Expr worker_index() { return make_node(Op::WorkerIndex, kIndex, {}); }
Expr worker_count() { return make_node(Op::WorkerCount, kIndex, {}); }
Expr endless() { return make_node(Op::Endless, kIndex, {}); }

Expr max_lane(Expr vector) {
  const DType type = vector.type().element();
  return vector.type().is_vector() ? make_node(Op::MaxLane, type, {std::move(vector)}) : vector;
}

Expr with_args(const Expr& e, Exprs args) {
  switch (e.op()) {
    case Op::Load: return e->buffer[std::move(args)];
    case Op::MaskedLoad: return make_masked_load(e->buffer, args[0], args[1]);
    case Op::Cast: return cast(e.type(), args[0]);
    case Op::Reinterpret: return reinterpret(e.type(), args[0]);
    case Op::Select: return select(args[0], args[1], args[2]);
    case Op::Ramp: return make_ramp(args[0], args[1], e.type().lanes);
    case Op::Broadcast: return broadcast(args[0], e.type().lanes);
    case Op::MaxLane: return max_lane(args[0]);
    default: return args.empty() ? e : make_op(e.op(), std::move(args));
  }
}

Expr cast(DType type, Expr value) {
  type.lanes = value.type().lanes;
  if (type == value.type()) return value;
  if (value.op() == Op::Const) return make_const(value->scalar().cast(type));
  return make_node(Op::Cast, type, {std::move(value)});
}

Expr reinterpret(DType type, Expr value) {
  type.lanes = value.type().lanes;
  if (type == value.type()) return value;
  if (type.bits != value.type().bits || type.is_bool() || value.type().is_bool()) {
    fail("cannot reinterpret {} as {}", value.type().name(), type.name());
  }
  if (value.op() == Op::Const) return make_const(Scalar::from_bits(type, value->payload));
  return make_node(Op::Reinterpret, type, {std::move(value)});
}

Expr broadcast(Expr value, int lanes) {
  if (value.type().lanes == lanes) return value;
  ensure(!value.type().is_vector(), "vectors of different lengths meet");
  const DType type = value.type().with_lanes(lanes);
  return make_node(Op::Broadcast, type, {std::move(value)});
}

Expr select(Expr condition, Expr if_true, Expr if_false) {
  if (!condition.type().is_bool())
    fail("a condition must be a bool, not {}", condition.type().name());
  Exprs args = {std::move(condition), std::move(if_true), std::move(if_false)};
  adapt_numbers(std::span(args).subspan(1));
  const DType type = args[1].type();
  if (type != args[2].type()) {
    fail("the arms of a choice are {} and {}", type.name(), args[2].type().name());
  }
  if (is_true(args[0]) || args[1] == args[2]) return args[1];
  if (is_false(args[0])) return args[2];
  return make_node(Op::Select, type, std::move(args));
}

Expr product(const Exprs& factors) {
  Expr result = 1;
  for (const Expr& factor : factors) result = result * factor;
  return result;
}

Expr conjunction(const Exprs& conditions) {
  Expr result = true;
  for (const Expr& condition : conditions) result = result & condition;
  return result;
}

Exprs conjuncts(const Expr& condition) {
  if (is_true(condition)) return {};
  if (condition.op() != Op::And) return {condition};
  return concat(conjuncts(condition.arg(0)), conjuncts(condition.arg(1)));
}

Expr flatten_index(const Exprs& indices, const Exprs& shape) {
  Expr position = 0;
  for (size_t i = 0; i < indices.size(); ++i) position = position * shape[i] + indices[i];
  return position;
}

Exprs unflatten_index(const Expr& position, const Exprs& shape) {
  Exprs indices(shape.size());
  Expr rest = position;
  for (size_t i = shape.size(); i-- > 0;) {
    indices[i] = i == 0 ? rest : rest % shape[i];
    rest = rest / shape[i];
  }
  return indices;
}

}  // namespace tw
