#pragma once

// Gathers that together read whole vectors. With 4 lanes and a stride of n,
//
//   x[Ramp(i, n)], x[Ramp(i + 1, n)], x[Ramp(i + 2, n)], x[Ramp(i + 3, n)]
//
// are the columns of a square, whose rows start at i, i + n, i + 2 * n and i + 3 * n. Four loads
// and eight shuffles then replace sixteen loads. At the edges of a tensor a square is cut short: it
// has fewer columns, or a mask that they share leaves out rows.

#include "ir/stmt.h"
#include "target/target.h"

namespace tw {

/// The squares among the loads that these stores are sure to make, each as its columns in order.
/// None is of a buffer that the stores write.
std::vector<Exprs> find_squares(const std::vector<Stmt>& stores);

}  // namespace tw
