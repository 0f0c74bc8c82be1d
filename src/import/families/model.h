#pragma once

// What a family builds its graph with, outside its layers. Values are float32, with a row for each
// token of a call.

#include "import/families/config.h"
#include "import/families/settings.h"
#include "import/families/weights.h"
#include "ops/attention/paged_attention.h"
#include "ops/rotary.h"

namespace tw::families {

/// Which features of a head RoPE turns together.
enum class Pairing : std::uint8_t { Neighbours, Halves };

class Decoder {
 public:
  /// Adds the inputs of decoder.h.
  Decoder(const gguf::File& file, const Settings& given);

  /// The tokens' rows of "token_embd".
  Buffer embed();
  /// As the file's keys have it.
  RotaryOptions rotary_options(Pairing pairing);
  /// With the file's factors for the frequencies, if it has any.
  Turns turns(const RotaryOptions& options);
  /// For `turned` features, with these factors or none.
  Turns turns(const RotaryOptions& options, int64_t turned, const Buffer& divisors = {});
  /// RMS norm along the last axis, with the gains "name.weight".
  Buffer norm(const std::string& name, const Buffer& x);
  /// With a cap on their magnitude, if the file has one.
  Buffer cap_logits(const Buffer& logits);
  Buffer scale(const Buffer& x, double factor);
  /// Makes `hidden` the first output, and returns the logits of the rows that are to be scored.
  Buffer score(const Buffer& hidden);

  GraphBuilder graph;
  Config config;
  Weights weights;
  const Settings& settings;
  /// How many pages each state has.
  Expr pages;
  Buffer tokens;
  PageTable table;
  AttentionTasks<Buffer> tasks;

 private:
  Buffer scored_;
  std::optional<Projections> embedding_;
};

}  // namespace tw::families
