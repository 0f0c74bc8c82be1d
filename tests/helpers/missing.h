#pragma once

#include <gtest/gtest.h>

#include <cstdlib>

/// Skips a test that lacks something that `make test` installs. In CI that would hide it for good,
/// so there it fails.
#define TW_SKIP_FOR_LACK_OF(what)                                        \
  do {                                                                   \
    if (std::getenv("TILEWRIGHT_NO_SKIPS") != nullptr) FAIL() << (what); \
    GTEST_SKIP() << (what);                                              \
  } while (false)
