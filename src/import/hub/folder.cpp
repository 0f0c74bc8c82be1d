#include "import/hub/folder.h"

#include <filesystem>
#include <set>

#include "import/hub/parts.h"
#include "support/error.h"
#include "support/text.h"

namespace tw::hub {
namespace {

class FolderReader {
 public:
  explicit FolderReader(std::filesystem::path folder) : folder_(std::move(folder)) {
    model_.has_folder_order = true;
  }

  Checkpoint read() {
    Document whole;
    Document ties;
    with_json("config.json", [&](const Document& config) {
      whole = config;
      const Document scheme = member_of(config, "quantization_config");
      if (!scheme.is_null() && member_of(scheme, "quant_method") != "mxfp4")
        fail("'quantization_config' of {:.80} is not supported", scheme.dump());
      const Document text = value_or(config, "text_config", config);
      add_config(model_, text);
      ties = value_or(config, "tie_word_embeddings", member_of(text, "tie_word_embeddings"));
    });
    NamedTensors tensors;
    for (const std::string& name : weight_files())
      with_file(name, [&](const Bytes& file) { read_safetensors(file, tensors); });
    std::optional<gguf::File> projector = read_tower(whole, tensors);
    add_tensors(model_, tensors, ties == true);
    if (ties == false && !model_.tensors().contains("output.weight"))
      fail("it has no lm_head.weight, though 'tie_word_embeddings' is false");
    if (has("tokenizer.json")) read_text_parts();
    return {model_, std::move(projector)};
  }

  gguf::File read_adapter(std::string_view architecture) {
    model_.set_texts("adapter.type", {"lora"});
    with_json("adapter_config.json", [&](const Document& config) {
      if (config.at("peft_type") != "LORA")
        fail("only LoRA is supported, not {}", config["peft_type"].dump());
      for (const char* name : {"alpha_pattern", "alora_invocation_tokens", "layer_replication"}) {
        if (!member_of(config, name).empty()) fail("'{}' is not supported", name);
      }
      if (value_or(config, "use_dora", false)) fail("DoRA is not supported");
      const Document start = member_of(config, "init_lora_weights");
      if (start.is_string() && !contains<Document>({"gaussian", "eva", "orthogonal"}, start))
        fail(
            "'init_lora_weights' of {} changes the model's own weights too. Have PEFT convert it "
            "to plain LoRA",
            start.dump());
      if (!member_of(config, "lora_alpha").is_number()) fail("'lora_alpha' must be a number");
      const KeyCopier keys{model_, "adapter.lora."};
      model_.set_reals(keys.prefix + "alpha", {config.at("lora_alpha")});
      keys.set("is_rank_stabilized", {value_or(config, "use_rslora", false) ? 1 : 0});
    });
    NamedTensors tensors;
    with_file("adapter_model.safetensors",
              [&](const Bytes& file) { read_safetensors(file, tensors); });
    for (const auto& [given, tensor] : tensors) {
      std::string name = replace_all(given, "base_model.model.", "");
      for (const auto& [ending, own] :
           {std::pair<std::string_view, const char*>(".lora_A.weight", ".lora_a"),
            {".lora_B.weight", ".lora_b"}}) {
        if (name.ends_with(ending))
          name =
              decoder_name(name.substr(0, name.size() - ending.size()) + ".weight", architecture) +
              own;
      }
      model_.set_tensor(name, tensor);
    }
    return model_;
  }

 private:
  bool has(const std::string& name) const {
    std::error_code ignored;
    return std::filesystem::exists(folder_ / name, ignored);
  }

  void with_file(const std::string& name, const std::function<void(const Bytes&)>& use) {
    const Bytes file = model_.add_part(folder_ / name);
    in_context(name, [&] {
      try {
        use(file);
      } catch (const Document::exception& error) {
        throw Error(error.what());
      }
    });
  }

  void with_json(const std::string& name, const std::function<void(const Document&)>& use) {
    with_file(name, [&](const Bytes& file) { use(parse_document(file.view)); });
  }

  std::set<std::string> weight_files() {
    constexpr const char* kWhole = "model.safetensors";
    constexpr const char* kIndexFile = "model.safetensors.index.json";
    if (has(kWhole)) return {kWhole};
    if (!has(kIndexFile)) fail("it has neither {} nor {}", kWhole, kIndexFile);
    std::set<std::string> names;
    with_json(kIndexFile, [&](const Document& index) {
      for (const Document& name : index.at("weight_map")) names.insert(name.get<std::string>());
    });
    for (const std::string& name : names) {
      if (name.find('/') != std::string::npos)
        fail("the weights in '{}' must lie in the folder", name);
    }
    return names;
  }

  /// A folder that does not say how to prepare pictures is for text alone.
  std::optional<gguf::File> read_tower(const Document& config, const NamedTensors& tensors) {
    std::optional<gguf::File> projector;
    for (const char* name : {"preprocessor_config.json", "processor_config.json"}) {
      if (projector || !has(name)) continue;
      with_json(name, [&](const Document& own) {
        const Document processor = value_or(own, "image_processor", own);
        if (has_tower(config) && processor.contains("image_mean"))
          add_tower(projector.emplace(), config, processor, tensors);
      });
    }
    return projector;
  }

  void read_text_parts() {
    Document settings;
    if (has("tokenizer_config.json"))
      with_json("tokenizer_config.json", [&](const Document& own) { settings = own; });
    with_json("tokenizer.json", [&](const Document& own) { add_tokenizer(model_, own, settings); });
    if (has("chat_template.json"))
      with_json("chat_template.json", [&](const Document& own) {
        model_.set_texts("tokenizer.chat_template", {own.at("chat_template").get<std::string>()});
      });
    if (has("chat_template.jinja"))
      with_file("chat_template.jinja", [&](const Bytes& file) {
        model_.set_texts("tokenizer.chat_template", {std::string(file.view)});
      });
    with_json(has("generation_config.json") ? "generation_config.json" : "config.json",
              [&](const Document& own) {
                std::vector<int64_t> endings;
                for (const Document& token : member_of(own, "eos_token_id"))
                  endings.push_back(token.get<int64_t>());
                model_.set_integers("tokenizer.ending_ids", endings);
              });
  }

  std::filesystem::path folder_;
  gguf::File model_;
};

}  // namespace

Document parse_document(std::string_view text) {
  // Copying a value takes a frame of the stack for each level.
  constexpr int kMaxDepth = 100;
  int depth = 0;
  bool is_in_string = false;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '\\') {
      ++at;
    } else if (text[at] == '"') {
      is_in_string = !is_in_string;
    } else if (!is_in_string) {
      depth += text[at] == '[' || text[at] == '{' ? 1 : text[at] == ']' || text[at] == '}' ? -1 : 0;
    }
    if (depth > kMaxDepth) fail("it nests more than {} deep", kMaxDepth);
  }
  return Document::parse(text);
}

Checkpoint read_folder(const std::string& path) {
  return in_context(fmt::format("cannot read '{}'", path),
                    [&] { return FolderReader(path).read(); });
}

gguf::File read_adapter(const std::string& path, std::string_view architecture) {
  return in_context(fmt::format("cannot read '{}'", path),
                    [&] { return FolderReader(path).read_adapter(architecture); });
}

}  // namespace tw::hub
