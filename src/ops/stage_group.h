#pragma once

// For operators that are several stages in one kernel. The rules schedule the stages as usual.

#include "graph/builder.h"

namespace tw {

class StageGroup {
 public:
  // These two define a temporary.
  Buffer compute(const std::string& name, const Exprs& shape, const ElementRule& element);
  /// Each element starts as `init`, if that is given.
  Buffer reduce(const std::string& name, const Exprs& shape, Reducer reducer,
                const Exprs& reduce_extents, const TermRule& term, const ElementRule& init = {});
  /// At each point of `extents`, sets `place`, which is an element of a buffer, to `value`.
  void store(const Exprs& extents, const ElementRule& place, const ElementRule& value);
  /// A symbol for an index that is read from data, and is known to be from 0 up to `count`. With
  /// it, the stages are affine.
  Var name_index(const Expr& value, const Expr& count);

  /// Runs a group of stages `count` times, one after the other.
  void repeat(const Expr& count, const std::function<void(StageGroup&, const Expr& step)>& fill);

  Stmt finish() &&;

 private:
  Buffer add(const Definition& definition);

  Seq body_;
  std::vector<Axis> indices_;
};

using TaskRule = std::function<void(StageGroup& stages, const Exprs& task)>;
/// Runs a group of stages at each point of `extents`. These tasks must store to separate elements,
/// and their temporaries may differ in size.
Stmt task_loop(const Exprs& extents, const TaskRule& fill);
inline void add_tasks(GraphBuilder& graph, const Exprs& extents, const TaskRule& fill) {
  graph.kernel(task_loop(extents, fill));
}

// Values that are worked out where they are read, as float32.
using Row = std::function<Expr(const Expr& column)>;
using MatrixRule = std::function<Expr(const Expr& row, const Expr& column)>;
/// Gives one row of a matrix. It may add stages that the whole row needs, such as its norm.
using RowRule = std::function<Row(StageGroup& stages, const Expr& row)>;

RowRule rows_of(const MatrixRule& x);
/// Adds a kernel that stores the matrix, with a task for each row.
Buffer store_rows(GraphBuilder& graph, const Expr& rows, const Expr& columns, const RowRule& rule);

}  // namespace tw
