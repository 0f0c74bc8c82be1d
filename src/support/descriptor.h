#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace tw {

/// An open file, which it closes. A negative number stands for one that could not be opened.
class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor();

  int number() const { return number_; }
  /// These say whether they did all of it.
  bool write(std::string_view content) const;
  bool read_at(std::int64_t offset, std::span<char> into) const;

 private:
  int number_;
};

/// The cause of the last system call's failure.
std::string last_error();

}  // namespace tw
