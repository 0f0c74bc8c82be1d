// Runs an export through its C interface alone, which is what keeps old exports working.

#include "export/load.h"

#include <filesystem>

#include "execute/idle_list.h"
#include "export/description.h"
#include "export/manifest.h"
#include "runtime/library/tw_mymodel.h"
#include "support/error.h"
#include "support/library_copy.h"

namespace tw {
namespace {

/// The functions of an exported library.
struct Library {
  Library(const std::string& path, const std::string& name)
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
  Tensor tensor =
      Tensor::uninitialized(type_of_code(array.type), {array.dims, array.dims + array.rank});
  std::memcpy(tensor.data(), array.data, tensor.byte_size());
  return tensor;
}

class ExportedModel : public Model {
 public:
  ExportedModel(std::shared_ptr<const Library> library, const std::string& weights, int threads)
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
  using Context = std::unique_ptr<tw_mymodel_context, decltype(Library::destroy)>;

  std::unique_ptr<Context> make_context() const {
    tw_mymodel_context* made = nullptr;
    TwError error;
    if (library_->create(model_.get(), &made, &error) != TW_OK) throw Error(error.message);
    return std::make_unique<Context>(made, library_->destroy);
  }

  void execute(std::span<const TensorView> given, std::span<Tensor> results,
               std::vector<TracePoint>* /*points*/) const override {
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

  std::shared_ptr<const Library> library_;
  std::unique_ptr<tw_mymodel, decltype(Library::unload)> model_;
  mutable IdleList<Context> contexts_;
};

}  // namespace

LoadedExport load_export(const std::string& folder, std::optional<int64_t> threads) {
  const Manifest manifest = read_manifest(folder);
  const CompileOptions options{.threads = threads};
  const Target host = make_target(options);
  if (manifest.architecture != host.architecture) {
    fail("'{}' is an export for {}, so it cannot run on this {} machine", folder,
         architecture_name(manifest.architecture), architecture_name(host.architecture));
  }
  const std::filesystem::path path = std::filesystem::absolute(folder);
  const auto library =
      std::make_shared<const Library>(path / manifest.shared_library(), manifest.name);
  LoadedExport loaded{
      std::make_shared<ExportedModel>(library, path / manifest.weights_file(), host.threads),
      manifest.prototype};
  loaded.model->recipe = std::make_shared<const Recipe>(Recipe{ExportSource{path}, options});
  if (!manifest.prototype) return loaded;
  loaded.signature = signature_of(*manifest.prototype);
  if (loaded.signature.size() != loaded.model->inputs().size())
    fail("'{}' is not a usable export: its library belongs to another kernel", folder);
  for (size_t i = 0; i < loaded.signature.size(); ++i)
    loaded.signature[i].is_output = library->info()->inputs[i].is_written != 0;
  return loaded;
}

}  // namespace tw
