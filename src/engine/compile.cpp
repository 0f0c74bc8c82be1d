#include "engine/compile.h"

#include "cache/cache.h"
#include "engine/recipe.h"
#include "engine/variants.h"
#include "execute/device_model.h"
#include "execute/native_model.h"
#include "graph/builder.h"
#include "graph/passes/passes.h"
#include "ir/printer.h"
#include "runtime/cpus.h"
#include "support/error.h"

namespace tw {
namespace {

/// Stands for all that `build_graph` depends on.
Digest digest_of_graph(const Digest& files, const CompileOptions& options,
                       const onnx::Specialization& special) {
  std::vector<std::string> parts = {files, options.winograd ? "winograd" : "direct"};
  for (const auto& [name, dims] : options.shapes)
    parts.insert(parts.end(), {"shape", name, format_dims(dims)});
  for (const auto& [name, func] : options.ops)
    parts.insert(parts.end(), {"operator", name, to_script(func)});
  for (const auto& [name, shape] : special.shapes) {
    parts.insert(parts.end(), {"declared", name});
    for (const auto& extent : shape) {
      parts.push_back(std::visit(
          [&](const auto& form) { return fmt::format("{} {}", extent.index(), form); }, extent));
    }
  }
  for (const auto& [place, holds] : special.verdicts)
    parts.push_back(fmt::format("verdict {} {}", place, holds));
  for (const auto& [name, value] : special.values) {
    parts.insert(parts.end(), {"value",
                               name,
                               format_dims(value.dims()),
                               {reinterpret_cast<const char*>(value.data()), value.byte_size()}});
  }
  return digest_of_parts({parts.begin(), parts.end()});
}

std::shared_ptr<Model> compile_variant(const onnx::ModelProto& source, const Recipe& recipe,
                                       const onnx::Specialization& special) {
  const Target target = make_target(recipe.options);
  const auto& origin = std::get<OnnxSource>(recipe.source);
  std::shared_ptr<Model> model = load_module(
      digest_of_graph(origin.digest(), recipe.options, special), target,
      [&] { return build_module(build_graph(source, recipe.options, special), target); });
  origin.release_pages();
  return model;
}

}  // namespace

Target make_target(const CompileOptions& options) {
  const int64_t threads = options.threads ? *options.threads : tw_available_cpus();
  if (threads < 1 || threads > kTwMaxThreads)
    fail("the number of threads must be from 1 to {}, but is {}", kTwMaxThreads, threads);
  Target target = Target::named(options.target);
  target.threads = static_cast<int>(threads);
  return target;
}

Graph build_graph(const onnx::ModelProto& source, const CompileOptions& options,
                  const onnx::Specialization& special) {
  return optimize(onnx::import_model(source, options.shapes, special, options.ops),
                  {options.winograd});
}

std::shared_ptr<Model> load_module(const Module& module) {
  if (module.target.gpu != nullptr)
    return load_on_device(*module.target.gpu, [&] { return module; });
  module.target.require_runnable();
  return load_program(make_program(module), module.target.threads);
}

std::shared_ptr<Model> load_module(const Digest& source, const Target& target,
                                   const std::function<Module()>& build) {
  if (target.gpu != nullptr) return load_on_device(*target.gpu, build);
  target.require_runnable();
  return load_program(cached_program(source, target, build), target.threads);
}

std::shared_ptr<Model> compile(const onnx::ModelProto& source, const CompileOptions& options) {
  const auto recipe = std::make_shared<const Recipe>(Recipe{OnnxSource(source), options});
  std::shared_ptr<const Model> usual;
  Interface interface;
  try {
    usual = compile_variant(source, *recipe, {});
    interface = usual->interface();
  } catch (const NeedsInputValues&) {
    const Graph signature = onnx::declared_signature(source, options.shapes);
    interface = {signature.inputs, signature.outputs};
  }
  std::shared_ptr<Model> model = with_variants(
      interface, usual, onnx::inputs_with_defaults(source),
      [=](const onnx::Specialization& special) {
        return compile_variant(std::get<OnnxSource>(recipe->source).parse(), *recipe, special);
      });
  model->recipe = recipe;
  return model;
}

}  // namespace tw
