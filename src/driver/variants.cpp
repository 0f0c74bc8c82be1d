#include "driver/variants.h"

#include <list>
#include <mutex>

#include "graph/builder.h"

namespace tw {
namespace {

constexpr size_t kMaxVariants = 16;
constexpr int64_t kMaxPinnedElements = 64;

/// A model that has no code of its own.
class OnDemandModel : public Model {
 public:
  OnDemandModel(const Graph& signature, VariantCompiler compiler)
      : Model({signature.inputs, signature.outputs}), compiler_(std::move(compiler)) {}

  std::shared_ptr<const Model> variant_for(std::span<const TensorView> inputs) const override {
    check_inputs(inputs);
    if (std::shared_ptr<const Model> model = look_up(inputs)) return model;
    // One compilation at a time, which holds up no call that needs none.
    const std::scoped_lock compiling(compiler_mutex_);
    if (std::shared_ptr<const Model> model = look_up(inputs)) return model;
    Variant variant = compile(inputs);
    const std::scoped_lock lock(list_mutex_);
    if (variants_.size() == kMaxVariants) variants_.pop_back();
    return variants_.emplace_front(std::move(variant)).model;
  }

 private:
  struct Variant {
    onnx::PinnedValues values;
    std::shared_ptr<const Model> model;
  };

  void execute(std::span<const TensorView> inputs, std::span<Tensor> outputs,
               std::vector<TracePoint>* points) const override {
    variant_for(inputs)->run(inputs, outputs, points);
  }

  std::shared_ptr<const Model> look_up(std::span<const TensorView> inputs) const {
    const auto is_given = [&](const auto& pinned) {
      const TensorView& given = inputs[input_position(pinned.first)];
      const Tensor& value = pinned.second;
      return std::ranges::equal(given.dims, value.dims()) &&
             std::memcmp(given.data, value.data(), value.byte_size()) == 0;
    };
    const std::scoped_lock lock(list_mutex_);
    const auto found = std::ranges::find_if(
        variants_, [&](const Variant& each) { return std::ranges::all_of(each.values, is_given); });
    if (found == variants_.end()) return nullptr;
    variants_.splice(variants_.begin(), variants_, found);
    return found->model;
  }

  Variant compile(std::span<const TensorView> inputs) const {
    Variant variant;
    while (!variant.model) {
      try {
        variant.model = compiler_(variant.values);
      } catch (const NeedsInputValues& need) {
        for (const std::string& name : need.inputs) {
          const TensorView& given = inputs[input_position(name)];
          const Tensor copy =
              Tensor::uninitialized(given.type, {given.dims.begin(), given.dims.end()});
          if (copy.size() > kMaxPinnedElements)
            fail("{}. '{}' has over {} elements", need.what(), name, kMaxPinnedElements);
          std::memcpy(copy.data(), given.data, copy.byte_size());
          ensure(variant.values.emplace(name, copy).second, "a pinned input is asked for again");
        }
      }
    }
    return variant;
  }

  VariantCompiler compiler_;
  mutable std::mutex compiler_mutex_;
  mutable std::mutex list_mutex_;
  /// The most recently used comes first.
  mutable std::list<Variant> variants_;
};

}  // namespace

std::shared_ptr<Model> compile_on_demand(const Graph& signature, VariantCompiler compiler) {
  return std::make_shared<OnDemandModel>(signature, std::move(compiler));
}

}  // namespace tw
