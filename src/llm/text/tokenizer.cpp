#include "llm/text/tokenizer.h"

#include <charconv>
#include <cmath>
#include <utility>

#include "llm/text/merging.h"
#include "llm/text/utf8.h"
#include "support/error.h"
#include "support/text.h"

namespace tw::llm {
namespace {

enum TokenType : std::uint8_t { Normal = 1, Unknown, Control, UserDefined, Unused, Byte };

/// SentencePiece writes a space so.
constexpr std::string_view kSpaceMark = "\u2581";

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

/// From "<0x0A>".
char parse_byte(std::string_view name) {
  unsigned char byte = 0;
  if (name.size() != 6 || std::from_chars(&name[3], &name[5], byte, 16).ptr != &name[5])
    fail("the byte token '{}' is not of the form <0x0A>", name);
  return static_cast<char>(byte);
}

std::string key(std::string_view name) { return fmt::format("tokenizer.ggml.{}", name); }

}  // namespace

Tokenizer::Tokenizer(const gguf::File& file) {
  const std::string_view model = file.text(key("model"));
  if (model != "gpt2" && model != "llama")
    fail("the tokeniser '{}' is not supported (these are: gpt2, llama)", model);
  if (model == "gpt2") splitter_.emplace(file.text(key("pre"), "default"));
  read_vocabulary(file);
  const auto usual = [&](Token token) { return splitter_ ? std::nullopt : std::optional(token); };
  unknown_ = read_id(file, "unknown", usual(0));
  bos_ = read_id(file, "bos", usual(1));
  eos_ = read_id(file, "eos", usual(2));
  for (const std::optional<Token> token :
       {eos_, read_id(file, "eot", {}), read_id(file, "eom", {})}) {
    if (token) endings_.push_back(*token);
  }
  // Many files name only one of the tokens that end a turn.
  for (const char* name :
       {"<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|end|>", "<|endoftext|>", "<|end_of_text|>"}) {
    if (const std::optional<Token> token = find(name)) endings_.push_back(*token);
  }
  const auto flag = [&](std::string_view name, bool fallback) {
    return file.integer(key(name), fallback ? 1 : 0) != 0;
  };
  adds_bos_ = bos_ && flag("add_bos_token", !splitter_ || splitter_->is_like_llama3());
  adds_eos_ = flag("add_eos_token", false);
  adds_space_ = !splitter_ && flag("add_space_prefix", true);
}

void Tokenizer::read_vocabulary(const gguf::File& file) {
  names_ = file.texts(key("tokens"));
  std::vector<std::string_view> merges;
  if (splitter_) merges = file.texts(key("merges"));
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
  for (size_t id = 0; id < names_.size(); ++id) {
    const std::string_view name = names_[id];
    ids_[name] = static_cast<Token>(id);
    is_control_.push_back(types[id] == Control || types[id] == Unknown);
    std::string& bytes = bytes_.emplace_back();
    if (types[id] == UserDefined) bytes = name;
    if (types[id] == Byte) bytes = parse_byte(name);
    if (types[id] == Normal)
      bytes = splitter_ ? alphabet().read(name) : replace_all(name, kSpaceMark, " ");
    if (!name.empty() && (is_control_.back() || types[id] == UserDefined))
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

std::string Tokenizer::eos_name() const {
  return std::string(eos_ ? names_[static_cast<size_t>(*eos_)] : "");
}

void Tokenizer::encode_words(std::string_view text, Tokens& tokens) const {
  std::string pair;
  const MergeRank rank = [&](std::string_view left, std::string_view right) {
    const auto found = merges_.find(pair.assign(left).append(" ").append(right));
    return found == merges_.end() ? std::nullopt : std::optional<double>(found->second);
  };
  for (const std::string_view word : splitter_->split(text)) {
    const std::string spelt = alphabet().spell(word);
    const bool is_whole = splitter_->is_like_llama3() && find(spelt);
    for (const std::string_view piece :
         is_whole ? std::vector<std::string_view>{spelt} : merge_characters(spelt, rank)) {
      // Some vocabularies lack a few bytes, which their models' training left out too.
      if (const std::optional<Token> token = find(piece)) tokens.push_back(*token);
    }
  }
}

void Tokenizer::encode_pieces(std::string_view text, Tokens& tokens) const {
  const std::string marked =
      replace_all(std::string(adds_space_ ? " " : "").append(text), " ", kSpaceMark);
  const auto rank = [&](std::string_view left, std::string_view right) {
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the two are neighbours.
    const std::optional<Token> token = find({left.data(), left.size() + right.size()});
    return token ? std::optional(-scores_[static_cast<size_t>(*token)]) : std::nullopt;
  };
  for (const std::string_view piece : merge_characters(marked, rank)) {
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

Tokens Tokenizer::encode(const std::vector<Passage>& passages, std::optional<bool> add_bos) const {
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
    if (end == start) return;
    const std::string_view run = text.substr(start, end - start);
    splitter_ ? encode_words(run, tokens) : encode_pieces(run, tokens);
  };
  for (size_t at = 0; at < text.size(); at = std::max(at + character_length(text[at]), start)) {
    for (const Token token : specials_[static_cast<unsigned char>(text[at])]) {
      const std::string_view name = names_[static_cast<size_t>(token)];
      if (!text.substr(at).starts_with(name) || !is_utf8(name) ||
          (is_control_[static_cast<size_t>(token)] && is_plain[at]))
        continue;
      encode_up_to(at);
      tokens.push_back(token);
      start = at + name.size();
      break;
    }
  }
  encode_up_to(text.size());
  if (add_bos == true && !bos_) fail("this model has no BOS token to add");
  if (add_bos.value_or(adds_bos_)) tokens.insert(tokens.begin(), *bos_);
  return tokens;
}

std::string Tokenizer::decode(const Tokens& tokens) const {
  check_tokens(tokens, size());
  Utf8Stream stream;
  std::string text;
  bool starts_run = true;
  for (const Token token : tokens) {
    const auto id = static_cast<size_t>(token);
    std::string_view part = is_control_[id] ? names_[id] : bytes(token);
    if (adds_space_ && starts_run && part.starts_with(' ')) part.remove_prefix(1);
    text += stream.push(part);
    starts_run = !names_[id].empty() &&
                 contains(specials_[static_cast<unsigned char>(names_[id][0])], token);
  }
  return text + stream.finish();
}

void check_tokens(const Tokens& tokens, int64_t vocabulary) {
  for (const Token token : tokens) {
    if (token < 0 || token >= vocabulary)
      fail("there is no token {}: the vocabulary has {}", token, vocabulary);
  }
}

}  // namespace tw::llm
