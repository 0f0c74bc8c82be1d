#pragma once

#include "runtime/library/description.h"
#include "runtime/pool.h"

struct tw_mymodel {
  const TwVariant* variant;
  /// The whole weights file, or null.
  char* mapping;
  TwOptions options;
  /// Null if the caller's pool does the work.
  TwPool* pool;
};
