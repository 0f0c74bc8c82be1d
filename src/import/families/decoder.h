#pragma once

// A GGUF model as a graph that takes the next tokens of any number of texts, a row each.

#include "graph/graph.h"
#include "import/families/decoder_call.h"
#include "import/families/settings.h"

namespace tw::families {

Graph import_decoder(const gguf::File& file, const Settings& settings,
                     const std::vector<gguf::File>& adapters = {});

}  // namespace tw::families
