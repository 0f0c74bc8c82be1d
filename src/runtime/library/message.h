#pragma once

#include <cstddef>

#include "runtime/library/tw_mymodel.h"

namespace tw::library {

/// Builds the text of an error, and cuts off what does not fit.
class Message {
 public:
  /// `error` may be null.
  explicit Message(TwError* error);

  Message& operator<<(char letter);
  Message& operator<<(const char* text);
  Message& operator<<(int64_t number);
  Message& operator<<(TwType type);
  /// As in "float32 of shape (1, 3)".
  Message& operator<<(const TwArray& array);
  Message& operator<<(const TwValue& value);

  TwStatus with(TwStatus status) const { return status; }

 private:
  Message& shape(int32_t rank, const int64_t* dims, const char* const* names);

  TwError* error_;
  std::size_t length_ = 0;
};

}  // namespace tw::library
