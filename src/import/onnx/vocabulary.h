#pragma once

// Compiled code has no strings. Models only move and compare them, so each stands as an int64: its
// position among the strings that the file has, in order. A call numbers any others after those.

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "support/algorithm.h"

namespace tw::onnx {

/// What LabelEncoder and CategoryMapper give for an unknown key, unless told otherwise.
inline constexpr std::string_view kDefaultString = "_Unused";

class Vocabulary {
 public:
  Vocabulary() = default;
  explicit Vocabulary(std::vector<std::string_view> words);

  const std::vector<std::string>& words() const { return words_; }
  std::optional<int64_t> find(std::string_view word) const;
  /// Fails unless it has the word.
  int64_t code_of(std::string_view word) const;

 private:
  std::vector<std::string> words_;
};

/// The strings of one call.
class StringCoder {
 public:
  explicit StringCoder(const Vocabulary& known) : known_(known) {}

  int64_t encode(std::string_view word);
  std::string_view decode(int64_t code) const;

 private:
  const Vocabulary& known_;
  std::map<std::string, int64_t, std::less<>> other_codes_;
  std::vector<std::string_view> others_;
};

}  // namespace tw::onnx
