#pragma once

// What tells the decoder about the rows of a call.

#include "import/families/decoder_call.h"
#include "import/families/settings.h"

namespace tw::families {

/// In the order of DecoderInput, up to the features.
using DecoderTables = std::vector<Buffer>;

/// As inputs, for a caller that serves many texts.
DecoderTables tables_as_inputs(GraphBuilder& graph);

/// Works them out from the inputs "tokens" and "start", which continue one text from that position.
/// The text has the pages from 1 up and slot 1, and only its last token is scored.
DecoderTables tables_of_one_text(GraphBuilder& graph, const Settings& settings,
                                 const Expr& page_count);

}  // namespace tw::families
