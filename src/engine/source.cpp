#include "engine/source.h"

#include "cache/cache.h"
#include "device/device.h"
#include "engine/tuned.h"
#include "execute/gpu/device_model.h"
#include "execute/native_model.h"
#include "execute/prepare.h"
#include "graph/builder.h"

namespace tw {
namespace {

/// What a GPU's compiler made is kept as a program of one object.
std::string cached_image(const Digest& key, const std::function<std::string()>& make) {
  return cached_program(
             key, [&] { return Program{.objects = {make()}, .weights = allocate_weights(0)}; })
      .objects.at(0);
}

}  // namespace

Digest digest_of_tensor(const Tensor& value) {
  return digest_of_parts({value.type().name(),
                          format_dims(value.dims()),
                          {reinterpret_cast<const char*>(value.data()), value.byte_size()}});
}

std::optional<Digest> Source::digest(const Options& /*options*/) const { return std::nullopt; }

void Source::add_to_export(ExportContent& content, const Options& options) const {
  try {
    content.graph = graph(options);
  } catch (const NeedsInputValues& need) {
    fail("the model cannot be exported, since it needs the compiler when it runs: {}", need.what());
  }
}

std::shared_ptr<const Model> Source::load(const Options& options) const {
  return load_graph([&] { return graph(options); }, make_target(options), build_options(options),
                    digest(options));
}

std::vector<Benchmark> Source::bench(const std::shared_ptr<const Model>& model,
                                     const Options& /*options*/, const GivenArguments& given,
                                     const BenchOptions& how) const {
  return {benchmark(*model, with_random_inputs(bind_arguments(*model, prototype(), given)), how)};
}

BuildOptions Source::build_options(const Options& options) const {
  BuildOptions how{.tuned = options.tuned};
  how.tuned.merge(stored_settings(make_target(options)));
  if (prototype() == nullptr) how.passes = GraphOptions{options.winograd};
  return how;
}

std::shared_ptr<const Model> load_graph(const std::function<Graph()>& import, const Target& target,
                                        const BuildOptions& options,
                                        const std::optional<Digest>& digest) {
  Target own = target;
  std::optional<Gpu> actual;
  if (target.gpu != nullptr) {
    own.gpu = &actual.emplace(Device::open(*target.gpu).refine(*target.gpu));
  } else {
    target.require_runnable();
  }
  BuildOptions how = options;
  if (digest) how.code_cache = cached_code;
  const auto build = [&] {
    // The graph and the kernels are freed before the weights take their memory.
    Program program = build_program(import(), own, how).program;
    return prepare(std::move(program));
  };
  const char* algorithm = options.passes && options.passes->winograd ? "winograd" : "direct";
  Program program = digest
                        ? cached_program(digest_of_parts({*digest, algorithm, describe_machine(own),
                                                          to_text(options.tuned)}),
                                         build)
                        : build();
  return target.gpu != nullptr ? load_on_device(program, *target.gpu, cached_image)
                               : load_program(std::move(program), target.threads);
}

}  // namespace tw
