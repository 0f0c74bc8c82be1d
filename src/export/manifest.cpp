#include "export/manifest.h"

#include <filesystem>
#include <nlohmann/json.hpp>

#include "runtime/library/tw_mymodel.h"
#include "support/error.h"
#include "support/files.h"

namespace tw {
namespace {

using Json = nlohmann::json;

Manifest from_json(const Json& json) {
  if (const Json& format = json.at("format"); format != TW_EXPORT_FORMAT) {
    fail("its format is {}, and this version of Tilewright reads format {}", format.dump(),
         TW_EXPORT_FORMAT);
  }
  Manifest manifest{.name = json.at("name"), .targets = json.at("targets")};
  if (manifest.name.find_first_of(std::string_view("/\0", 2)) != std::string::npos)
    fail("its name is not that of a file");
  manifest.architecture = Target::named(json.at("targets").at(0).get<std::string>()).architecture;
  if (manifest.architecture == Architecture::Wasm)
    fail("it holds WebAssembly for a browser or node. Compile the model instead");
  manifest.prototype = json.value("prototype", "");
  if (json.contains("language_model"))
    fail(
        "it holds a language model, which only C can call. Give LanguageModel the file that it was "
        "made from");
  return manifest;
}

}  // namespace

std::string_view architecture_name(Architecture architecture) {
  return architecture == Architecture::X86 ? "x86_64" : "aarch64";
}

std::string to_json(const Manifest& manifest) {
  Json json = {{"format", TW_EXPORT_FORMAT}, {"name", manifest.name}};
  json["targets"] = manifest.targets;
  if (!manifest.prototype.empty()) json["prototype"] = manifest.prototype;
  if (manifest.is_language_model) json["language_model"] = true;
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

Manifest read_manifest(const std::string& folder) {
  const std::filesystem::path path = std::filesystem::path(folder) / kManifestFile;
  if (std::error_code ignored;
      !exists(path, ignored) && exists(path.parent_path() / "plan.json", ignored))
    fail("'{}' holds GPU source for another program to run. Compile the model instead", folder);
  try {
    return from_json(Json::parse(map_file(path).view));
  } catch (const Json::exception& error) {
    fail("'{}' is not a usable export: its {} is damaged: {}", folder, kManifestFile, error.what());
  } catch (const Error& error) {
    fail("'{}' is not a usable export: {}", folder, error.what());
  }
}

}  // namespace tw
