#include "import/hub/folder.h"

#include <filesystem>
#include <set>

#include "import/hub/parts.h"
#include "support/error.h"

namespace tw::hub {
namespace {

class FolderReader {
 public:
  explicit FolderReader(std::filesystem::path folder) : folder_(std::move(folder)) {}

  gguf::File read() {
    bool is_tied = false;
    with_json("config.json", [&](const Document& config) {
      add_config(model_, config);
      is_tied = value_or(config, "tie_word_embeddings", false);
    });
    NamedTensors tensors;
    for (const std::string& name : weight_files())
      with_file(name, [&](const Bytes& file) { read_safetensors(file, tensors); });
    add_tensors(model_, tensors, is_tied);
    if (has("tokenizer.json")) read_text_parts();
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

  void read_text_parts() {
    Document settings;
    if (has("tokenizer_config.json"))
      with_json("tokenizer_config.json", [&](const Document& own) { settings = own; });
    with_json("tokenizer.json", [&](const Document& own) { add_tokenizer(model_, own, settings); });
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

gguf::File read_folder(const std::string& path) {
  return in_context(fmt::format("cannot read '{}'", path),
                    [&] { return FolderReader(path).read(); });
}

}  // namespace tw::hub
