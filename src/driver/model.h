#pragma once

#include <mutex>

#include "codegen/llvm/jit.h"
#include "driver/host.h"
#include "driver/module.h"

namespace tw {

/// A dense row-major array that someone else owns, shape and all.
struct TensorView {
  DType type;
  std::span<const int64_t> dims;
  void* data = nullptr;

  static TensorView of(const Tensor& tensor) {
    return {tensor.type(), tensor.dims(), tensor.data()};
  }
};

/// A module as loaded machine code with its prepared weights. Any number of threads may run it at
/// once.
class Model {
 public:
  /// Gives the model that serves these inputs.
  using Specializer = std::function<std::shared_ptr<const Model>(std::span<const TensorView>)>;

  explicit Model(const Module& module);
  /// A model that has no code of its own, because the values of some inputs fix a rank or an axis.
  Model(const Graph& signature, Specializer specializer);
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;
  ~Model() = default;

  const std::vector<Buffer>& inputs() const { return inputs_; }
  const std::vector<Buffer>& outputs() const { return outputs_; }
  const std::vector<CallInfo>& calls() const { return calls_; }
  /// These fail with the list of names that would do.
  size_t input_position(std::string_view name) const;
  size_t output_position(std::string_view name) const;
  /// Puts tensors in the order of the inputs.
  std::vector<TensorView> arrange(const std::vector<NamedTensor>& named) const;

  /// The model that would run in this one's place, or null.
  std::shared_ptr<const Model> variant_for(std::span<const TensorView> inputs) const;

  /// Takes one entry per input and output; an input without data is missing. Outputs without data
  /// are allocated. Nothing else is, once a call of this size has been made.
  void run(std::span<const TensorView> inputs, std::span<Tensor> outputs,
           std::vector<TracePoint>* points = nullptr) const;
  std::vector<NamedTensor> run(const std::vector<NamedTensor>& inputs) const;

 private:
  struct Weights : TwPages {
    Weights() : TwPages{} {}
    Weights(const Weights&) = delete;
    Weights& operator=(const Weights&) = delete;
    ~Weights() { tw_pages_release(this); }
  };

  void prepare(const Module& module);
  void check_arguments(std::span<const TensorView> inputs, std::span<const Tensor> outputs) const;

  std::vector<Buffer> inputs_;
  std::vector<Buffer> outputs_;
  std::vector<CallInfo> calls_;
  Specializer specializer_;
  int threads_ = 0;
  std::shared_ptr<TwPool> pool_;
  std::optional<LoadedCode> code_;
  TwEntry entry_ = nullptr;
  Weights weights_;
  mutable std::mutex mutex_;
  mutable std::vector<std::unique_ptr<CallContext>> idle_contexts_;
};

/// Whether two stretches of memory share a byte.
bool overlaps(const TensorView& a, const TensorView& b);

}  // namespace tw
