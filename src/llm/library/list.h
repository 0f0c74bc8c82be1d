#pragma once

#include <cstdlib>
#include <span>
#include <string_view>

namespace tw::library {

/// A vector of plain items. Once memory has run out it stops growing, and says so.
template <class T>
class GrowingList {
 public:
  GrowingList() = default;
  GrowingList(const GrowingList&) = delete;
  GrowingList& operator=(const GrowingList&) = delete;
  ~GrowingList() { std::free(items_); }

  bool has_failed() const { return has_failed_; }
  size_t size() const { return size_; }
  T* data() const { return items_; }
  T& operator[](size_t index) const { return items_[index]; }
  std::span<T> all() const { return {items_, size_}; }

  void clear() {
    size_ = 0;
    has_failed_ = false;
  }
  /// New items have any content.
  bool resize(size_t size) {
    if (size > room_ && !has_failed_) {
      void* grown = std::realloc(items_, 2 * size * sizeof(T));
      has_failed_ = grown == nullptr;
      if (has_failed_) return false;
      items_ = static_cast<T*>(grown);
      room_ = 2 * size;
    }
    if (!has_failed_) size_ = size;
    return !has_failed_;
  }
  void push_back(const T& item) {
    if (resize(size_ + 1)) items_[size_ - 1] = item;
  }
  void append(std::span<const T> items) {
    for (const T& item : items) push_back(item);
  }

 private:
  T* items_ = nullptr;
  size_t size_ = 0;
  size_t room_ = 0;
  bool has_failed_ = false;
};

inline std::string_view text_of(const GrowingList<char>& letters) {
  return {letters.data(), letters.size()};
}

}  // namespace tw::library
