#pragma once

// What a model remembers of a text lies in pages of a few positions each. One call takes tokens of
// many texts, a row each, and a table says which pages each text has.

#include "graph/builder.h"
#include "ops/attention/cache_sizes.h"

namespace tw {

/// Three vectors of indices, which are trusted.
struct PageTable {
  /// For each row: its position in its text, and where that text's pages start in `pages`.
  Buffer positions;
  Buffer starts;
  Buffer pages;

  const Expr& rows() const { return positions->shape[0]; }
  Expr position(const Expr& row) const { return positions[{row}]; }
  /// The `index`th page of the row's text.
  Expr page(const Expr& row, const Expr& index) const { return pages[{starts[{row}] + index}]; }
};

}  // namespace tw
