#include "driver/variants.h"

#include <list>

#include "graph/builder.h"

namespace tw {
namespace {

constexpr size_t kMaxVariants = 16;
constexpr int64_t kMaxPinnedElements = 64;

class VariantCache {
 public:
  VariantCache(const Graph& signature, VariantCompiler compiler)
      : names_(map(signature.inputs, [](const Buffer& input) { return input->name; })),
        compiler_(std::move(compiler)) {}

  std::shared_ptr<const Model> find(std::span<const TensorView> inputs) {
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

  std::shared_ptr<const Model> look_up(std::span<const TensorView> inputs) {
    const auto is_given = [&](const auto& pinned) {
      const TensorView& given = inputs[index_of(names_, pinned.first)];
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
          const TensorView& given = inputs[index_of(names_, name)];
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

  std::vector<std::string> names_;
  VariantCompiler compiler_;
  std::mutex compiler_mutex_;
  std::mutex list_mutex_;
  /// The most recently used comes first.
  std::list<Variant> variants_;
};

}  // namespace

std::shared_ptr<Model> compile_on_demand(const Graph& signature, VariantCompiler compiler) {
  const auto cache = std::make_shared<VariantCache>(signature, std::move(compiler));
  return std::make_shared<Model>(
      signature, [cache](std::span<const TensorView> inputs) { return cache->find(inputs); });
}

}  // namespace tw
