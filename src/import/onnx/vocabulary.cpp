#include "import/onnx/vocabulary.h"

#include "support/error.h"

namespace tw::onnx {

Vocabulary::Vocabulary(std::vector<std::string_view> words) {
  std::ranges::sort(words);
  words_.assign(words.begin(), std::unique(words.begin(), words.end()));
}

std::optional<int64_t> Vocabulary::find(std::string_view word) const {
  const auto found = std::lower_bound(words_.begin(), words_.end(), word);
  if (found == words_.end() || *found != word) return std::nullopt;
  return found - words_.begin();
}

int64_t Vocabulary::code_of(std::string_view word) const {
  if (const std::optional<int64_t> code = find(word)) return *code;
  fail("the string '{}' comes from an attribute of a function, which is not supported", word);
}

int64_t StringCoder::encode(std::string_view word) {
  if (const std::optional<int64_t> code = known_.find(word)) return *code;
  const auto [entry, is_new] =
      other_codes_.try_emplace(std::string(word), known_.words().size() + others_.size());
  if (is_new) others_.emplace_back(entry->first);
  return entry->second;
}

std::string_view StringCoder::decode(int64_t code) const {
  const auto position = static_cast<size_t>(code);
  const std::vector<std::string>& words = known_.words();
  return position < words.size() ? words[position] : others_.at(position - words.size());
}

}  // namespace tw::onnx
