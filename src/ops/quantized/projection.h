#pragma once

#include "ops/quantized/packed_matrix.h"
#include "ops/stage_group.h"

namespace tw {

/// A float32 for each column.
using Row = std::function<Expr(const Expr& column)>;
/// Gives one row of a matrix. It may add stages that the whole row needs, such as its norm.
using RowRule = std::function<Row(StageGroup& stages, const Expr& row)>;
/// Turns a finished sum into what is stored.
using Epilogue = std::function<Expr(const Expr& sum, const Expr& row, const Expr& column)>;

/// The dot product of each of `rows` inputs with each row of `weights`. If the weights are
/// quantised, each run of 32 inputs is first rounded to bytes with a scale of its own.
Buffer project(GraphBuilder& graph, const Expr& rows, const RowRule& input,
               const PackedMatrix& weights, const Epilogue& epilogue = {});

}  // namespace tw
