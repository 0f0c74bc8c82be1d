#include "llm/text/tokenizer.h"

#include <charconv>
#include <cmath>
#include <utility>

#include "import/gguf/token_types.h"
#include "llm/text/markup.h"
#include "llm/text/portable/merging.h"
#include "llm/text/utf8.h"
#include "support/error.h"
#include "support/text.h"

namespace tw::llm {
namespace {

using enum gguf::TokenType;

/// Byte-level BPE spells each byte as a visible character: itself, or the next one from U+0100 on.
struct Alphabet {
  Alphabet() {
    for (int byte = 0, next = 0x100; byte < 0x100; ++byte) {
      const bool is_visible = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
      const int point = is_visible ? byte : next++;
      std::string& letter = letters[static_cast<size_t>(byte)];
      if (point >= 0x80) letter += static_cast<char>(0xC0 | point >> 6);
      letter += static_cast<char>(point >= 0x80 ? 0x80 | (point & 0x3F) : point);
      bytes[static_cast<size_t>(point)] = static_cast<char>(byte);
    }
  }

  std::string spell(std::string_view text) const {
    std::string spelt;
    for (const char byte : text) spelt += letters[static_cast<unsigned char>(byte)];
    return spelt;
  }

  /// A character that is not of the alphabet stays as it is.
  std::string read(std::string_view spelt) const {
    std::string text;
    for (size_t at = 0, length = 0; at < spelt.size(); at += length) {
      length = character_length(spelt[at]);
      const std::string_view letter = spelt.substr(at, length);
      const auto point = static_cast<size_t>((letter[0] & 0x1F) << 6 | (letter.back() & 0x3F));
      if (length == 2 && point < bytes.size() && bytes[point]) {
        text += *bytes[point];
      } else {
        text += letter;
      }
    }
    return text;
  }

  std::array<std::string, 0x100> letters;
  std::array<std::optional<char>, 0x200> bytes;
};

const Alphabet& alphabet() {
  static const Alphabet instance;
  return instance;
}

template <class Rank>
std::vector<std::string_view> merged_pieces(std::string_view text, const Rank& rank) {
  std::vector<Symbol> symbols(text.size());
  std::vector<MergeCandidate> heap(2 * text.size());
  std::vector<std::string_view> pieces;
  merge_characters(text, symbols.data(), heap.data(), rank,
                   [&](std::string_view piece) { pieces.push_back(piece); });
  return pieces;
}

/// From "<0x0A>".
char parse_byte(std::string_view name) {
  unsigned char byte = 0;
  if (name.size() != 6 || std::from_chars(&name[3], &name[5], byte, 16).ptr != &name[5])
    fail("the byte token '{}' is not of the form <0x0A>", name);
  return static_cast<char>(byte);
}

bool is_bracketed(std::string_view name) {
  return name.size() > 3 &&
         ((name[0] == '<' && name.back() == '>') || (name[0] == '[' && name.back() == ']'));
}

/// Gemma's "<table>" is user-defined and Qwen's "[idx]" is normal, but both are ordinary text.
bool is_markup(std::string_view name, int64_t type, std::string_view chat_template) {
  if (!is_bracketed(name)) return false;
  if (name.starts_with("<|") || name.starts_with("<｜") || is_reply_mark(name)) return true;
  const bool is_odd = name.find_first_of("_|ABCDEFGHIJKLMNOPQRSTUVWXYZ") != std::string_view::npos;
  const bool is_used = chat_template.find(name) != std::string_view::npos;
  return type == UserDefined ? is_odd || is_used : is_used && (is_odd || name[0] == '<');
}

std::string key(std::string_view name) { return fmt::format("tokenizer.ggml.{}", name); }

}  // namespace

Tokenizer::Tokenizer(const gguf::File& file, std::string_view chat_template) {
  const std::string_view model = file.text(key("model"));
  if (model != "gpt2" && model != "llama" && model != "gemma4")
    fail("the tokeniser '{}' is not supported (these are: gpt2, llama, gemma4)", model);
  const auto is_set = [&](const char* name) { return file.integer(name, 0) != 0; };
  if (file.has("tokenizer.word_patterns")) {
    splitter_.emplace(file.texts("tokenizer.word_patterns"), is_set("tokenizer.takes_whole_words"));
  } else if (model == "gpt2") {
    splitter_.emplace(file.text(key("pre"), "default"));
  }
  composes_ = is_set("tokenizer.composes");
  spaces_start_only_ = is_set("tokenizer.space_only_at_start");
  keeps_one_space_ = is_set("tokenizer.keeps_one_space");
  read_vocabulary(file, chat_template);
  const auto usual = [&](Token token) { return splitter_ ? std::nullopt : std::optional(token); };
  unknown_ = read_id(file, "unknown", usual(0));
  bos_ = read_id(file, "bos", usual(1));
  eos_ = read_id(file, "eos", usual(2));
  read_endings(file);
  for (const auto& [variable, token] :
       {std::pair("bos_token", bos_), {"eos_token", eos_}, {"unk_token", unknown_}}) {
    if (token) named_tokens_[variable] = name(*token);
  }
  // Some files have -1 here.
  if (const int64_t pad = file.integer(key("padding_token_id"), -1); pad >= 0 && pad < size())
    named_tokens_["pad_token"] = name(pad);
  const auto flag = [&](std::string_view name, bool fallback) {
    return file.integer(key(name), fallback ? 1 : 0) != 0;
  };
  adds_bos_ = bos_ && flag("add_bos_token", !splitter_ || splitter_->is_like_llama3());
  // Gemma 4 needs it, and its first files said otherwise.
  adds_bos_ |= model == "gemma4";
  adds_eos_ = eos_ && flag("add_eos_token", false);
  read_stripping(file);
  adds_space_ = !splitter_ && flag("add_space_prefix", model == "llama");
}

void Tokenizer::read_stripping(const gguf::File& file) {
  if (file.has("tokenizer.strips_after_ids")) {
    strip_before_ = file.integers("tokenizer.strips_before_ids");
    strip_after_ = file.integers("tokenizer.strips_after_ids");
  } else if (!splitter_ && file.text("general.architecture", "") == "phi3") {
    // Its GGUF files do not say so.
    for (const Tokens& tokens : specials_) {
      for (const Token token : tokens) {
        if (token != bos_ && token != unknown_ && name(token) != "<|endoftext|>")
          strip_after_.push_back(token);
      }
    }
  }
}

void Tokenizer::read_endings(const gguf::File& file) {
  for (const std::optional<Token> token :
       {eos_, read_id(file, "eot", {}), read_id(file, "eom", {})}) {
    if (token) endings_.push_back(*token);
  }
  if (file.has("tokenizer.ending_ids"))
    endings_ = concat(endings_, file.integers("tokenizer.ending_ids"));
  check_tokens(endings_, size());
  for (const char* role : {"fim_pad", "fim_rep", "fim_sep"}) {
    const Token token = file.integer(key(role) + "_token_id", -1);
    if (token >= 0 && token < size()) push_unique(endings_, token);
  }
  for (const std::string& ending : end_token_names()) {
    if (is_ending(ending)) push_unique(endings_, *find(ending));
  }
}

/// Many files name only one of the tokens that end a turn. In gpt-oss "<|end|>" ends only a part of
/// a reply, and in Gemma 4 "</s>" is HTML.
bool Tokenizer::is_ending(std::string_view name) const {
  if (name == "<|end|>" &&
      ((find("<|return|>") && find("<|call|>")) || (find("<|calls|>") && find("<|flush|>"))))
    return false;
  if (name == "</s>" && (find("<|tool_response>") || find("<|plamo:eos|>"))) return false;
  return find(name) && std::ranges::count(end_token_names(), name) > 0;
}

void Tokenizer::read_vocabulary(const gguf::File& file, std::string_view chat_template) {
  names_ = file.texts(key("tokens"));
  std::vector<std::string_view> merges;
  if (file.text(key("model")) != "llama") merges = file.texts(key("merges"));
  for (const std::string_view part : concat(names_, merges)) text_ += part;
  size_t at = 0;
  const auto own = [&](std::string_view part) {
    return std::string_view(text_).substr(std::exchange(at, at + part.size()), part.size());
  };
  names_ = map(names_, own);
  merges_.reserve(merges.size());
  for (size_t rank = 0; rank < merges.size(); ++rank) merges_.emplace(own(merges[rank]), rank);

  const std::vector<int64_t> types = file.has(key("token_type"))
                                         ? file.integers(key("token_type"))
                                         : std::vector<int64_t>(names_.size(), Normal);
  scores_ = file.has(key("scores")) ? file.reals(key("scores")) : std::vector(names_.size(), 0.0);
  if (types.size() != names_.size() || scores_.size() != names_.size())
    fail("the tokeniser has {} tokens, {} types and {} scores", size(), types.size(),
         scores_.size());
  if (std::ranges::any_of(scores_, [](double score) { return std::isnan(score); }))
    fail("the score of a token is not a number");
  ids_.reserve(names_.size());
  for (size_t id = 0; id < names_.size(); ++id) ids_[names_[id]] = static_cast<Token>(id);
  for (size_t id = 0; id < names_.size(); ++id) {
    const std::string_view name = names_[id];
    const int64_t type = is_bracketed(name) && is_ending(name) ? int64_t{Control} : types[id];
    Use& use = uses_.emplace_back(Use::Merged);
    std::string& bytes = bytes_.emplace_back();
    if (type == Control || type == Unknown) {
      use = Use::Control;
      if (is_bracketed(name) && is_reply_mark(name)) bytes = name;
    } else if (type == UserDefined) {
      use = is_markup(name, type, chat_template) ? Use::OutsideMessages : Use::Anywhere;
      bytes = name;
    } else if (type == Normal) {
      if (is_markup(name, type, chat_template)) use = Use::InTemplates;
      bytes = splitter_ ? alphabet().read(name) : replace_all(name, kSpaceMark, " ");
    } else if (type == Byte) {
      bytes = parse_byte(name);
    }
    longest_token_ = std::max(longest_token_, name.size());
    if (!name.empty() && use != Use::Merged)
      specials_[static_cast<unsigned char>(name[0])].push_back(static_cast<Token>(id));
  }
  for (Tokens& tokens : specials_) {
    std::ranges::sort(tokens, std::greater<>(), [&](Token token) {
      return std::pair(names_[static_cast<size_t>(token)].size(), token);
    });
  }
}

std::optional<Token> Tokenizer::read_id(const gguf::File& file, std::string_view name,
                                        std::optional<Token> fallback) const {
  const std::string full = key(name) + "_token_id";
  const std::optional<Token> token = file.has(full) ? file.integer(full) : fallback;
  if (token && (*token < 0 || *token >= size()))
    fail("'{}' is {}, but there are {} tokens", full, *token, size());
  return token;
}

std::optional<Token> Tokenizer::find(std::string_view name) const {
  const auto found = ids_.find(name);
  return found == ids_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<Token> Tokenizer::find_merged(std::string_view name, bool is_chat) const {
  const std::optional<Token> token = find(name);
  return token && is_chat && uses_[*token] > Use::Anywhere ? std::nullopt : token;
}

void Tokenizer::encode_words(std::string_view text, bool is_chat, Tokens& tokens) const {
  std::string pair;
  const auto rank = [&](std::string_view left, std::string_view right) {
    const auto found = merges_.find(pair.assign(left).append(" ").append(right));
    const bool merges =
        found != merges_.end() && (!is_chat || find_merged(pair.erase(left.size(), 1), true));
    return merges ? std::optional<double>(found->second) : std::nullopt;
  };
  for (const std::string_view word : splitter_->split(text)) {
    const std::string spelt = alphabet().spell(word);
    const bool is_whole = splitter_->is_like_llama3() && find_merged(spelt, is_chat);
    for (const std::string_view piece :
         is_whole ? std::vector<std::string_view>{spelt} : merged_pieces(spelt, rank)) {
      // Some vocabularies lack a few bytes, which their models' training left out too.
      if (const std::optional<Token> token = find(piece)) tokens.push_back(*token);
    }
  }
}

void Tokenizer::encode_pieces(std::string_view text, bool is_first, bool is_chat,
                              Tokens& tokens) const {
  const bool gets_space = adds_space_ && (is_first || !spaces_start_only_) &&
                          !(keeps_one_space_ && text.starts_with(' '));
  const std::string marked =
      replace_all(std::string(gets_space ? " " : "").append(text), " ", kSpaceMark);
  const auto rank = [&](std::string_view left, std::string_view right) -> std::optional<double> {
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the two are neighbours.
    const std::optional<Token> token =
        find_merged({left.data(), left.size() + right.size()}, is_chat);
    if (!token) return std::nullopt;
    if (merges_.empty()) return -scores_[static_cast<size_t>(*token)];
    const auto found = merges_.find(fmt::format("{} {}", left, right));
    return found == merges_.end() ? std::nullopt : std::optional<double>(found->second);
  };
  for (const std::string_view piece : merged_pieces(marked, rank)) {
    if (const std::optional<Token> token = find(piece)) {
      tokens.push_back(*token);
      continue;
    }
    for (const char byte : piece) {
      tokens.push_back(find(fmt::format("<0x{:02X}>", static_cast<unsigned char>(byte)))
                           .value_or(unknown_.value()));
    }
  }
}

Tokens Tokenizer::encode_passages(const std::vector<Passage>& passages, bool is_chat) const {
  std::string whole;
  std::vector<bool> is_plain;
  for (const Passage& passage : passages) {
    whole += passage.text;
    is_plain.resize(whole.size(), !passage.has_controls);
  }
  const std::string_view text = whole;
  if (!is_utf8(text)) fail("the text is not valid UTF-8");
  Tokens tokens;
  size_t start = 0;
  const auto encode_up_to = [&](size_t end) {
    if (end <= start) return;
    const std::string_view run = text.substr(start, end - start);
    splitter_ ? encode_words(composes_ ? composed(run) : run, is_chat, tokens)
              : encode_pieces(run, start == 0, is_chat, tokens);
  };
  const auto stands_at = [&](Token token, size_t at) {
    const std::string_view spelt = name(token);
    if (!text.substr(at).starts_with(spelt) || !is_utf8(spelt)) return false;
    const Use use = uses_[token];
    if (use == Use::Anywhere || (!is_chat && use != Use::Control)) return use != Use::InTemplates;
    const auto first = is_plain.begin() + static_cast<std::ptrdiff_t>(at);
    return std::count(first, first + std::ssize(spelt), true) == 0;
  };
  for (size_t at = 0; at < text.size(); at = std::max(at + character_length(text[at]), start)) {
    for (const Token token : specials_[static_cast<unsigned char>(text[at])]) {
      if (!stands_at(token, at)) continue;
      encode_up_to(contains(strip_before_, token)
                       ? text.substr(0, at).find_last_not_of(kWhiteSpace) + 1
                       : at);
      tokens.push_back(token);
      start = at + name(token).size();
      if (contains(strip_after_, token))
        start = std::min(text.find_first_not_of(kWhiteSpace, start), text.size());
      break;
    }
  }
  encode_up_to(text.size());
  return tokens;
}

Tokens Tokenizer::encode(const Passage& passage, std::optional<bool> add_bos) const {
  Tokens tokens = encode_passages({passage}, false);
  if (add_bos == true && !bos_) fail("this model has no BOS token to add");
  if (add_bos.value_or(adds_bos_)) tokens.insert(tokens.begin(), *bos_);
  if (adds_eos_ && add_bos != false) tokens.push_back(*eos_);
  return tokens;
}

Tokens Tokenizer::encode_chat(const std::vector<Passage>& passages) const {
  Tokens tokens = encode_passages(passages, true);
  if (adds_bos_ && (tokens.empty() || tokens[0] != *bos_)) tokens.insert(tokens.begin(), *bos_);
  return tokens;
}

std::string Tokenizer::decode(const Tokens& tokens) const {
  check_tokens(tokens, size());
  Utf8Stream stream;
  std::string text;
  bool starts_run = true;
  for (const Token token : tokens) {
    const auto id = static_cast<size_t>(token);
    std::string_view part = uses_[id] == Use::Control ? names_[id] : bytes(token);
    if (adds_space_ && starts_run && part.starts_with(' ')) part.remove_prefix(1);
    stream.push(part, text);
    starts_run = !spaces_start_only_ && uses_[id] != Use::Merged && uses_[id] != Use::InTemplates;
  }
  stream.finish(text);
  return text;
}

std::string spelt_as_letters(std::string_view bytes) { return alphabet().spell(bytes); }

void check_tokens(const Tokens& tokens, int64_t vocabulary) {
  for (const Token token : tokens) {
    if (token < 0 || token >= vocabulary)
      fail("there is no token {}: the vocabulary has {}", token, vocabulary);
  }
}

}  // namespace tw::llm
