#include "runtime/library/message.h"

#include <cinttypes>
#include <cstdio>

namespace tw::library {

Message::Message(TwError* error) : error_(error) {
  if (error_ != nullptr) error_->message[0] = '\0';
}

Message& Message::operator<<(char letter) {
  if (error_ == nullptr || length_ + 1 == sizeof(error_->message)) return *this;
  error_->message[length_++] = letter;
  error_->message[length_] = '\0';
  return *this;
}

Message& Message::operator<<(const char* text) {
  while (*text != '\0') *this << *text++;
  return *this;
}

Message& Message::operator<<(int64_t number) {
  char digits[24];
  std::snprintf(digits, sizeof(digits), "%" PRId64, number);
  return *this << digits;
}

Message& Message::operator<<(TwType type) {
  constexpr const char* kKinds[] = {"int",         "uint",           "float",
                                    "bfloat",      "float8_e4m3fn",  "float8_e4m3fnuz",
                                    "float8_e5m2", "float8_e5m2fnuz"};
  const int kind = type >> 8;
  if (type == TW_BOOL) return *this << "bool";
  if (kind < 1 || type > TW_FLOAT8_E5M2FNUZ) return *this << "an unknown type";
  *this << kKinds[kind - 1];
  return type >= TW_FLOAT8_E4M3FN ? *this : *this << int64_t{type & 0xff};
}

Message& Message::operator<<(const TwArray& array) {
  *this << array.type;
  if (array.rank < 0 || array.rank > TW_MAX_RANK)
    return *this << " of rank " << int64_t{array.rank};
  return shape(array.rank, array.dims, nullptr);
}

Message& Message::operator<<(const TwValue& value) {
  return (*this << value.type).shape(value.rank, value.dims, value.dim_names);
}

Message& Message::shape(int32_t rank, const int64_t* dims, const char* const* names) {
  *this << " of shape (";
  for (int32_t axis = 0; axis < rank; ++axis) {
    if (axis > 0) *this << ", ";
    if (names != nullptr && names[axis] != nullptr) {
      *this << names[axis];
    } else {
      *this << dims[axis];
    }
  }
  return *this << (rank == 1 ? ",)" : ")");
}

}  // namespace tw::library
