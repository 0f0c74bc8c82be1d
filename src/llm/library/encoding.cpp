#include "llm/library/encoding.h"

#include "llm/library/unicode.h"
#include "llm/text/portable/merging.h"

namespace tw::library {
namespace {

std::string_view part_of(std::string_view text, size_t start, size_t end) {
  return {text.begin() + start, text.begin() + end};
}

class TextEncoder {
 public:
  TextEncoder(const LanguageTables& tables, GrowingList<int64_t>& tokens)
      : tables_(tables), tokens_(tokens) {}

  /// False if memory runs out.
  bool encode(std::string_view text, bool has_controls) {
    size_t start = 0;
    for (size_t at = 0; at < text.size();
         at = std::max(at + llm::character_length(text[at]), start)) {
      for (const int32_t token : tables_[tables_.specials[static_cast<unsigned char>(text[at])]]) {
        const int64_t flags = tables_[tables_.tokens][token].flags;
        if (!part_of(text, at, text.size()).starts_with(name(token)) ||
            (!has_controls && (flags & TokenEntry::IsControl) != 0))
          continue;
        const size_t end = (flags & TokenEntry::StripsBefore) != 0
                               ? part_of(text, 0, at).find_last_not_of(llm::kWhiteSpace) + 1
                               : at;
        if (end > start) encode_run(part_of(text, start, end), start == 0);
        tokens_.push_back(token);
        start = at + name(token).size();
        if ((flags & TokenEntry::StripsAfter) != 0)
          start = std::min(text.find_first_not_of(llm::kWhiteSpace, start), text.size());
        break;
      }
    }
    if (start < text.size()) encode_run(part_of(text, start, text.size()), start == 0);
    return !has_failed_;
  }

 private:
  std::string_view name(int32_t token) const {
    return tables_.text(tables_[tables_.tokens][token].name);
  }

  /// -1 if there is none.
  int32_t find(std::string_view wanted) const {
    const std::span<const int32_t> all = tables_[tables_.by_name];
    const auto found =
        std::ranges::lower_bound(all, wanted, {}, [&](int32_t token) { return name(token); });
    return found != all.end() && name(*found) == wanted ? *found : -1;
  }

  std::optional<double> rank(std::string_view left, std::string_view right) const {
    const std::string_view joined(left.begin(), right.end());
    if (tables_.has_letters == 0) {
      const int32_t token = find(joined);
      if (token < 0) return std::nullopt;
      if (tables_.merges.count == 0) return -tables_[tables_.tokens][token].score;
    }
    const std::span<const MergeEntry> all = tables_[tables_.merges];
    const auto key = [&](const MergeEntry& merge) {
      return std::pair(tables_.text(merge.joined), merge.split);
    };
    const std::pair wanted(joined, static_cast<int32_t>(left.size()));
    const auto found = std::ranges::lower_bound(all, wanted, {}, key);
    return found != all.end() && key(*found) == wanted ? std::optional<double>(found->rank)
                                                       : std::nullopt;
  }

  void take(std::string_view piece) {
    if (const int32_t token = find(piece); token >= 0) {
      tokens_.push_back(token);
    } else if (tables_.has_letters == 0) {
      for (const unsigned char byte : piece) {
        const int32_t own = find(tables_.text(tables_.bytes[byte]));
        tokens_.push_back(own >= 0 ? own : tables_.unknown);
      }
    }
  }

  /// Merges what `spelt_` has, and empties it.
  void merge() {
    const std::string_view text = text_of(spelt_);
    has_failed_ |=
        spelt_.has_failed() || !symbols_.resize(text.size()) || !heap_.resize(2 * text.size());
    if (tables_.takes_whole_words != 0 && find(text) >= 0) {
      take(text);
    } else if (!has_failed_) {
      llm::merge_characters(text, symbols_.data(), heap_.data(),
                            std::bind_front(&TextEncoder::rank, this),
                            [&](std::string_view piece) { take(piece); });
    }
    spelt_.clear();
  }

  /// Cuts it with the patterns from `level` on.
  void encode_words(std::string_view text, int32_t level) {
    if (level == tables_.patterns.count) {
      for (const unsigned char byte : text) spelt_.append(tables_[tables_.bytes[byte]]);
      merge();
      return;
    }
    size_t gap = 0;
    for (size_t at = 0; at < text.size();
         at = std::max(at + llm::character_length(text[at]), gap)) {
      const size_t end = match_pattern(tables_, tables_[tables_.patterns][level], text, at);
      if (end == at) continue;
      if (at > gap) encode_words(part_of(text, gap, at), level + 1);
      encode_words(part_of(text, at, end), level + 1);
      gap = end;
    }
    if (gap < text.size()) encode_words(part_of(text, gap, text.size()), level + 1);
  }

  void encode_pieces(std::string_view text, bool is_first) {
    if (tables_.adds_space != 0 && (is_first || tables_.spaces_start_only == 0) &&
        (tables_.keeps_one_space == 0 || text[0] != ' '))
      spelt_.append(llm::kSpaceMark);
    for (const char& byte : text)
      spelt_.append(byte == ' ' ? llm::kSpaceMark : std::string_view(&byte, 1));
    merge();
  }

  void encode_run(std::string_view text, bool is_first) {
    GrowingList<char> composed;
    if (tables_.has_letters == 0) {
      encode_pieces(text, is_first);
    } else if (tables_.characters.count == 0) {
      encode_words(text, 0);
    } else if (compose(tables_, text, composed)) {
      encode_words(text_of(composed), 0);
    } else {
      has_failed_ = true;
    }
  }

  const LanguageTables& tables_;
  GrowingList<int64_t>& tokens_;
  GrowingList<char> spelt_;
  GrowingList<llm::Symbol> symbols_;
  GrowingList<llm::MergeCandidate> heap_;
  bool has_failed_ = false;
};

const TokenEntry* entry_for(const tw_mymodel* model, int64_t token) {
  if (model == nullptr) return nullptr;
  const LanguageTables& tables = tables_of(model);
  return token >= 0 && token < tables.tokens.count ? &tables[tables.tokens][token] : nullptr;
}

}  // namespace

TwStatus encode(const LanguageTables& tables, std::string_view text, int flags,
                GrowingList<int64_t>& tokens, TwError* error) {
  if (tables.tokens.count == 0)
    return (Message(error) << "this model has no tokeniser. Feed it tokens")
        .with(TW_INVALID_ARGUMENT);
  if (!llm::is_utf8(text))
    return (Message(error) << "the text is not valid UTF-8").with(TW_INVALID_ARGUMENT);
  const bool has_controls = (flags & TW_PLAIN_TEXT) == 0;
  const bool is_framed = (flags & TW_BARE_TOKENS) == 0;
  if (is_framed && tables.bos >= 0 &&
      !(has_controls && text.starts_with(tables.text(tables[tables.tokens][tables.bos].name))))
    tokens.push_back(tables.bos);
  const bool is_whole = TextEncoder(tables, tokens).encode(text, has_controls);
  if (is_framed && tables.eos >= 0) tokens.push_back(tables.eos);
  return is_whole && !tokens.has_failed() ? TW_OK : out_of_memory(error);
}

}  // namespace tw::library

TwLanguageInfo tw_mymodel_language_info(const tw_mymodel* model) {
  if (model == nullptr) return {};
  const tw::library::LanguageTables& tables = tw::library::tables_of(model);
  const auto text = [&](size_t part) {
    return tables.chat[part].offset == 0 ? nullptr : tables[tables.chat[part]].data();
  };
  return {tables.context, tables.vocabulary, {text(0), text(1), text(2)}};
}

TwStatus tw_mymodel_tokenize(const tw_mymodel* model, const char* text, int64_t bytes, int flags,
                             int64_t* tokens, int64_t capacity, int64_t* count, TwError* error) {
  using namespace tw::library;
  if (model == nullptr || text == nullptr || bytes < 0 || count == nullptr ||
      (tokens == nullptr && capacity > 0))
    return (Message(error) << "tokenising needs a model, a text and places for the results")
        .with(TW_INVALID_ARGUMENT);
  GrowingList<int64_t> all;
  const TwStatus status =
      encode(tables_of(model), {text, static_cast<size_t>(bytes)}, flags, all, error);
  *count = status == TW_OK ? static_cast<int64_t>(all.size()) : 0;
  std::copy_n(all.data(), std::min(*count, capacity), tokens);
  return status;
}

const char* tw_mymodel_token_text(const tw_mymodel* model, int64_t token, int64_t* bytes) {
  const tw::library::TokenEntry* entry = tw::library::entry_for(model, token);
  if (bytes != nullptr) *bytes = entry != nullptr ? entry->bytes.count : 0;
  return entry != nullptr ? tw::library::tables_of(model)[entry->bytes].data() : nullptr;
}

int tw_mymodel_ends_text(const tw_mymodel* model, int64_t token) {
  const tw::library::TokenEntry* entry = tw::library::entry_for(model, token);
  return entry != nullptr && (entry->flags & tw::library::TokenEntry::EndsText) != 0 ? 1 : 0;
}
