#pragma once

#include "engine/engine.h"
#include "import/families/settings.h"
#include "llm/text/tokenizer.h"

namespace tw::llm {

/// A GGUF file, or a folder as transformers saves one. Its graph is the decoder, which a Scheduler
/// calls.
class CheckpointSource : public Source {
 public:
  explicit CheckpointSource(const std::string& path, std::optional<std::string> quantize = {});

  const std::string& absolute_path() const { return absolute_path_; }
  /// Fails if the file has been cut short since it was opened.
  const gguf::File& file() const;
  families::Settings settings(const Options& options) const;
  /// Null if the file has none.
  std::shared_ptr<const Tokenizer> tokenizer(std::string_view chat_template) const;
  /// Empty if the file has none. Some have another for chats with tools.
  std::string_view chat_template(bool for_tools = false) const;

  SourceKind kind() const override { return SourceKind::LanguageModel; }
  std::string name() const override;
  Report check(const Options& options) const override;
  Graph graph(const Options& options) const override;
  std::optional<Digest> digest(const Options& options) const override;
  std::shared_ptr<const Model> load(const Options& options) const override;
  std::vector<Benchmark> bench(const std::shared_ptr<const Model>& model, const Options& options,
                               const GivenArguments& given, const BenchOptions& how) const override;

 private:
  std::string path_;
  gguf::File file_;
  std::string absolute_path_;
  std::optional<std::string> quantize_;
};

/// For `tw::open`.
SourcePtr open_checkpoint(const std::string& path);

}  // namespace tw::llm
