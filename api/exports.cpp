#include "convert.h"
#include "export/export.h"
#include "export/load.h"

namespace tilewright {

void Model::export_to(const std::filesystem::path& folder, const ExportOptions& options) const {
  guarded([&] {
    tw::write_export(*Access::unwrap<tw::Model>(*this).recipe, folder,
                     {options.targets, options.name});
  });
}

void Kernel::export_to(const std::filesystem::path& folder, const ExportOptions& options) const {
  Access::wrap<Model>(guarded([&] {
    return Access::unwrap<tw::CompiledFunction>(*this).model();
  })).export_to(folder, options);
}

Model load(const std::filesystem::path& folder, std::optional<int> threads) {
  return guarded([&] {
    const tw::LoadedExport loaded = tw::load_export(folder, threads);
    if (loaded.prototype) tw::fail("'{}' holds a kernel, so use load_kernel", folder.string());
    return Access::wrap<Model>(loaded.model);
  });
}

Kernel load_kernel(const std::filesystem::path& folder, std::optional<int> threads) {
  return guarded([&] {
    const tw::LoadedExport loaded = tw::load_export(folder, threads);
    if (!loaded.prototype) tw::fail("'{}' holds a model, so use load", folder.string());
    return Access::wrap<Kernel>(
        std::make_shared<tw::CompiledFunction>(loaded.model, loaded.signature));
  });
}

}  // namespace tilewright
