#include "llm/checkpoint_source.h"

#include <filesystem>

#include "cache/cache.h"
#include "import/families/decoder.h"
#include "import/gguf/formats.h"
#include "import/gguf/quantize.h"
#include "llm/export/table_writer.h"
#include "llm/speed.h"
#include "llm/text/chat_template.h"
#include "runtime/cpus.h"

namespace tw::llm {
namespace {

bool is_folder(const std::string& path) {
  if (path.starts_with("hf://"))
    fail(
        "only the Python package downloads models. Give its command '{}' before any flag, or give "
        "a path",
        path);
  std::error_code ignored;
  return std::filesystem::is_directory(path, ignored);
}

CacheType cache_type_named(const std::string& name) {
  if (name != "f16" && name != "q8_0") fail("cache_type must be f16 or q8_0, but is '{}'", name);
  return name == "f16" ? CacheType::Halves : CacheType::Bytes;
}

void require_whole(const gguf::File& file) {
  for (const auto& [path, bytes] : file.parts()) {
    if (is_cut_short(bytes)) fail("'{}' has been overwritten since it was opened", path);
  }
}

Digest digest_with(Digest all, const gguf::File& file) {
  require_whole(file);
  for (const auto& [path, bytes] : file.parts())
    all = digest_of_parts({all, cached_digest(path, bytes)});
  return all;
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

CheckpointSource::CheckpointSource(const std::string& path, CheckpointOptions options)
    : path_(path),
      options_(std::move(options)),
      files_(is_folder(path) ? hub::read_folder(path) : hub::Checkpoint{gguf::read_file(path)}),
      absolute_path_(std::filesystem::absolute(path)) {
  if (options_.quantize)
    gguf::quantize_matrices(files_.model, *options_.quantize,
                            static_cast<int>(tw_available_cpus()));
  for (const std::string& adapter : options_.adapters)
    adapters_.push_back(is_folder(adapter)
                            ? hub::read_adapter(adapter, file().text("general.architecture"))
                            : gguf::read_file(adapter));
  if (options_.projector) files_.projector = gguf::read_file(*options_.projector);
  if (files_.projector)
    tower_ =
        in_context(fmt::format("cannot take pictures with '{}'", options_.projector.value_or(path)),
                   [&] { return families::read_tower_settings(*files_.projector); });
}

const gguf::File& CheckpointSource::file() const {
  require_whole(files_.model);
  return files_.model;
}

std::shared_ptr<const Model> CheckpointSource::load_tower(const Options& options) const {
  const gguf::File& projector = files_.projector.value();
  return load_graph([&] { return families::import_tower(projector, tower_.value()); },
                    make_target(options), build_options(options),
                    digest_with("tower", options_.projector ? projector : file()));
}

families::Settings CheckpointSource::settings(const Options& options) const {
  if (!options.shapes.empty() || !options.ops.empty())
    fail("a GGUF file takes no shapes and no custom operators");
  families::Settings found = families::read_settings(file(), options.context);
  found.cache_type = cache_type_named(options_.cache_type);
  found.adapters = std::ssize(adapters_);
  if (!tower_) return found;
  if (tower_->width != found.width)
    fail("the projector is for a model of width {}, not {}", tower_->width, found.width);
  found.feature_levels = tower_->levels;
  return found;
}

std::shared_ptr<const Tokenizer> CheckpointSource::tokenizer(std::string_view chat_template) const {
  const std::string_view model = file().text("tokenizer.ggml.model", "none");
  return model == "none" || model == "no_vocab"
             ? nullptr
             : std::make_shared<Tokenizer>(file(), chat_template);
}

std::string_view CheckpointSource::chat_template(bool for_tools) const {
  if (options_.chat_template) return *options_.chat_template;
  const std::string_view usual = file().text("tokenizer.chat_template", "");
  return for_tools ? file().text("tokenizer.chat_template.tool_use", usual) : usual;
}

std::string CheckpointSource::name() const {
  const std::filesystem::path whole =
      std::filesystem::path(absolute_path_ + "/").lexically_normal().parent_path();
  if (files_.model.parts()[0].path == path_) return whole.stem();
  if (whole.parent_path().filename() != "snapshots") return whole.filename();
  // The hub's cache has "models--OWNER--NAME/snapshots/COMMIT".
  const std::string repository = whole.parent_path().parent_path().filename();
  return repository.substr(repository.rfind("--") + 2);
}

Report CheckpointSource::check(const Options& options) const {
  Report report;
  report.attempt([&] { graph(options); });
  bool has_tokenizer = false;
  report.attempt([&] { has_tokenizer = tokenizer(chat_template()) != nullptr; });
  report.attempt([&] {
    const families::Settings found = settings(options);
    report.notes = {fmt::format("architecture: {}, {} layers of width {}", found.architecture,
                                found.layers, found.width),
                    "weights: " + describe_weights(file()),
                    fmt::format("context: {} tokens", found.context),
                    fmt::format("vocabulary: {} tokens{}", found.vocabulary,
                                has_tokenizer ? "" : ", without a tokeniser"),
                    "chat template: " + describe_template(chat_template(true))};
    if (tower_) report.notes.emplace_back("pictures: yes");
  });
  return report;
}

Graph CheckpointSource::graph(const Options& options) const {
  return families::import_decoder(file(), settings(options), adapters_);
}

std::optional<Digest> CheckpointSource::digest(const Options& options) const {
  // The context is no part of the graph, but it can choose between RoPE's factors.
  const families::Settings found = settings(options);
  Digest all = digest_of_parts({"gguf", options_.quantize.value_or(""), options_.cache_type,
                                found.is_context_long ? "long" : "short",
                                std::to_string(found.feature_levels)});
  for (const gguf::File& adapter : adapters_) all = digest_with(all, adapter);
  return digest_with(all, file());
}

void CheckpointSource::add_to_export(ExportContent& content, const Options& options) const {
  if (options_.are_adapters_named)
    fail("an export cannot choose among adapters by name. Give one, without a name");
  families::Settings own = settings(options);
  if (own.adapters > 1) fail("an export takes one adapter at most, which it always applies");
  const std::shared_ptr<const Tokenizer> words = tokenizer(chat_template());
  if (content.targets.at(0).gpu == nullptr) {
    content.language_tables = write_tables(own, words.get(), chat_template());
  } else {
    own.is_for_one_text = true;
    own.feature_levels = 0;
    LanguageFacts& facts =
        content.language.emplace(LanguageFacts{own.context, own.vocabulary, kCachePage});
    for (Token token = 0; words && token < words->size(); ++token) {
      if (words->ends_text(token)) facts.end_tokens.push_back(token);
    }
  }
  content.graph = families::import_decoder(file(), own, adapters_);
}

std::shared_ptr<const Model> CheckpointSource::load(const Options& options) const {
  std::shared_ptr<const Model> decoder =
      in_context(fmt::format("cannot run '{}'", path_), [&] { return Source::load(options); });
  for (const gguf::FilePart& part : files_.model.parts()) release_pages(part.bytes);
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
