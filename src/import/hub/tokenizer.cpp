// tokenizer.json, as the keys that the tokeniser reads.

#include "import/gguf/token_types.h"
#include "import/hub/parts.h"
#include "support/algorithm.h"
#include "support/error.h"

namespace tw::hub {
namespace {

/// A part of the pipeline may be absent, one step, or a list of them under the name `list`.
std::vector<Document> steps_of(const Document& part, const std::string& list) {
  if (part.is_null()) return {};
  return part.at("type") == "Sequence" ? part.at(list).get<std::vector<Document>>()
                                       : std::vector<Document>(1, part);
}

[[noreturn]] void refuse_step(const Document& step) {
  fail("the step {:.120} is not supported", step.dump());
}

class TokenizerReader {
 public:
  TokenizerReader(gguf::File& model, const Document& tokenizer)
      : model_(model),
        tokenizer_(tokenizer),
        merger_(tokenizer.at("model")),
        has_byte_tokens_(value_or(merger_, "byte_fallback", false)) {}

  void read(const Document& settings) {
    if (merger_.at("type") != "BPE") fail("only tokenisers of the type BPE are supported");
    for (const char* affix : {"continuing_subword_prefix", "end_of_word_suffix"}) {
      if (!value_or<std::string>(merger_, affix, "").empty()) fail("'{}' is not supported", affix);
    }
    read_tokens();
    read_merges();
    has_byte_tokens_ ? read_space_marks() : read_word_patterns();
    read_names(settings);
    read_additions();
  }

 private:
  void set(const std::string& name, int64_t value) {
    model_.set_integers("tokenizer." + name, {value});
  }

  void read_tokens() {
    const Document added = member_of(tokenizer_, "added_tokens");
    const size_t most = 2 * (merger_.at("vocab").size() + added.size()) + 1024;
    std::vector<std::string> names;
    std::vector<int64_t> types;
    const auto add = [&](const std::string& name, size_t id, int64_t type) {
      if (id >= most) fail("the token '{}' has the impossible number {}", name, id);
      names.resize(std::max(names.size(), id + 1));
      types.resize(names.size(), gguf::Unused);
      names[id] = name;
      types[id] = type;
      ids_[name] = static_cast<int64_t>(id);
    };
    for (const auto& entry : merger_.at("vocab").items()) {
      const bool is_byte =
          has_byte_tokens_ && entry.key().size() == 6 && entry.key().starts_with("<0x");
      add(entry.key(), entry.value(), is_byte ? gguf::Byte : gguf::Normal);
    }
    std::array<std::vector<int64_t>, 2> strippers;
    for (const Document& token : added) {
      add(token.at("content"), token.at("id"),
          value_or(token, "special", false) ? gguf::Control : gguf::UserDefined);
      if (value_or(token, "single_word", false)) refuse_step(token);
      if (value_or(token, "lstrip", false)) strippers[0].push_back(token.at("id"));
      if (value_or(token, "rstrip", false)) strippers[1].push_back(token.at("id"));
    }
    size_ = names.size();
    model_.set_texts("tokenizer.ggml.tokens", names);
    model_.set_integers("tokenizer.ggml.token_type", types);
    model_.set_integers("tokenizer.strips_before_ids", strippers[0]);
    model_.set_integers("tokenizer.strips_after_ids", strippers[1]);
  }

  /// SentencePiece's merges were written out from its scores, which their order gives back.
  void read_merges() {
    const std::vector<std::string> merges = map(merger_.at("merges"), [](const Document& pair) {
      return pair.is_string() ? pair.get<std::string>()
                              : pair.at(0).get<std::string>() + " " + pair.at(1).get<std::string>();
    });
    model_.set_texts("tokenizer.ggml.model", {has_byte_tokens_ ? "llama" : "gpt2"});
    if (!has_byte_tokens_) return model_.set_texts("tokenizer.ggml.merges", merges);
    std::vector<double> scores(size_, -static_cast<double>(merges.size()));
    for (size_t rank = merges.size(); rank-- > 0;) {
      std::string joined = merges[rank];
      std::erase(joined, ' ');
      if (const auto found = ids_.find(joined); found != ids_.end())
        scores[found->second] = -static_cast<double>(rank);
    }
    model_.set_reals("tokenizer.ggml.scores", scores);
  }

  void read_space_marks() {
    const Document space = {{"String", " "}};
    std::string prefix = "never";
    for (const Document& step :
         concat(steps_of(member_of(tokenizer_, "normalizer"), "normalizers"),
                steps_of(member_of(tokenizer_, "pre_tokenizer"), "pretokenizers"))) {
      if (step.at("type") == "Prepend" && step.at("prepend") == "\u2581") {
        prefix = "always";
      } else if (step.at("type") == "Metaspace" && !value_or(step, "split", true)) {
        prefix = step.at("prepend_scheme");
        set("keeps_one_space", 1);
      } else if (member_of(step, "pattern") != space) {
        refuse_step(step);
      }
    }
    set("ggml.add_space_prefix", prefix == "never" ? 0 : 1);
    set("space_only_at_start", prefix == "first" ? 1 : 0);
  }

  void read_word_patterns() {
    for (const Document& step : steps_of(member_of(tokenizer_, "normalizer"), "normalizers")) {
      if (step.at("type") != "NFC") refuse_step(step);
      set("composes", 1);
    }
    std::vector<std::string> patterns;
    bool has_bytes = false;
    for (const Document& step : steps_of(member_of(tokenizer_, "pre_tokenizer"), "pretokenizers")) {
      // With `invert`, the matches are the words, and these patterns leave nothing between them.
      const bool isolates =
          member_of(step, "behavior") == (value_or(step, "invert", false) ? "Removed" : "Isolated");
      if (step.at("type") == "Split" && isolates && step.at("pattern").contains("Regex")) {
        patterns.push_back(step["pattern"]["Regex"]);
      } else if (step.at("type") == "Digits") {
        patterns.emplace_back(value_or(step, "individual_digits", false) ? R"(\p{N})"
                                                                         : R"(\p{N}+)");
      } else if (step.at("type") == "ByteLevel" && !value_or(step, "add_prefix_space", true)) {
        has_bytes = true;
        if (value_or(step, "use_regex", true)) patterns.emplace_back();
      } else {
        refuse_step(step);
      }
    }
    if (!has_bytes) fail("a tokeniser must work on bytes, or fall back on them");
    model_.set_texts("tokenizer.word_patterns", patterns);
    set("takes_whole_words", value_or(merger_, "ignore_merges", false) ? 1 : 0);
  }

  void read_names(const Document& settings) {
    for (const auto& [role, own] :
         {std::pair("bos", "bos"), {"eos", "eos"}, {"unk", "unknown"}, {"pad", "padding"}}) {
      const Document token = member_of(settings, std::string(role) + "_token");
      const Document name = token.is_object() ? token.at("content") : token;
      if (name.is_string() && ids_.contains(name))
        set(fmt::format("ggml.{}_token_id", own), ids_[name]);
    }
    const Document templates = member_of(settings, "chat_template");
    for (const Document& each : templates) {
      const std::string name = value_or<std::string>(each, "name", "default");
      model_.set_texts(
          name == "default" ? "tokenizer.chat_template" : "tokenizer.chat_template." + name,
          {(each.is_object() ? each.at("template") : each).get<std::string>()});
    }
  }

  /// What goes around a text.
  void read_additions() {
    set("ggml.add_bos_token", 0);
    for (const Document& step : steps_of(member_of(tokenizer_, "post_processor"), "processors")) {
      if (step.at("type") == "ByteLevel") continue;
      const Document items = member_of(step, "single");
      if (items.empty()) refuse_step(step);
      for (size_t at = 0; at < items.size(); ++at) {
        if (!items.at(at).contains("SpecialToken")) continue;
        const auto found = ids_.find(items[at]["SpecialToken"].at("id"));
        if (found == ids_.end() || (at > 0 && at + 1 < items.size())) refuse_step(step);
        set(at == 0 ? "ggml.bos_token_id" : "ggml.eos_token_id", found->second);
        set(at == 0 ? "ggml.add_bos_token" : "ggml.add_eos_token", 1);
      }
    }
  }

  gguf::File& model_;
  const Document& tokenizer_;
  const Document& merger_;
  bool has_byte_tokens_;
  std::unordered_map<std::string, int64_t> ids_;
  size_t size_ = 0;
};

}  // namespace

void add_tokenizer(gguf::File& model, const Document& tokenizer, const Document& settings) {
  TokenizerReader(model, tokenizer).read(settings);
}

}  // namespace tw::hub
