#pragma once

// Immutable expressions and the buffers that they load from.

#include <compare>
#include <concepts>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ir/op.h"
#include "ir/scalar.h"

namespace tw {

struct ExprNode;
struct BufferNode;

/// A shared, immutable expression. `==` and `<=>` compare structure; `eq` and `lt` build nodes.
class Expr {
 public:
  Expr() = default;
  explicit Expr(std::shared_ptr<const ExprNode> node) : node_(std::move(node)) {}
  /// A bare number is an index, a float64 or a bool. The operators adapt it to the other operand.
  template <class T>
    requires std::is_arithmetic_v<T>
  Expr(T value) : Expr(literal(value)) {}  // NOLINT(google-explicit-constructor)

  const ExprNode* operator->() const { return node_.get(); }
  explicit operator bool() const { return node_ != nullptr; }
  bool is(const Expr& other) const { return node_ == other.node_; }
  Op op() const;
  DType type() const;
  const Expr& arg(size_t index) const;
  /// The value, if this is an integer or bool constant.
  std::optional<int64_t> as_int() const;

  friend std::strong_ordering operator<=>(const Expr& a, const Expr& b);
  friend bool operator==(const Expr& a, const Expr& b);

 private:
  static Expr literal(bool value);
  static Expr literal(double value);
  static Expr literal(std::integral auto value) { return index(static_cast<int64_t>(value)); }
  static Expr index(int64_t value);

  std::shared_ptr<const ExprNode> node_;
};

/// An expression whose operation is Op::Var. Its identity is its id; its name is for printing.
using Var = Expr;
using Exprs = std::vector<Expr>;
using VarMap = std::map<Var, Expr>;

/// A dense row-major array. Two buffers are equal only if they are the same one.
class Buffer {
 public:
  Buffer() = default;
  Buffer(std::string name, DType type, Exprs shape, std::string scope = "global");

  const BufferNode* operator->() const { return node_.get(); }
  explicit operator bool() const { return node_ != nullptr; }
  size_t rank() const;
  /// The number of elements.
  Expr size() const;
  /// Loads one element.
  Expr operator[](Exprs indices) const;
  /// The position of an element in memory, counted in elements.
  Expr offset(const Exprs& indices) const;
  /// A new buffer like this one, of another shape.
  Buffer reshaped(Exprs shape) const;

  friend std::strong_ordering operator<=>(const Buffer& a, const Buffer& b);
  friend bool operator==(const Buffer& a, const Buffer& b) { return a.node_ == b.node_; }

 private:
  std::shared_ptr<const BufferNode> node_;
};

struct BufferNode {
  int64_t id;
  std::string name;
  DType type;
  Exprs shape;
  std::string scope;
};

enum class VarRole : std::uint8_t {
  /// A loop variable, an axis or a scalar used in indices. Arithmetic on it never overflows.
  Index,
  /// An index that is never negative.
  Size,
  /// Data of any type. Arithmetic on it wraps.
  Value,
};

struct ExprNode {
  Op op = Op::Const;
  DType type;
  /// The operands. A load's are its indices; a masked load's are its index and its mask.
  Exprs args;
  /// A constant's bits or a variable's id.
  uint64_t payload = 0;
  std::string name;
  VarRole role = VarRole::Value;
  /// A variable's likely value, or 0 if nothing is known. It never changes a result.
  int32_t guess = 0;
  Buffer buffer;

  // Derived from the above.
  /// The highest id among the variables inside, or 0 if there are none.
  uint64_t newest_var = 0;
  /// Whether anything inside is a load or a VarRole::Value.
  bool has_data = false;
  /// The number of nodes inside, counting shared ones each time. It saturates.
  int weight = 1;

  Scalar scalar() const { return {type, payload}; }
};

inline Op Expr::op() const { return node_->op; }
inline DType Expr::type() const { return node_->type; }
inline const Expr& Expr::arg(size_t index) const { return node_->args[index]; }

/// A number that no earlier call returned. Later calls give larger ones.
int64_t next_id();

// The factories check types, and fold constants and trivial operands where that is exact.

Expr make_const(Scalar value);
template <class T>
Expr make_const(DType type, T value) {
  using Wide = std::conditional_t<std::is_integral_v<T>, int64_t, double>;
  return make_const(Scalar::of(type, static_cast<Wide>(value)));
}
Var make_index_var(std::string name, int64_t guess = 0);
Var make_size_var(std::string name, int64_t guess = 0);
Var make_value_var(std::string name, DType type);
/// A new variable with the name and role of `var`, and `suffix` added to the name.
Var fresh_copy(const Var& var, std::string_view suffix = "");
Expr make_op(Op op, Exprs args);
Expr make_ramp(Expr base, Expr stride, int lanes);
/// Loads the lanes where `mask` holds. The others hold anything.
Expr make_masked_load(const Buffer& buffer, Expr index, Expr mask);
Expr worker_index();
Expr worker_count();
Expr max_lane(Expr vector);
Expr endless();
/// A node like `e` with other operands.
Expr with_args(const Expr& e, Exprs args);

/// These keep the number of lanes.
Expr cast(DType type, Expr value);
Expr reinterpret(DType type, Expr value);
/// Repeats a scalar. A vector of that many lanes is returned as it is.
Expr broadcast(Expr value, int lanes);
Expr select(Expr condition, Expr if_true, Expr if_false);

/// `make_op`, after a bare number among the operands has taken the type of the others.
Expr make_adapted(Op op, Exprs args);

inline Expr operator+(const Expr& a, const Expr& b) { return make_adapted(Op::Add, {a, b}); }
inline Expr operator-(const Expr& a, const Expr& b) { return make_adapted(Op::Sub, {a, b}); }
inline Expr operator*(const Expr& a, const Expr& b) { return make_adapted(Op::Mul, {a, b}); }
/// Divides floats, and rounds down on integers.
Expr operator/(const Expr& a, const Expr& b);
/// Has the sign of the divisor.
inline Expr operator%(const Expr& a, const Expr& b) { return make_adapted(Op::FloorMod, {a, b}); }
inline Expr operator&(const Expr& a, const Expr& b) { return make_adapted(Op::And, {a, b}); }
inline Expr operator|(const Expr& a, const Expr& b) { return make_adapted(Op::Or, {a, b}); }
inline Expr operator~(const Expr& a) { return make_op(Op::Not, {a}); }
inline Expr operator-(const Expr& a) { return make_op(Op::Neg, {a}); }
inline Expr eq(const Expr& a, const Expr& b) { return make_adapted(Op::Eq, {a, b}); }
inline Expr ne(const Expr& a, const Expr& b) { return make_adapted(Op::Ne, {a, b}); }
inline Expr lt(const Expr& a, const Expr& b) { return make_adapted(Op::Lt, {a, b}); }
inline Expr le(const Expr& a, const Expr& b) { return make_adapted(Op::Le, {a, b}); }
inline Expr minimum(const Expr& a, const Expr& b) { return make_adapted(Op::Min, {a, b}); }
inline Expr maximum(const Expr& a, const Expr& b) { return make_adapted(Op::Max, {a, b}); }
inline Expr ceil_div(const Expr& a, const Expr& b) { return (a + (b - 1)) / b; }
inline Expr multiply_add(const Expr& x, const Expr& y, const Expr& z) {
  return make_adapted(Op::Fma, {x, y, z});
}

inline bool is_true(const Expr& e) { return e.type().is_bool() && e.as_int() == 1; }
inline bool is_false(const Expr& e) { return e.type().is_bool() && e.as_int() == 0; }
/// Whether `e` is scalar arithmetic on sizes and indices alone.
inline bool is_index(const Expr& e) { return e.type() == kIndex && !e->has_data; }

Expr product(const Exprs& factors);
Expr conjunction(const Exprs& conditions);
/// The operands of nested `and`s; none for the constant true.
Exprs conjuncts(const Expr& condition);
/// The row-major position of `indices` in `shape`, and its inverse.
Expr flatten_index(const Exprs& indices, const Exprs& shape);
Exprs unflatten_index(const Expr& position, const Exprs& shape);

}  // namespace tw
