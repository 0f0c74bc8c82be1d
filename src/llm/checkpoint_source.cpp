#include "llm/checkpoint_source.h"

#include <filesystem>

#include "cache/cache.h"
#include "import/families/decoder.h"
#include "import/gguf/formats.h"
#include "import/gguf/quantize.h"
#include "import/hub/folder.h"
#include "llm/speed.h"
#include "llm/text/chat_template.h"
#include "runtime/cpus.h"

namespace tw::llm {
namespace {

gguf::File read_checkpoint(const std::string& path) {
  if (path.starts_with("hf://"))
    fail(
        "only the Python package downloads models. Give its command '{}' before any flag, or give "
        "a path",
        path);
  std::error_code ignored;
  return std::filesystem::is_directory(path, ignored) ? hub::read_folder(path)
                                                      : gguf::read_file(path);
}

void require_cpu(const Options& options) {
  if (make_target(options).gpu != nullptr)
    fail("language models run on CPUs only, not on '{}'", options.target);
}

std::string describe_weights(const gguf::File& file) {
  std::map<std::uint32_t, double> counts;
  for (const auto& [name, tensor] : file.tensors())
    counts[tensor.type] += static_cast<double>(checked_byte_size(kUInt8, tensor.dims));
  return join(map(counts, [](const auto& entry) {
    return fmt::format("{:.2f} million in {}", entry.second / 1e6, gguf::type_name(entry.first));
  }));
}

/// A template that cannot run blocks only chats.
std::string describe_template(std::string_view source) {
  if (source.empty()) return "none";
  try {
    return ChatTemplate(source, {}).reads("tools") ? "with tools" : "without tools";
  } catch (const Error& error) {
    return fmt::format("cannot run ({})", error.what());
  }
}

}  // namespace

CheckpointSource::CheckpointSource(const std::string& path, std::optional<std::string> quantize)
    : path_(path),
      file_(read_checkpoint(path)),
      absolute_path_(std::filesystem::absolute(path)),
      quantize_(std::move(quantize)) {
  if (quantize_) gguf::quantize_matrices(file_, *quantize_, static_cast<int>(tw_available_cpus()));
}

const gguf::File& CheckpointSource::file() const {
  for (const auto& [path, bytes] : file_.parts()) {
    if (is_cut_short(bytes)) fail("'{}' has been overwritten since it was opened", path);
  }
  return file_;
}

families::Settings CheckpointSource::settings(const Options& options) const {
  if (!options.shapes.empty() || !options.ops.empty())
    fail("a GGUF file takes no shapes and no custom operators");
  return families::read_settings(file(), options.context);
}

std::shared_ptr<const Tokenizer> CheckpointSource::tokenizer(std::string_view chat_template) const {
  const std::string_view model = file().text("tokenizer.ggml.model", "none");
  return model == "none" || model == "no_vocab" ? nullptr
                                                : std::make_shared<Tokenizer>(file_, chat_template);
}

std::string_view CheckpointSource::chat_template(bool for_tools) const {
  const std::string_view usual = file().text("tokenizer.chat_template", "");
  return for_tools ? file().text("tokenizer.chat_template.tool_use", usual) : usual;
}

std::string CheckpointSource::name() const {
  const std::filesystem::path whole =
      std::filesystem::path(absolute_path_ + "/").lexically_normal().parent_path();
  if (file_.parts()[0].path == path_) return whole.stem();
  if (whole.parent_path().filename() != "snapshots") return whole.filename();
  // The hub's cache has "models--OWNER--NAME/snapshots/COMMIT".
  const std::string repository = whole.parent_path().parent_path().filename();
  return repository.substr(repository.rfind("--") + 2);
}

Report CheckpointSource::check(const Options& options) const {
  Report report;
  report.attempt([&] { require_cpu(options); });
  report.attempt([&] { graph(options); });
  bool has_tokenizer = false;
  report.attempt([&] { has_tokenizer = tokenizer(chat_template()) != nullptr; });
  report.attempt([&] {
    const families::Settings found = settings(options);
    report.notes = {fmt::format("architecture: {}, {} layers of width {}", found.architecture,
                                found.layers, found.width),
                    "weights: " + describe_weights(file_),
                    fmt::format("context: {} tokens", found.context),
                    fmt::format("vocabulary: {} tokens{}", found.vocabulary,
                                has_tokenizer ? "" : ", without a tokeniser"),
                    "chat template: " + describe_template(chat_template(true))};
  });
  return report;
}

Graph CheckpointSource::graph(const Options& options) const {
  return families::import_decoder(file(), settings(options));
}

std::optional<Digest> CheckpointSource::digest(const Options& options) const {
  // The context is no part of the graph, but it can choose between RoPE's factors.
  Digest all = digest_of_parts(
      {"gguf", quantize_.value_or(""), settings(options).is_context_long ? "long" : "short"});
  for (const auto& [path, bytes] : file().parts())
    all = digest_of_parts({all, cached_digest(path, bytes)});
  return all;
}

std::shared_ptr<const Model> CheckpointSource::load(const Options& options) const {
  require_cpu(options);
  std::shared_ptr<const Model> decoder =
      in_context(fmt::format("cannot run '{}'", path_), [&] { return Source::load(options); });
  for (const gguf::FilePart& part : file_.parts()) release_pages(part.bytes);
  return decoder;
}

std::vector<Benchmark> CheckpointSource::bench(const std::shared_ptr<const Model>& model,
                                               const Options& options, const GivenArguments& given,
                                               const BenchOptions& how) const {
  if (!given.arrays.empty() || !given.shapes.empty() || !given.numbers.empty())
    fail("a GGUF file takes no inputs");
  return measure_speed(model, settings(options), how);
}

SourcePtr open_checkpoint(const std::string& path) {
  return std::make_shared<CheckpointSource>(path);
}

}  // namespace tw::llm
