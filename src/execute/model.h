#pragma once

#include <atomic>
#include <chrono>
#include <span>

#include "program/interface.h"
#include "support/tensor.h"

namespace tw {

/// A dense row-major array that someone else owns, shape and all.
struct TensorView {
  DType type;
  std::span<const int64_t> dims;
  void* data = nullptr;
  /// If so, `data` is memory on the model's device.
  bool is_on_device = false;
  /// Whether it is the executor's own, and lasts from call to call.
  bool is_state = false;

  static TensorView of(const Tensor& tensor) {
    return {tensor.type(), tensor.dims(), tensor.data()};
  }
  /// The same elements in memory of their own.
  Tensor copy() const;
};

class Device;
class Model;

/// When the kernel of the call with this tag started.
struct TracePoint {
  int64_t tag = 0;
  std::chrono::steady_clock::time_point time;
};

/// What a profiled call leaves, and where another thread can see how far it is.
struct Trace {
  std::vector<TracePoint> points;
  /// The variant that ran, if the tags are its own.
  std::shared_ptr<const Model> model;
  /// The call that is running, and the stage of its kernel, or -1. Compiled code writes the stage.
  std::atomic<int64_t> tag = -1;
  int64_t stage = -1;

  void start_kernel(int64_t call) {
    std::atomic_ref(stage).store(-1, std::memory_order_relaxed);
    tag = call;
    points.push_back({call, std::chrono::steady_clock::now()});
  }
};

/// Something that runs on tensors. Any number of threads may run it at once.
class Model {
 public:
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;
  virtual ~Model() = default;

  const Interface& interface() const { return interface_; }
  const std::vector<Buffer>& inputs() const { return interface_.inputs; }
  const std::vector<Buffer>& outputs() const { return interface_.outputs; }
  const std::vector<CallInfo>& calls() const { return interface_.calls; }
  /// Optional inputs count too, and come last.
  size_t input_count() const { return inputs().size() + interface_.optional_inputs.size(); }
  /// These fail with the list of names that would do.
  size_t input_position(std::string_view name) const;
  size_t output_position(std::string_view name) const;
  /// Puts tensors in the order of the inputs.
  std::vector<TensorView> arrange(const std::vector<NamedTensor>& named) const;

  /// Whether the memory given for an output is clear of the inputs and of the earlier outputs, or
  /// is exactly that of an input which it updates in place.
  bool may_write(size_t output, std::span<const TensorView> inputs,
                 std::span<const Tensor> outputs) const;

  /// Null if it runs on the CPU.
  virtual Device* device() const { return nullptr; }

  /// The model that would run in this one's place, or null.
  virtual std::shared_ptr<const Model> variant_for(std::span<const TensorView> inputs) const;

  /// Takes one entry per input and output; an input without data is missing. Outputs without data
  /// are allocated. Nothing else is, once a call of this size has been made.
  void run(std::span<const TensorView> inputs, std::span<Tensor> outputs,
           Trace* trace = nullptr) const;
  std::vector<NamedTensor> run(const std::vector<NamedTensor>& inputs) const;

 protected:
  explicit Model(Interface interface) : interface_(std::move(interface)) {}

 private:
  /// Checks their types and ranks.
  virtual void check_inputs(std::span<const TensorView> inputs) const;
  /// `run`, on inputs that have passed `check_inputs` and outputs that overlap nothing.
  virtual void execute(std::span<const TensorView> inputs, std::span<Tensor> outputs,
                       Trace* trace) const = 0;
  void check_overlaps(std::span<const TensorView> inputs, std::span<const Tensor> outputs) const;

  Interface interface_;
};

/// Fails unless `given` is there, with the type and the rank that are declared.
void check_input(const Buffer& declared, const TensorView& given);

/// What callers know an open extent by: its symbol's name, or its formula.
std::string extent_name(const Expr& extent);

/// If a caller has put an input on the device, the data of the outputs lies there too.
bool are_outputs_on_device(std::span<const TensorView> inputs);

/// Whether two stretches of memory share a byte.
bool overlaps(const TensorView& a, const TensorView& b);

}  // namespace tw
