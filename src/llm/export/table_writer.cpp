#include "llm/export/table_writer.h"

#include <cstring>

#include "llm/export/pattern_steps.h"
#include "llm/text/chat_template.h"
#include "llm/text/utf8.h"
#include "support/error.h"

namespace tw::llm {
namespace {

/// What a template writes before a question, after it, and between an answer and the next question.
/// Empty if it does not write these as they are.
std::vector<std::string> chat_format(const Tokenizer& tokenizer, std::string_view source) {
  const std::array<std::string, 3> marks = {"First question", "First answer", "Second question"};
  const auto render = [&](size_t count) {
    Chat chat;
    for (size_t at = 0; at < count; ++at)
      chat.messages.push_back({{"role", at == 1 ? "assistant" : "user"}, {"content", marks[at]}});
    return join(map(ChatTemplate(source, tokenizer.named_tokens()).render(chat),
                    std::mem_fn(&Passage::text)),
                "");
  };
  try {
    const std::string first = render(1);
    const std::string later = render(3);
    const size_t question = first.find(marks[0]);
    const size_t answer = later.find(marks[1]);
    const size_t next = later.find(marks[2], answer);
    if (question == std::string::npos || next == std::string::npos) return {};
    return {first.substr(0, question), first.substr(question + marks[0].size()),
            later.substr(0, next).substr(answer + marks[1].size())};
  } catch (const Error&) {
    return {};
  }
}

}  // namespace

class TableWriter {
 public:
  explicit TableWriter(const families::Settings& settings)
      : tables_{settings.context, settings.vocabulary, settings.feature_size(),
                settings.attention_tile, settings.adapters} {}

  void add(const Tokenizer& tokenizer, std::string_view chat_template) {
    std::ranges::transform(chat_format(tokenizer, chat_template), tables_.chat.begin(),
                           [&](const std::string& text) { return store(text); });
    add_tokens(tokenizer);
    add_merges(tokenizer);
    const auto id = [](bool is_used, std::optional<Token> token) {
      return static_cast<int32_t>(is_used ? token.value_or(-1) : -1);
    };
    tables_.bos = id(tokenizer.adds_bos_, tokenizer.bos_);
    tables_.eos = id(tokenizer.adds_eos_, tokenizer.eos_);
    tables_.unknown = id(true, tokenizer.unknown_);
    tables_.adds_space = tokenizer.adds_space_ ? 1 : 0;
    tables_.spaces_start_only = tokenizer.spaces_start_only_ ? 1 : 0;
    tables_.keeps_one_space = tokenizer.keeps_one_space_ ? 1 : 0;
    const std::optional<WordSplitter>& splitter = tokenizer.splitter_;
    for (size_t byte = 0; byte < tables_.bytes.size(); ++byte)
      tables_.bytes[byte] =
          store(splitter ? spelt_as_letters(std::string(1, static_cast<char>(byte)))
                         : fmt::format("<0x{:02X}>", byte));
    if (!splitter) return;
    tables_.has_letters = 1;
    tables_.takes_whole_words = splitter->is_like_llama3() ? 1 : 0;
    tables_.patterns = store(map(splitter->sources(), [&](const std::string& pattern) {
      return store(
          compile_pattern(pattern, [&](const std::u32string& edges) { return store(edges); }));
    }));
    if (tokenizer.composes_) add_normal_forms();
  }

  std::string finish() && {
    std::memcpy(bytes_.data(), &tables_, sizeof(tables_));
    return std::move(bytes_);
  }

 private:
  template <class Items, class T = typename Items::value_type>
  library::TablePart<T> store(const Items& items) {
    bytes_.resize(round_up(std::ssize(bytes_), alignof(T)));
    const library::TablePart<T> place{static_cast<int32_t>(bytes_.size()),
                                      static_cast<int32_t>(items.size())};
    bytes_
        .append(reinterpret_cast<const char*>(std::to_address(items.begin())),
                items.size() * sizeof(T))
        .push_back('\0');
    if (bytes_.size() > INT32_MAX) fail("the tokeniser is too large to export");
    return place;
  }

  void add_tokens(const Tokenizer& tokenizer) {
    using library::TokenEntry;
    std::vector<TokenEntry> entries;
    for (Token token = 0; token < tokenizer.size(); ++token) {
      const int flags =
          (tokenizer.uses_[token] == Tokenizer::Use::Control ? TokenEntry::IsControl : 0) |
          (tokenizer.ends_text(token) ? TokenEntry::EndsText : 0) |
          (contains(tokenizer.strip_before_, token) ? TokenEntry::StripsBefore : 0) |
          (contains(tokenizer.strip_after_, token) ? TokenEntry::StripsAfter : 0);
      entries.push_back({store(tokenizer.name(token)), store(tokenizer.bytes(token)), flags,
                         tokenizer.scores_[token]});
    }
    tables_.tokens = store(entries);
    tables_.by_name =
        store(map(std::map<std::string_view, Token>(tokenizer.ids_.begin(), tokenizer.ids_.end()),
                  [](const auto& entry) { return static_cast<int32_t>(entry.second); }));
    std::ranges::transform(tokenizer.specials_, tables_.specials.begin(), [&](const Tokens& all) {
      const Tokens found = filter(all, [&](Token token) {
        return tokenizer.uses_[token] != Tokenizer::Use::InTemplates &&
               is_utf8(tokenizer.name(token));
      });
      return store(std::vector<int32_t>(found.begin(), found.end()));
    });
  }

  void add_merges(const Tokenizer& tokenizer) {
    std::map<std::pair<std::string, size_t>, int64_t> ranks;
    for (const auto& [pair, rank] : tokenizer.merges_) {
      if (const size_t split = pair.find(' '); split != std::string_view::npos)
        ranks[{std::string(pair).erase(split, 1), split}] = rank;
    }
    tables_.merges = store(map(ranks, [&](const auto& entry) {
      return library::MergeEntry{store(entry.first.first), static_cast<int32_t>(entry.first.second),
                                 static_cast<int32_t>(entry.second)};
    }));
  }

  void add_normal_forms() {
    std::vector<library::CharacterEntry> characters;
    std::vector<std::array<char32_t, 3>> compositions;
    const auto in_nfc = [](const std::u32string& parts) {
      return to_characters(composed(join(map(parts, to_utf8), "")));
    };
    for (char32_t character = 0; character < kCharacterEnd; ++character) {
      if (is_surrogate(character)) continue;
      const std::u32string whole(1, character);
      const std::u32string parts = decomposed(character);
      if (parts == whole && combining_class(character) == 0) continue;
      characters.push_back({character, combining_class(character), store(parts)});
      // Its last part joins what the others make.
      if (parts.size() > 1 && in_nfc(parts) == whole)
        compositions.push_back(
            {in_nfc(parts.substr(0, parts.size() - 1))[0], parts.back(), character});
    }
    std::ranges::sort(compositions);
    tables_.characters = store(characters);
    tables_.compositions = store(compositions);
  }

  library::LanguageTables tables_;
  std::string bytes_ = std::string(sizeof(library::LanguageTables), '\0');
};

std::string write_tables(const families::Settings& settings, const Tokenizer* tokenizer,
                         std::string_view chat_template) {
  TableWriter writer(settings);
  if (tokenizer != nullptr) writer.add(*tokenizer, chat_template);
  return std::move(writer).finish();
}

}  // namespace tw::llm
