#pragma once

#include "ir/stage.h"

namespace tw {

inline constexpr int64_t kCopyLanes = 16;

/// Writes loop IR one statement after another, for algorithms whose order matters. It has no
/// blocks, so it is compiled as it is written.
class Procedure {
 public:
  using Action = std::function<void()>;

  /// A scalar that lives to the end of the current body. The result reads its latest value.
  Expr variable(const Expr& initial);
  /// The same for an array, whose elements start undefined.
  Buffer array(DType type, const Exprs& shape);
  /// `place` is a variable or an element of a buffer.
  void set(const Expr& place, const Expr& value);
  void when(const Expr& condition, const Action& then_case, const Action& else_case = {});
  void repeat(const Expr& count, const std::function<void(const Var&)>& body,
              LoopKind kind = LoopKind::Serial);
  /// The same in vectors of `lanes`, and then one by one for what is left.
  void repeat_in_vectors(const Expr& count, int64_t lanes,
                         const std::function<void(const Expr&)>& body);
  /// Visits each point of `shape` in row-major order.
  void for_each(const Exprs& shape, const std::function<void(const Exprs&)>& body);
  /// The same with vectors along the last axis.
  void for_each_in_vectors(const Exprs& shape, const std::function<void(const Exprs&)>& body);
  /// The same in any order. No point may read or write what another writes.
  void in_parallel(const Exprs& shape, const std::function<void(const Exprs&)>& body);
  void copy(const Buffer& from, const Buffer& to);

  Stmt finish() && { return make_stmt(std::move(current_)); }

 private:
  Stmt body_of(const Action& action);

  Seq current_;
};

}  // namespace tw
