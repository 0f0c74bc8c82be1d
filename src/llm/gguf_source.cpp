#include "llm/gguf_source.h"

#include <filesystem>

#include "cache/cache.h"
#include "import/families/decoder.h"
#include "import/gguf/formats.h"
#include "llm/speed.h"
#include "llm/text/chat_template.h"

namespace tw::llm {
namespace {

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

GgufSource::GgufSource(const std::string& path)
    : path_(path), file_(gguf::read_file(path)), absolute_path_(std::filesystem::absolute(path)) {}

const gguf::File& GgufSource::file() const {
  if (std::ranges::any_of(file_.parts(), is_cut_short))
    fail("'{}' has been overwritten since it was opened", path_);
  return file_;
}

families::Settings GgufSource::settings(const Options& options) const {
  if (!options.shapes.empty() || !options.ops.empty())
    fail("a GGUF file takes no shapes and no custom operators");
  return families::read_settings(file(), options.context);
}

std::shared_ptr<const Tokenizer> GgufSource::tokenizer(std::string_view chat_template) const {
  const std::string_view model = file().text("tokenizer.ggml.model", "none");
  return model == "none" || model == "no_vocab" ? nullptr
                                                : std::make_shared<Tokenizer>(file_, chat_template);
}

std::string_view GgufSource::chat_template(bool for_tools) const {
  const std::string_view usual = file().text("tokenizer.chat_template", "");
  return for_tools ? file().text("tokenizer.chat_template.tool_use", usual) : usual;
}

std::string GgufSource::name() const { return std::filesystem::path(path_).stem(); }

Report GgufSource::check(const Options& options) const {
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

Graph GgufSource::graph(const Options& options) const {
  return families::import_decoder(file(), settings(options));
}

std::optional<Digest> GgufSource::digest(const Options& options) const {
  // The context is no part of the graph, but it can choose between RoPE's factors.
  Digest all = digest_of_parts({"gguf", settings(options).is_context_long ? "long" : "short"});
  const std::vector<Bytes>& parts = file().parts();
  for (size_t part = 0; part < parts.size(); ++part)
    all = digest_of_parts(
        {all, cached_digest(gguf::path_of_part(path_, part, parts.size()), parts[part])});
  return all;
}

std::shared_ptr<const Model> GgufSource::load(const Options& options) const {
  require_cpu(options);
  std::shared_ptr<const Model> decoder =
      in_context(fmt::format("cannot run '{}'", path_), [&] { return Source::load(options); });
  for (const Bytes& part : file_.parts()) release_pages(part);
  return decoder;
}

std::vector<Benchmark> GgufSource::bench(const std::shared_ptr<const Model>& model,
                                         const Options& options, const GivenArguments& given,
                                         const BenchOptions& how) const {
  if (!given.arrays.empty() || !given.shapes.empty() || !given.numbers.empty())
    fail("a GGUF file takes no inputs");
  return measure_speed(model, settings(options), how);
}

SourcePtr open_gguf(const std::string& path) { return std::make_shared<GgufSource>(path); }

}  // namespace tw::llm
