#pragma once

// What a family builds its graph with, outside its layers. Values are float32, with a row for each
// token of a call.

#include "import/families/adapters.h"
#include "import/families/config.h"
#include "import/families/settings.h"
#include "import/families/weights.h"
#include "ops/attention/paged_attention.h"
#include "ops/attention/recurrent_state.h"
#include "ops/rotary.h"

namespace tw::families {

/// Which features of a head RoPE turns together.
enum class Pairing : std::uint8_t { Neighbours, Halves };

class Decoder {
 public:
  /// Adds the inputs of decoder_call.h.
  Decoder(const gguf::File& file, const Settings& given,
          const std::vector<gguf::File>& adapter_files);

  /// The tokens' rows of "token_embd", or the first level of a picture's features.
  Buffer embed();
  /// `x` plus that level of the features, in the rows that show a picture which has it.
  Buffer add_features(const Buffer& x, int64_t level);
  /// As the file's keys have it.
  RotaryOptions rotary_options(Pairing pairing);
  /// With the file's factors for the frequencies, if it has any.
  Turns turns(const RotaryOptions& options);
  /// For `turned` features, with these factors or none.
  Turns turns(const RotaryOptions& options, int64_t turned, const Buffer& divisors = {});
  /// RMS norm along the last axis, with the gains "name.weight".
  Buffer norm(const std::string& name, const Buffer& x);
  Buffer norm(const Buffer& x, const Buffer& gains);
  /// With a cap on their magnitude, if the file has one.
  Buffer cap_logits(const Buffer& logits);
  Buffer scale(const Buffer& x, double factor);
  /// Makes `hidden` the first output, and returns the logits of the rows that are to be scored.
  Buffer score(const Buffer& hidden);

  GraphBuilder graph;
  Config config;
  Weights weights;
  Adapters adapters;
  const Settings& settings;
  /// How many pages each state has.
  Expr pages;
  Buffer tokens;
  PageTable table;
  AttentionTasks tasks;
  RunTable runs;

 private:
  /// Where the row shows no picture, any number.
  Expr feature(const Exprs& at, int64_t level) const;
  Expr shows_picture(const Expr& row) const { return le(0, feature_rows_[{row}]); }

  Buffer scored_;
  Buffer feature_rows_;
  Buffer coordinates_;
  Buffer features_;
  std::optional<Projections> embedding_;
};

}  // namespace tw::families
