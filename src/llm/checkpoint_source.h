#pragma once

#include "engine/engine.h"
#include "import/families/settings.h"
#include "import/families/vision.h"
#include "import/hub/folder.h"
#include "llm/text/tokenizer.h"

namespace tw::llm {

/// What goes into a decoder besides its own file.
struct CheckpointOptions {
  /// "q8_0" or "q4_k", for a model in floats.
  std::optional<std::string> quantize = {};
  /// "f16" or "q8_0".
  std::string cache_type = "f16";
  /// The GGUF file with the tower for pictures. A folder has its own.
  std::optional<std::string> projector = {};
  /// LoRA's GGUF files, or PEFT's folders.
  std::vector<std::string> adapters = {};
  /// Jinja, in place of the file's.
  std::optional<std::string> chat_template = {};
  /// Whether a call runs without an adapter unless it asks for one.
  bool are_adapters_named = false;

  bool operator==(const CheckpointOptions&) const = default;
};

/// A GGUF file, or a folder as transformers saves one. Its graph is the decoder, which a Scheduler
/// calls.
class CheckpointSource : public Source {
 public:
  explicit CheckpointSource(const std::string& path, CheckpointOptions options = {});

  const std::string& absolute_path() const { return absolute_path_; }
  /// Fails if the file has been cut short since it was opened.
  const gguf::File& file() const;
  families::Settings settings(const Options& options) const;
  /// Null if the file has none.
  std::shared_ptr<const Tokenizer> tokenizer(std::string_view chat_template) const;
  /// Empty if the file has none. Some have another for chats with tools.
  std::string_view chat_template(bool for_tools = false) const;
  /// For a model that takes pictures.
  const std::optional<families::TowerSettings>& tower() const { return tower_; }
  std::shared_ptr<const Model> load_tower(const Options& options) const;

  SourceKind kind() const override { return SourceKind::LanguageModel; }
  std::string name() const override;
  Report check(const Options& options) const override;
  Graph graph(const Options& options) const override;
  std::optional<Digest> digest(const Options& options) const override;
  void add_to_export(ExportContent& content, const Options& options) const override;
  std::shared_ptr<const Model> load(const Options& options) const override;
  std::vector<Benchmark> bench(const std::shared_ptr<const Model>& model, const Options& options,
                               const GivenArguments& given, const BenchOptions& how) const override;

 private:
  std::string path_;
  CheckpointOptions options_;
  hub::Checkpoint files_;
  std::vector<gguf::File> adapters_;
  std::optional<families::TowerSettings> tower_;
  std::string absolute_path_;
};

/// For `tw::open`.
SourcePtr open_checkpoint(const std::string& path);

}  // namespace tw::llm
