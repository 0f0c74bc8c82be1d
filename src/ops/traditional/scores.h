#pragma once

// From the raw scores of a traditional model, (rows, classes), to what it reports.

#include "ops/axes.h"

namespace tw {

/// SoftmaxOfNonzero leaves the zeros out. Probit is Winitzki's approximation, within 0.2%.
enum class Link : std::uint8_t { None, Softmax, Logistic, SoftmaxOfNonzero, Probit };
Buffer apply_link(GraphBuilder& graph, const Buffer& scores, Link link);

/// Makes two columns of the one that is for the second of two classes. The first gets the rest of
/// a probability, and otherwise the opposite score.
Buffer for_both_classes(GraphBuilder& graph, const Buffer& second, bool is_probability);

/// For each row, the element of the vector `labels` at the first of its highest scores.
Buffer best_label(GraphBuilder& graph, const Buffer& scores, const Buffer& labels);

/// Divides each row by its greatest element, or by its norm of this order. Zeros stay.
enum class RowNorm : std::uint8_t { Max, L1, L2 };
Buffer normalize_rows(GraphBuilder& graph, const Buffer& x, RowNorm kind);

}  // namespace tw
