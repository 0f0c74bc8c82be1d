#pragma once

// Layers that remember a text in a state of fixed size, for a call with rows of many texts.
//
// Each text has a *slot*, which its rows update in turn. That loses the earlier states, so a row
// can also have its state saved to another slot, for a text to go back to or to branch off from.

#include "graph/builder.h"

namespace tw {

/// Vectors of indices, which are trusted. No slot occurs twice.
struct RunTable {
  /// Three entries for each run of rows that continue one text: its slot, its first row, and how
  /// many it has. Every row is in one.
  Buffer runs;
  /// For each row: the slot to save its state to, or 0 for none.
  Buffer saves;
  Expr slots;
};

// Each of these adds an input to the graph that it updates in place. Its first axis counts slots,
// and a text starts from zeros.

/// A causal convolution of each channel. `x` is (rows, channels), and `weights` (channels, taps).
Buffer carried_convolution(GraphBuilder& graph, const std::string& name, const Buffer& x,
                           const Buffer& weights, const Buffer& positions, const RunTable& table);

struct GatedDeltas {
  /// These three are (rows, heads, features).
  Buffer queries;
  Buffer keys;
  Buffer values;
  /// These two are (rows, heads): the share of the state that stays, and how far what it recalls
  /// for the key then moves towards the value.
  Buffer retention;
  Buffer rate;
};
/// What each head recalls for its query, once it has learnt the row's own value.
Buffer gated_delta_rule(GraphBuilder& graph, const std::string& name, const GatedDeltas& inputs,
                        const RunTable& table);

}  // namespace tw
