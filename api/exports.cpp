#include "convert.h"

namespace tilewright {
namespace {

void export_compiled(const detail::Handle& face, const std::filesystem::path& folder,
                     const ExportOptions& options) {
  guarded([&] {
    const tw::Compiled& compiled = compiled_in(face);
    tw::export_to(*compiled.source, compiled.options, folder, {options.targets, options.name});
  });
}

}  // namespace

void Model::export_to(const std::filesystem::path& folder, const ExportOptions& options) const {
  export_compiled(*this, folder, options);
}

void Kernel::export_to(const std::filesystem::path& folder, const ExportOptions& options) const {
  export_compiled(*this, folder, options);
}

Model load(const std::filesystem::path& folder, std::optional<int> threads) {
  return guarded([&] {
    const auto source = std::make_shared<tw::ExportSource>(folder);
    if (source->prototype() != nullptr)
      tw::fail("'{}' holds a kernel, so use load_kernel", folder.string());
    return compile_as<Model>(source, {.threads = threads});
  });
}

Kernel load_kernel(const std::filesystem::path& folder, std::optional<int> threads) {
  return guarded([&] {
    const auto source = std::make_shared<tw::ExportSource>(folder);
    if (source->prototype() == nullptr)
      tw::fail("'{}' holds a model, so use load", folder.string());
    return compile_as<Kernel>(source, {.threads = threads});
  });
}

}  // namespace tilewright
