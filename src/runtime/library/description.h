#pragma once

// What an export tells the code in this folder, which is the same in every exported library.

#include "runtime/abi.h"
#include "runtime/library/tw_mymodel.h"

extern "C" {

/// A weights file starts with this.
struct TwWeightsHeader {
  char magic[8] = {'T', 'W', 'W', 'E', 'I', 'G', 'H', 'T'};
  std::int64_t format = TW_EXPORT_FORMAT;
  /// A digest of the code and the weights that belong together.
  char id[32] = {};
};

/// The model, compiled for one target.
struct TwVariant {
  const char* target;
  TwEntry entry;
  std::int64_t weights_offset;
};

struct TwDescription {
  TwInfo info;
  const char* id;
  std::int64_t weights_file_bytes;
  std::int64_t variant_count;
  /// The first that the CPU can run is used.
  const TwVariant* variants;
  /// Where a language model has its tables in the weights file.
  std::int64_t tables_offset;
};

extern const TwDescription tw_description;

}  // extern "C"
