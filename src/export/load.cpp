// Runs an export through its C interface alone, which is what keeps old exports working.

#include "export/load.h"

#include <filesystem>

#include "execute/idle_list.h"
#include "export/description.h"
#include "runtime/library/tw_mymodel.h"
#include "support/error.h"
#include "support/library_copy.h"

namespace tw {

struct ExportedFunctions {
  ExportedFunctions(const std::string& path, const std::string& name)
      : file(path), prefix("tw_" + name + "_") {}

  template <class F>
  F find(const char* name, F /*declared*/) const {
    return reinterpret_cast<F>(file.symbol(prefix + name));
  }

  LibraryCopy file;
  std::string prefix;
  decltype(&tw_mymodel_info) info = find("info", decltype(info)());
  decltype(&tw_mymodel_load) load = find("load", decltype(load)());
  decltype(&tw_mymodel_unload) unload = find("unload", decltype(unload)());
  decltype(&tw_mymodel_create_context) create = find("create_context", decltype(create)());
  decltype(&tw_mymodel_destroy_context) destroy = find("destroy_context", decltype(destroy)());
  decltype(&tw_mymodel_run) run = find("run", decltype(run)());
};

namespace {

Interface interface_of(const TwInfo& info) {
  std::map<std::string, Var> symbols;
  const auto declare = [&](const TwValue& value) {
    Exprs shape;
    for (int32_t axis = 0; axis < value.rank; ++axis) {
      const char* name = value.dim_names[axis];
      shape.push_back(name == nullptr ? Expr(value.dims[axis])
                                      : symbols.emplace(name, make_size_var(name)).first->second);
    }
    return Buffer(value.name, type_of_code(value.type), shape);
  };
  return {map(std::span(info.inputs, static_cast<size_t>(info.input_count)), declare),
          map(std::span(info.outputs, static_cast<size_t>(info.output_count)), declare)};
}

TwArray to_array(const TensorView& view) {
  if (view.dims.size() > TW_MAX_RANK)
    fail("an export's arrays have at most {} dimensions", TW_MAX_RANK);
  TwArray array{view.data, static_cast<TwType>(type_code(view.type)),
                static_cast<int32_t>(view.dims.size())};
  std::ranges::copy(view.dims, array.dims);
  return array;
}

Tensor copy_of(const TwArray& array) {
  return TensorView{type_of_code(array.type), {array.dims, array.dims + array.rank}, array.data}
      .copy();
}

class ExportedModel : public Model {
 public:
  ExportedModel(std::shared_ptr<const ExportedFunctions> library, const std::string& weights,
                int threads)
      : Model(interface_of(*library->info())),
        library_(std::move(library)),
        model_(nullptr, library_->unload) {
    const TwOptions options{.threads = threads};
    tw_mymodel* loaded = nullptr;
    TwError error;
    if (library_->load(weights.c_str(), &options, &loaded, &error) != TW_OK)
      throw Error(error.message);
    model_.reset(loaded);
  }

 private:
  using Context = std::unique_ptr<tw_mymodel_context, decltype(ExportedFunctions::destroy)>;

  std::unique_ptr<Context> make_context() const {
    tw_mymodel_context* made = nullptr;
    TwError error;
    if (library_->create(model_.get(), &made, &error) != TW_OK) throw Error(error.message);
    return std::make_unique<Context>(made, library_->destroy);
  }

  void execute(std::span<const TensorView> given, std::span<Tensor> results,
               Trace* /*trace*/) const override {
    const auto context = contexts_.borrow([&] { return make_context(); });
    std::vector<TwArray> arrays =
        map(results, [](const Tensor& result) { return to_array(TensorView::of(result)); });
    TwError error;
    if (library_->run(context->get(), map(given, to_array).data(), arrays.data(), &error) != TW_OK)
      throw Error(error.message);
    for (size_t i = 0; i < results.size(); ++i) {
      if (results[i].data() == nullptr) results[i] = copy_of(arrays[i]);
    }
  }

  std::shared_ptr<const ExportedFunctions> library_;
  std::unique_ptr<tw_mymodel, decltype(ExportedFunctions::unload)> model_;
  mutable IdleList<Context> contexts_;
};

}  // namespace

ExportedLibrary::ExportedLibrary(const std::string& folder) : manifest_(read_manifest(folder)) {
  const Architecture host = Target::named("cpu").architecture;
  if (manifest_.architecture != host) {
    fail("'{}' is an export for {}, so it cannot run on this {} machine", folder,
         architecture_name(manifest_.architecture), architecture_name(host));
  }
  const std::filesystem::path path = std::filesystem::absolute(folder);
  folder_ = path;
  functions_ =
      std::make_shared<const ExportedFunctions>(path / manifest_.shared_library(), manifest_.name);
}

Interface ExportedLibrary::interface() const { return interface_of(*functions_->info()); }

bool ExportedLibrary::writes(size_t input) const {
  return functions_->info()->inputs[input].is_written != 0;
}

std::shared_ptr<Model> ExportedLibrary::load(int threads) const {
  return std::make_shared<ExportedModel>(
      functions_, std::filesystem::path(folder_) / manifest_.weights_file(), threads);
}

}  // namespace tw
