#include "llm/text/word_splitter.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "support/algorithm.h"
#include "support/error.h"

namespace tw::llm {
namespace {

struct SplitterFamily {
  std::vector<std::string> names;
  std::vector<std::string> patterns;
  bool is_like_llama3 = false;
};

/// The patterns are part of each model's definition.
std::vector<SplitterFamily> splitter_families() {
  // Unicode's white space. PCRE2's own \s has U+180E too.
  const std::string space = R"(\t-\r\x85\p{Z})";
  const std::string symbols = fmt::format(R"( ?[^{}\p{{L}}\p{{N}}]+)", space);
  const std::string spaces = fmt::format("[{0}]+(?![^{0}])|[{0}]+", space);
  const std::string gpt2 = R"('(?:s|t|re|ve|m|ll|d)| ?\p{L}+| ?\p{N}+|)" + symbols + "|" + spaces;
  const std::string suffix = "'(?:[sStTmMdD]|[rRvV][eE]|[lL][lL])";
  const auto gpt4 = [&](const std::string& digits, const std::string& letters = R"(\p{L})") {
    return fmt::format(
        R"({0}|[^\r\n\p{{L}}\p{{N}}]?[{1}]+|{2}| ?[^{3}{1}\p{{N}}]+[\r\n]*|[{3}]*[\r\n]+|{4})",
        suffix, letters, digits, space, spaces);
  };
  // A capital after a small letter starts a new word.
  const auto by_case = [&](const std::string& digits, const std::string& ending) {
    return fmt::format(R"({0}{1}*{2}+{3}|{0}{1}+{2}*{3}|{4}|{5}[\r\n/]*|[{6}]*[\r\n]+|{7})",
                       R"([^\r\n\p{L}\p{N}]?)", R"([\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}])",
                       R"([\p{Ll}\p{Lm}\p{Lo}\p{M}])", ending, digits, symbols, space, spaces);
  };
  return {{{"gpt-2", "mpt", "olmo", "phi-2"}, {gpt2}},
          {{"smollm", "starcoder", "refact", "command-r"}, {R"(\p{N})", gpt2}},
          {{"qwen2", "deepseek-r1-qwen", "stablelm2"}, {gpt4(R"(\p{N})")}},
          {{"qwen35"}, {gpt4(R"(\p{N})", R"(\p{L}\p{M})")}},
          {{"tekken", "pixtral"}, {by_case(R"(\p{N})", "")}, true},
          {{"gpt-4o"}, {by_case(R"(\p{N}{1,3})", "(?:" + suffix + ")?")}},
          {{"dbrx", "smaug-bpe"}, {gpt4(R"(\p{N}{1,3})")}},
          {{"llama-bpe", "llama3", "llama-v3", "falcon3", "lfm2"}, {gpt4(R"(\p{N}{1,3})")}, true},
          {{"default"}, {R"([\p{P}$+<=>^~|]+)", gpt2, R"(\p{N}+)", "[0-9]{3}"}}};
}

std::shared_ptr<const void> compile(const std::string& pattern) {
  int error = 0;
  PCRE2_SIZE where = 0;
  pcre2_code* code = pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern.data()), pattern.size(),
                                   PCRE2_UTF | PCRE2_UCP, &error, &where, nullptr);
  if (code == nullptr) fail("this PCRE2 cannot compile a tokeniser's pattern (error {})", error);
  // Without it, matching is only slower.
  pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);
  return std::shared_ptr<pcre2_code>(code, pcre2_code_free);
}

using MatchData = std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)>;

MatchData make_match_data() {
  MatchData match(pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  if (!match) throw std::bad_alloc();
  return match;
}

/// Adds the matches, and with `keeps_gaps` the text between them.
void cut(const std::shared_ptr<const void>& pattern, const MatchData& match, std::string_view text,
         bool keeps_gaps, std::vector<std::string_view>& words) {
  size_t at = 0;
  while (at < text.size()) {
    const int status = pcre2_match(static_cast<const pcre2_code*>(pattern.get()),
                                   reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), at,
                                   PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY, match.get(), nullptr);
    if (status == PCRE2_ERROR_NOMATCH) break;
    if (status < 0) fail("the text cannot be cut into words (PCRE2 error {})", status);
    const PCRE2_SIZE* span = pcre2_get_ovector_pointer(match.get());
    if (keeps_gaps && span[0] > at) words.push_back(text.substr(at, span[0] - at));
    words.push_back(text.substr(span[0], span[1] - span[0]));
    at = span[1];
  }
  if (keeps_gaps && at < text.size()) words.push_back(text.substr(at));
}

}  // namespace

WordSplitter::WordSplitter(std::string_view name) {
  std::vector<std::string> known;
  for (const SplitterFamily& family : splitter_families()) {
    known = concat(std::move(known), family.names);
    if (!contains(family.names, std::string(name))) continue;
    sources_ = family.patterns;
    patterns_ = map(sources_, compile);
    is_like_llama3_ = family.is_like_llama3;
    return;
  }
  fail("the pre-tokeniser '{}' is not supported (these are: {})", name, join(known));
}

WordSplitter::WordSplitter(const std::vector<std::string_view>& patterns, bool is_like_llama3)
    : sources_(map(patterns,
                   [](std::string_view pattern) {
                     return pattern.empty() ? splitter_families()[0].patterns[0]
                                            : std::string(pattern);
                   })),
      is_like_llama3_(is_like_llama3) {
  patterns_ = map(sources_, compile);
}

std::vector<std::string_view> WordSplitter::split(std::string_view text) const {
  const MatchData match = make_match_data();
  std::vector<std::string_view> words = {text};
  for (const std::shared_ptr<const void>& pattern : patterns_) {
    std::vector<std::string_view> finer;
    for (const std::string_view word : words) cut(pattern, match, word, true, finer);
    words = std::move(finer);
  }
  return words;
}

std::vector<std::string_view> find_matches(const std::string& pattern, std::string_view text) {
  std::vector<std::string_view> matches;
  cut(compile(pattern), make_match_data(), text, false, matches);
  return matches;
}

}  // namespace tw::llm
