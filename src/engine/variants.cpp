#include "engine/variants.h"

#include <list>
#include <mutex>

#include "graph/builder.h"

namespace tw {
namespace {

constexpr size_t kMaxVariants = 16;
constexpr int64_t kMaxPinnedElements = 64;

using Inputs = std::span<const TensorView>;
using onnx::DeclaredShape;
using onnx::Specialization;

/// ONNX Runtime lets an array of one element stand for a scalar.
bool stands_for_scalar(const Buffer& declared, const TensorView& given) {
  return declared.rank() == 0 && !given.dims.empty() &&
         std::ranges::all_of(given.dims, [](int64_t extent) { return extent == 1; });
}

/// Gives each value that a name takes in one call a name of its own: n, n', n'' and so on.
class ExtentNames {
 public:
  DeclaredShape settle(DeclaredShape shape, std::span<const int64_t> dims) {
    for (size_t axis = 0; axis < std::min(shape.size(), dims.size()); ++axis) {
      auto* name = std::get_if<std::string>(&shape[axis]);
      if (name == nullptr || onnx::is_anonymous(*name)) continue;
      while (values_.try_emplace(*name, dims[axis]).first->second != dims[axis]) *name += '\'';
    }
    return shape;
  }

 private:
  std::map<std::string, int64_t> values_;
};

DeclaredShape as_declared(const Exprs& shape) {
  return map(shape, [](const Expr& extent) -> DeclaredShape::value_type {
    if (extent.as_int()) return *extent.as_int();
    return extent_name(extent);
  });
}

/// A model that has no code of its own.
class Variants : public Model {
 public:
  Variants(Interface interface, std::shared_ptr<const Model> usual,
           std::vector<onnx::ValueInfo> optional_inputs,
           std::vector<std::string> inputs_of_any_rank, VariantCompiler compiler)
      : Model(std::move(interface)),
        usual_(std::move(usual)),
        optional_inputs_(std::move(optional_inputs)),
        of_any_rank_(std::move(inputs_of_any_rank)),
        compiler_(std::move(compiler)) {
    std::map<Expr, Extent> first_uses;
    for (size_t input = 0; input < inputs().size(); ++input) {
      for (size_t axis = 0; axis < inputs()[input].rank(); ++axis) {
        const Expr& extent = inputs()[input]->shape[axis];
        const auto [first, is_new] = first_uses.try_emplace(extent, Extent{input, axis});
        if (!is_new && !extent.as_int())
          namesakes_.emplace_back(first->second, Extent{input, axis});
      }
    }
  }

  Device* device() const override { return usual_ ? usual_->device() : nullptr; }

  std::shared_ptr<const Model> variant_for(Inputs given) const override {
    check_inputs(given);
    std::vector<Tensor> results(outputs().size());
    return run_some_variant(given, results, nullptr);
  }

 private:
  struct Extent {
    size_t input = 0;
    size_t axis = 0;
  };

  struct Variant {
    Specialization special;
    std::shared_ptr<const Model> model;
  };

  void check_inputs(Inputs given) const override {
    for (size_t i = 0; i < inputs().size(); ++i) {
      TensorView view = given[i];
      if (stands_for_scalar(inputs()[i], view) || contains(of_any_rank_, inputs()[i]->name))
        view.dims = {};
      check_input(inputs()[i], view);
    }
  }

  void execute(Inputs given, std::span<Tensor> results, Trace* trace) const override {
    const auto run = [&] { run_some_variant(given, results, trace); };
    const auto clash = std::ranges::find_if(namesakes_, [&](const auto& pair) {
      return value_of(pair.first, given) != value_of(pair.second, given);
    });
    if (clash == namesakes_.end()) return run();
    // If the call fails, this is the likeliest cause.
    const auto& [first, second] = *clash;
    in_context(fmt::format("{} is {} in input '{}', but {} in '{}'",
                           extent_name(inputs()[first.input]->shape[first.axis]),
                           value_of(first, given), inputs()[first.input]->name,
                           value_of(second, given), inputs()[second.input]->name),
               run);
  }

  static int64_t value_of(const Extent& at, Inputs given) { return given[at.input].dims[at.axis]; }

  /// Returns the model that got to the end.
  std::shared_ptr<const Model> run_some_variant(Inputs given, std::span<Tensor> results,
                                                Trace* trace) const {
    Specialization special;
    std::vector<TensorView> present;
    Inputs arguments = given.first(inputs().size());
    if (!is_as_declared(given)) {
      special.shapes = declared_shapes(given);
      std::ranges::copy_if(given, std::back_inserter(present), &TensorView::data);
      arguments = present;
    }
    const auto is_callers = [](const Tensor& result) { return result.data() != nullptr; };
    const std::vector<Tensor> callers = std::ranges::any_of(results, is_callers)
                                            ? std::vector(results.begin(), results.end())
                                            : std::vector<Tensor>();
    while (true) {
      const bool is_usual = usual_ && special.shapes.empty() && special.verdicts.empty();
      std::shared_ptr<const Model> model = is_usual ? usual_ : find_or_compile(special, given);
      try {
        if (trace != nullptr) trace->model = model;
        model->run(arguments, results, trace);
        return model;
      } catch (const WrongGuess& wrong) {
        // Inside a loop, both answers may be wrong.
        if (!special.verdicts.emplace(wrong.guess.place, !wrong.guess.holds).second) throw;
        if (trace != nullptr) trace->points.clear();
        for (size_t i = 0; i < results.size(); ++i)
          results[i] = callers.empty() ? Tensor() : callers[i];
      }
    }
  }

  bool is_as_declared(Inputs given) const {
    for (size_t i = 0; i < inputs().size(); ++i) {
      if (given[i].dims.size() != inputs()[i].rank()) return false;
    }
    const auto agree = [&](const auto& pair) {
      return value_of(pair.first, given) == value_of(pair.second, given);
    };
    return of_any_rank_.empty() && std::ranges::all_of(namesakes_, agree) &&
           std::ranges::none_of(given.subspan(inputs().size()), &TensorView::data);
  }

  std::map<std::string, DeclaredShape> declared_shapes(Inputs given) const {
    std::map<std::string, DeclaredShape> shapes;
    ExtentNames names;
    for (size_t i = 0; i < inputs().size(); ++i) {
      const Buffer& input = inputs()[i];
      const std::span<const int64_t> dims = given[i].dims;
      shapes[input->name] = contains(of_any_rank_, input->name) ? DeclaredShape(dims.size(), "")
                            : stands_for_scalar(input, given[i])
                                ? DeclaredShape(dims.begin(), dims.end())
                                : names.settle(as_declared(input->shape), dims);
    }
    for (size_t i = 0; i < optional_inputs_.size(); ++i) {
      const onnx::ValueInfo& input = optional_inputs_[i];
      const TensorView& view = given[inputs().size() + i];
      if (view.data == nullptr) continue;
      shapes[input.name] = input.shape && !input.shape->empty()
                               ? names.settle(*input.shape, view.dims)
                               : DeclaredShape(view.dims.begin(), view.dims.end());
    }
    return shapes;
  }

  std::shared_ptr<const Model> find_or_compile(const Specialization& special, Inputs given) const {
    if (std::shared_ptr<const Model> model = look_up(special, given)) return model;
    // One compilation at a time, which holds up no call that needs none.
    const std::scoped_lock compiling(compiler_mutex_);
    if (std::shared_ptr<const Model> model = look_up(special, given)) return model;
    Variant variant = compile(special, given);
    const std::scoped_lock lock(list_mutex_);
    if (variants_.size() == kMaxVariants) variants_.pop_back();
    return variants_.emplace_front(std::move(variant)).model;
  }

  const TensorView& value_on_host(const std::string& name, Inputs given) const {
    const TensorView& view = given[input_position(name)];
    if (view.is_on_device)
      fail("input '{}' decides a shape, so it must be in the CPU's memory", name);
    return view;
  }

  std::shared_ptr<const Model> look_up(const Specialization& special, Inputs given) const {
    const auto is_given = [&](const auto& pinned) {
      const TensorView& view = value_on_host(pinned.first, given);
      const Tensor& value = pinned.second;
      return view.type == value.type() && std::ranges::equal(view.dims, value.dims()) &&
             std::memcmp(view.data, value.data(), value.byte_size()) == 0;
    };
    const std::scoped_lock lock(list_mutex_);
    const auto found = std::ranges::find_if(variants_, [&](const Variant& each) {
      return each.special.shapes == special.shapes && each.special.verdicts == special.verdicts &&
             std::ranges::all_of(each.special.values, is_given);
    });
    if (found == variants_.end()) return nullptr;
    variants_.splice(variants_.begin(), variants_, found);
    return found->model;
  }

  Variant compile(const Specialization& special, Inputs given) const {
    Variant variant{special};
    while (!variant.model) {
      try {
        variant.model = compiler_(variant.special);
      } catch (const NeedsInputValues& need) {
        for (const std::string& name : need.inputs) {
          const Tensor copy = value_on_host(name, given).copy();
          if (copy.size() > kMaxPinnedElements)
            fail("{}. '{}' has over {} elements", need.what(), name, kMaxPinnedElements);
          ensure(variant.special.values.emplace(name, copy).second,
                 "a pinned input is asked for again");
        }
      }
    }
    return variant;
  }

  std::shared_ptr<const Model> usual_;
  std::vector<onnx::ValueInfo> optional_inputs_;
  std::vector<std::string> of_any_rank_;
  /// The extents that share a name.
  std::vector<std::pair<Extent, Extent>> namesakes_;
  VariantCompiler compiler_;
  mutable std::mutex compiler_mutex_;
  mutable std::mutex list_mutex_;
  /// The most recently used comes first.
  mutable std::list<Variant> variants_;
};

}  // namespace

std::shared_ptr<Model> with_variants(Interface interface, std::shared_ptr<const Model> usual,
                                     std::vector<onnx::ValueInfo> optional_inputs,
                                     std::vector<std::string> inputs_of_any_rank,
                                     VariantCompiler compiler) {
  interface.optional_inputs = map(optional_inputs, std::mem_fn(&onnx::ValueInfo::name));
  return std::make_shared<Variants>(std::move(interface), std::move(usual),
                                    std::move(optional_inputs), std::move(inputs_of_any_rank),
                                    std::move(compiler));
}

}  // namespace tw
