#pragma once

// Immutable statements, and the function that holds them.

#include <variant>

#include "ir/expr.h"

namespace tw {

struct StmtNode;

/// A shared, immutable statement. It is null only as an absent `init` or `else`.
class Stmt {
 public:
  Stmt() = default;
  explicit Stmt(std::shared_ptr<const StmtNode> node) : node_(std::move(node)) {}

  const StmtNode* operator->() const { return node_.get(); }
  explicit operator bool() const { return node_ != nullptr; }
  /// The node's content if it is of this kind, and otherwise null.
  template <class Form>
  const Form* as() const;

  /// Whether both are the same node.
  friend bool operator==(const Stmt&, const Stmt&) = default;

 private:
  std::shared_ptr<const StmtNode> node_;
};

using Annotations = std::map<std::string, std::variant<int64_t, std::string>>;

/// Statements in order, and the temporary buffers that live as long as they run.
struct Seq {
  std::vector<Buffer> buffers;
  std::vector<Stmt> stmts;
};

enum class LoopKind : std::uint8_t { Serial, Parallel, Vectorized, Unrolled, ThreadBound };

/// The values from `min` up to, but not including, `min + extent`.
struct Range {
  Expr min;
  Expr extent;
};

struct For {
  Var var;
  Range range;
  LoopKind kind = LoopKind::Serial;
  /// The tag of a thread-bound loop, such as "threadIdx.x". A CPU runs such a loop serially.
  std::string thread;
  Annotations annotations;
  Stmt body;
};

enum class AxisKind : std::uint8_t { Spatial, Reduce };

struct Axis {
  Var var;
  AxisKind kind = AxisKind::Spatial;
  /// A promise: the binding stays in here whenever the block's predicate holds.
  Range domain;
  Expr binding;
};

/// The unit of scheduling. If `predicate` holds, it binds its axes, runs `init` when every reduce
/// axis is at the start of its domain, and then runs `body`.
struct Block {
  /// Survives rewrites, so that a schedule's handles stay valid.
  int64_t id = next_id();
  std::string name;
  std::vector<Axis> axes;
  Expr predicate = true;
  Annotations annotations;
  Stmt init;
  Stmt body;

  std::vector<Axis> axes_of(AxisKind kind) const;
  /// Each axis variable with its binding.
  VarMap bindings() const;
};

struct Store {
  Buffer buffer;
  Exprs indices;
  Expr value;
  /// Which lanes of a vector to store; all of them if absent.
  Expr mask;
};

struct If {
  Expr condition;
  Stmt then_case;
  Stmt else_case;
};

struct Let {
  Var var;
  Expr value;
  Stmt body;
};

/// A hint that the element at `offset` is needed soon. The offset may be out of bounds.
struct Prefetch {
  Buffer buffer;
  Expr offset;
};

struct StmtNode {
  std::variant<Seq, For, Block, Store, If, Let, Prefetch> form;
};

template <class Form>
const Form* Stmt::as() const {
  return node_ ? std::get_if<Form>(&node_->form) : nullptr;
}

/// Merges nested sequences into one. A lone statement without buffers is returned as it is.
Stmt make_stmt(Seq seq);
Stmt make_stmt(For loop);
Stmt make_stmt(Block block);
Stmt make_stmt(Store store);
/// Folds a constant condition.
Stmt make_stmt(If branch);
Stmt make_stmt(Let let);
Stmt make_stmt(Prefetch prefetch);

inline Stmt make_seq(std::vector<Stmt> stmts) { return make_stmt(Seq{{}, std::move(stmts)}); }
/// Whether the statement is absent or an empty sequence.
bool is_empty(const Stmt& stmt);
/// The statement's parts if it is a sequence, and otherwise a sequence of just it.
Seq as_seq(const Stmt& stmt);

/// `while condition: body`. It is a loop of `endless()` iterations around a branch.
Stmt make_while(const Expr& condition, const Stmt& body);
/// The branch that is all of the loop's body, if its test is of data and ignores the counter. Once
/// that fails nothing can change it, so the loop may stop. `while` and `break` come to this.
const If* exit_test(const For& loop);
/// Refuses a `while` whose test turned out always to hold.
void require_end(const For& loop);

/// A buffer that the caller provides, or a scalar.
using Param = std::variant<Buffer, Var>;

struct Function {
  std::string name;
  std::vector<Param> params;
  Stmt body;

  std::vector<Buffer> buffer_params() const;
  Function with_body(Stmt new_body) const { return {name, params, std::move(new_body)}; }
};

}  // namespace tw
