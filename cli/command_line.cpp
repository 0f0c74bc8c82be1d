#include "command_line.h"

#include <charconv>
#include <filesystem>

#include "llm/checkpoint_source.h"

namespace tw::cli {
namespace {

bool is_file(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored);
}

std::pair<std::string, Dims> parse_shape(const std::string& text) {
  const size_t equals = text.rfind('=');
  const auto reject = [&] {
    fail("--shape takes a name and extents, as in image=1,3,224,224, but got '{}'", text);
  };
  if (equals == std::string::npos) reject();
  Dims dims;
  const char* end = text.data() + text.size();
  for (const char* at = text.data() + equals + 1; at < end;) {
    const auto [next, error] = std::from_chars(at, end, dims.emplace_back());
    if (error != std::errc() || (next != end && *next != ',' && *next != 'x')) reject();
    at = next + 1;
  }
  return {text.substr(0, equals), dims};
}

std::pair<std::string, Function> parse_op(const std::string& text) {
  const size_t equals = text.find('=');
  if (equals == std::string::npos)
    fail("--op takes an operator and a file, as in my.domain::Op=op.py, but got '{}'", text);
  const std::string place = text.substr(equals + 1);
  const size_t colon = is_file(place) ? std::string::npos : place.rfind(':');
  const std::string function = colon == std::string::npos ? "" : place.substr(colon + 1);
  return {text.substr(0, equals), read_function(place.substr(0, colon), function)};
}

}  // namespace

SourcePtr open_source(const CommandLine& args) {
  llm::CheckpointOptions checkpoint = args.language.checkpoint;
  for (const auto& [name, path] : read_adapters(args, false)) checkpoint.adapters.push_back(path);
  if (kind_of(args.model) == SourceKind::LanguageModel)
    return std::make_shared<llm::CheckpointSource>(args.model, checkpoint);
  if (checkpoint != llm::CheckpointOptions())
    fail("--quantize, --cache-type and --lora are for language models");
  return open(args.model, llm::open_checkpoint, args.function);
}

std::map<std::string, std::string> read_adapters(const CommandLine& args, bool takes_names) {
  std::map<std::string, std::string> paths;
  for (const std::string& text : args.adapters) {
    const size_t equals = is_file(text) ? std::string::npos : text.find('=');
    const std::string name =
        equals == std::string::npos ? llm::kUsualAdapter : text.substr(0, equals);
    if (!takes_names && (equals != std::string::npos || !paths.empty()))
      fail("only serve takes several adapters, or one with a name");
    if (!paths.emplace(name, text.substr(equals + 1)).second)
      fail("two adapters have the name '{}'. Give each its own, as in --lora NAME=PATH", name);
  }
  return paths;
}

Options read_options(const CommandLine& args) {
  Options options = args.options;
  for (const std::string& text : args.shapes) options.shapes.insert(parse_shape(text));
  for (const std::string& text : args.ops) options.ops.insert(parse_op(text));
  return options;
}

GivenArguments read_inputs(const CommandLine& args, const Source& source, const Options& options) {
  GivenArguments given{.shapes = options.shapes};
  for (const std::string& text : args.inputs) {
    const size_t equals = is_file(text) ? std::string::npos : text.find('=');
    const std::string value = text.substr(equals + 1);
    if (equals != std::string::npos && parse_number<double>(value) &&
        (source.prototype() != nullptr || !is_file(value))) {
      given.numbers[text.substr(0, equals)] = value;
      continue;
    }
    std::vector<NamedTensor> arrays = read_arrays(value);
    if (equals != std::string::npos) {
      if (arrays.size() != 1)
        fail("'{}' names one input, but the file has {} arrays", text, arrays.size());
      arrays[0].name = text.substr(0, equals);
    }
    given.arrays = concat(given.arrays, arrays);
  }
  return given;
}

}  // namespace tw::cli
