#include "export/library.h"

#include "codegen/llvm/assemble.h"
#include "compile/pipeline.h"
#include "execute/prepare.h"
#include "export/description.h"
#include "export/embedded.h"
#include "export/libraries.h"
#include "export/linker.h"
#include "export/manifest.h"
#include "export/templates.h"
#include "export/weights.h"
#include "ir/integer_products.h"
#include "ir/printer.h"
#include "ir/traverse.h"
#include "runtime/library/description.h"
#include "support/digest.h"
#include "support/error.h"

namespace tw {
namespace {

constexpr int64_t kPageBytes = 4096;

bool multiplies_integers(const Graph& graph) {
  bool found = false;
  const auto look = [&](const Expr& e) {
    const auto is_narrow = [](const Expr& factor) {
      return match_integer_factor(factor).has_value();
    };
    found |= is_dot(e.op()) || (e.op() == Op::Mul && std::ranges::all_of(e->args, is_narrow));
  };
  for (const Node& node : flatten_bodies(run_in_integers(graph)).nodes) {
    if (node.body() != nullptr) walk_exprs(*node.body(), look);
  }
  return found;
}

/// A library must be able to check its CPU, so "cpu" stands for the best level that this one has.
/// It asks for no instructions that the model has no use for.
Target portable(const Target& target, const Graph& graph) {
  if (!target.cpu.empty()) return target;
  const bool needs_dots = multiplies_integers(graph);
  for (const char* name : {"x86-64-v4-vnni", "x86-64-v4", "x86-64-v3-vnni", "x86-64-v3",
                           "aarch64-i8mm", "aarch64-dotprod", "aarch64"}) {
    try {
      Target level = Target::named(name);
      if (!needs_dots && !level.features.empty()) continue;
      level.threads = target.threads;
      level.require_runnable();
      return level;
    } catch (const Error&) {
      continue;
    }
  }
  fail("this CPU is older than any target of an export. Name one, such as x86-64-v3");
}

/// Each once, and the fastest first.
std::vector<Target> in_order_of_choice(const std::vector<Target>& wanted, const Graph& graph) {
  std::vector<Target> targets;
  for (const Target& given : wanted) {
    const Target target = portable(given, graph);
    if (target.architecture != wanted[0].architecture) {
      fail("one library cannot hold both '{}' and '{}'. Export once for each architecture",
           wanted[0].name, target.name);
    }
    if (std::ranges::count(targets, target.name, &Target::name) == 0) targets.push_back(target);
  }
  std::ranges::sort(targets, std::greater<>(), [](const Target& target) {
    return std::pair(target.shape.vector_bytes, target.features.size());
  });
  return targets;
}

std::string_view runtime_for(Architecture architecture) {
  const std::string_view name = architecture_name(architecture);
  const std::string_view bitcode = embedded_file(fmt::format("{}.bc", name));
  if (bitcode.empty()) {
    fail("this Tilewright cannot export for {}: it was built without a cross compiler's headers",
         name);
  }
  return bitcode;
}

/// The model's code and weights for each target, and where they lie.
struct LibraryParts {
  Description description;
  std::vector<std::string> objects;
  std::vector<Bytes> weights_file;
};

LibraryParts compile_for_each(const ExportContent& content, const std::vector<Target>& targets,
                              Description description) {
  LibraryParts all{std::move(description)};
  int64_t& size = all.description.weights_file_bytes = sizeof(TwWeightsHeader);
  std::map<std::string_view, int64_t> offsets;
  for (const Target& target : targets) {
    const size_t variant = all.description.variants.size();
    // No name in C has a dot, so these clash with nothing.
    const std::string prefix = fmt::format("tw_{}.{}.", all.description.name, variant);
    const Program program = prepare(
        build_program(
            content.graph, target,
            {.passes = content.passes, .prefix = prefix, .tuned = content.tuned_for(target)})
            .program);
    all.objects = concat(std::move(all.objects), program.objects);
    // Targets that pack alike share their weights.
    const Bytes weights = bytes_of(program.weights);
    const auto [place, is_new] = offsets.try_emplace(
        weights.view, program.weights.size() > 0 ? round_up(size, kPageBytes) : size);
    const int64_t offset = place->second;
    all.description.variants.push_back({target.name, run_symbol(prefix), offset});
    if (!is_new) continue;
    all.weights_file.push_back(Bytes::copy_of(std::string(static_cast<size_t>(offset - size), 0)));
    all.weights_file.push_back(weights);
    size = offset + program.weights.size();
  }
  if (!content.language_tables.empty()) {
    const int64_t offset = all.description.tables_offset = round_up(size, kPageBytes);
    all.weights_file.push_back(Bytes::copy_of(std::string(static_cast<size_t>(offset - size), 0)));
    all.weights_file.push_back(Bytes::copy_of(content.language_tables));
    size = offset + std::ssize(content.language_tables);
  }
  all.description.id =
      digest_of_parts(concat({all.objects.begin(), all.objects.end()},
                             map(all.weights_file, [](const Bytes& part) { return part.view; })));
  TwWeightsHeader header;
  all.description.id.copy(header.id, sizeof(header.id));
  all.weights_file.insert(all.weights_file.begin(),
                          Bytes::copy_of({reinterpret_cast<const char*>(&header), sizeof(header)}));
  return all;
}

/// Others see only the functions that the `header` declares.
std::string make_runtime(std::vector<std::string_view> modules, const Description& description,
                         Architecture architecture, const std::string& header) {
  const auto rename = [&](const std::string& symbol) {
    const bool is_public =
        symbol.starts_with("tw_mymodel_") && header.find(symbol + "(") != std::string::npos;
    return is_public ? std::optional(with_name(symbol, description.name)) : std::nullopt;
  };
  const std::string described = to_llvm(description);
  modules.emplace_back(described);
  return assemble(modules, architecture, rename);
}

}  // namespace

std::vector<FileContent> library_files(const ExportContent& content) {
  const auto& [name, graph, passes, prototype, targets, tuned_for, tables, language] = content;
  const std::vector<Target> choices = in_order_of_choice(targets, graph);
  const Architecture architecture = choices[0].architecture;
  const bool is_language_model = !tables.empty();
  std::vector modules = {runtime_for(architecture)};
  if (is_language_model)
    modules.push_back(
        embedded_file(fmt::format("{}_language.bc", architecture_name(architecture))));
  const std::string header = header_template(is_language_model);
  const Manifest manifest{name, architecture, map(choices, std::mem_fn(&Target::name)),
                          prototype ? to_script(prototype->header) : "", is_language_model};
  const LibraryParts parts = compile_for_each(
      content, choices,
      describe(name, graph, prototype ? prototype->signature : std::vector<Parameter>()));
  const std::string object = merge_objects(
      concat(parts.objects, {make_runtime(modules, parts.description, architecture, header)}));

  const std::string stem = "tw_" + name;
  const auto file = [](std::string file_name, std::string_view text) {
    return FileContent{std::move(file_name), {Bytes::copy_of(text)}};
  };
  return {{manifest.weights_file(), parts.weights_file},
          file(manifest.shared_library(),
               make_shared_library(object, architecture, manifest.shared_library(), stem + "_")),
          file("lib" + stem + ".a", make_archive(stem + ".o", object)),
          file(stem + ".h", with_name(header, name)),
          file(stem + "Config.cmake", with_name(embedded_file("Config.cmake.in"), name)),
          file("main.c", is_language_model ? with_name(embedded_file("chat.c.in"), name)
                                           : example_program(graph, name)),
          file(std::string(kManifestFile), to_json(manifest))};
}

}  // namespace tw
