#include "ir/interpreter.h"

#include <array>
#include <unordered_map>

#include "ir/math.h"
#include "ir/printer.h"
#include "support/error.h"

namespace tw {
namespace {

struct Memory {
  Tensor tensor;
  /// Which elements of a temporary have been written. Empty for an argument.
  std::vector<bool> written;
};

class Interpreter {
 public:
  explicit Interpreter(const std::map<Var, int64_t>& sizes) {
    for (const auto& [var, value] : sizes) set(var, value);
  }

  void call(const Function& func, const std::vector<Argument>& arguments) {
    if (arguments.size() != func.params.size()) {
      fail("'{}' takes {} arguments, but got {}", func.name, func.params.size(), arguments.size());
    }
    for (size_t i = 0; i < arguments.size(); ++i) bind(func.params[i], arguments[i]);
    for (const Buffer& buffer : func.buffer_params()) {
      const Tensor& tensor = memory_.at(buffer->id).tensor;
      if (tensor.type() != buffer->type || tensor.dims() != integers(buffer->shape)) {
        fail("argument '{}' must be {} of shape {}, but is {} of shape {}", buffer->name,
             buffer->type.name(), format_shape(buffer->shape), tensor.type().name(),
             format_dims(tensor.dims()));
      }
    }
    run(func.body);
  }

  /// One lane of a value. A scalar has the same value in every lane.
  Scalar eval(const Expr& e, int lane = 0) {
    const DType type = e.type().element();
    switch (e.op()) {
      case Op::Const: return e->scalar();
      case Op::Var: return lookup(e, lane);
      case Op::Load: return load(e->buffer, e->args, lane);
      case Op::MaskedLoad:
        return holds(e.arg(1), lane) ? load(e->buffer, {e.arg(0)}, lane) : Scalar{type, 0};
      case Op::Cast: return eval(e.arg(0), lane).cast(type);
      case Op::Reinterpret: return Scalar::from_bits(type, eval(e.arg(0), lane).bits);
      case Op::Select: return choose(e, lane);
      case Op::Ramp: return Scalar::of(type, integer(e.arg(0)) + lane * integer(e.arg(1)));
      case Op::Broadcast: return eval(e.arg(0));
      case Op::WorkerIndex: return {type, 0};
      case Op::WorkerCount: return {type, 1};
      case Op::MaxLane: return std::ranges::max(all_lanes(e.arg(0)), {}, &Scalar::integer);
      case Op::Endless: return Scalar::highest(type);
      default: break;
    }
    std::array<Scalar, kMaxArity> values;
    const std::span operands(values.data(), e->args.size());
    for (size_t i = 0; i < operands.size(); ++i) operands[i] = eval(e.arg(i), lane);
    return is_math_function(e.op()) ? run_routine(math_routine(e.op(), type), operands)
                                    : tw::apply(e.op(), operands);
  }

 private:
  void set(const Var& var, Scalar value) { values_[var->payload].assign(1, value); }
  void set(const Var& var, int64_t value) { set(var, Scalar::of(var.type(), value)); }
  int64_t integer(const Expr& e, int lane = 0) { return eval(e, lane).integer(); }
  bool holds(const Expr& e, int lane = 0) { return integer(e, lane) != 0; }

  Dims integers(const Exprs& exprs, int lane = 0) {
    return map(exprs, [&](const Expr& e) { return integer(e, lane); });
  }

  std::vector<Scalar> all_lanes(const Expr& e) {
    std::vector<Scalar> lanes;
    lanes.reserve(static_cast<size_t>(e.type().lanes));
    for (int lane = 0; lane < e.type().lanes; ++lane) lanes.push_back(eval(e, lane));
    return lanes;
  }

  Scalar lookup(const Var& var, int lane) {
    const auto found = values_.find(var->payload);
    if (found == values_.end()) fail("no argument gives the value of '{}'", var->name);
    return found->second.at(var.type().is_vector() ? static_cast<size_t>(lane) : 0);
  }

  Scalar choose(const Expr& e, int lane) {
    const size_t chosen = holds(e.arg(0), lane) ? 1 : 2;
    if (e.arg(0).type().is_vector()) eval(e.arg(3 - chosen), lane);
    return eval(e.arg(chosen), lane);
  }

  Scalar run_routine(const Routine& routine, std::span<const Scalar> operands) {
    for (size_t i = 0; i < operands.size(); ++i) set(routine.params[i], operands[i]);
    for (const auto& [var, value] : routine.steps) set(var, eval(value));
    return eval(routine.result);
  }

  void bind(const Param& param, const Argument& argument) {
    const auto* buffer = std::get_if<Buffer>(&param);
    const auto* tensor = std::get_if<Tensor>(&argument);
    if (buffer == nullptr) {
      const Var& var = std::get<Var>(param);
      if (tensor != nullptr) fail("argument '{}' must be a number, not an array", var->name);
      set(var, std::get<Scalar>(argument).cast(var.type()));
      return;
    }
    if (tensor == nullptr) fail("argument '{}' must be an array", (*buffer)->name);
    memory_[(*buffer)->id] = {*tensor, {}};
    for (size_t dim = 0; dim < std::min(buffer->rank(), tensor->dims().size()); ++dim) {
      const Expr& extent = (*buffer)->shape[dim];
      if (extent.op() == Op::Var && !values_.contains(extent->payload)) {
        set(extent, tensor->dims()[dim]);
      }
    }
  }

  int64_t locate(const Buffer& buffer, const Exprs& indices, int lane, std::string_view verb) {
    const Dims& dims = memory_.at(buffer->id).tensor.dims();
    int64_t position = 0;
    for (size_t dim = 0; dim < dims.size(); ++dim) {
      const int64_t index = integer(indices[dim], lane);
      if (index < 0 || index >= dims[dim]) {
        fail("out of bounds: {} '{}' at {}, but its shape is {}", verb, buffer->name,
             format_dims(integers(indices, lane)), format_dims(dims));
      }
      position = position * dims[dim] + index;
    }
    return position;
  }

  Scalar load(const Buffer& buffer, const Exprs& indices, int lane) {
    const int64_t position = locate(buffer, indices, lane, "reading");
    const Memory& memory = memory_.at(buffer->id);
    if (!memory.written.empty() && !memory.written[static_cast<size_t>(position)]) {
      fail("reading '{}' at {}, which has not been written", buffer->name,
           format_dims(integers(indices, lane)));
    }
    return Scalar::read(buffer->type, memory.tensor.data() + position * buffer->type.bytes());
  }

  void run(const Stmt& stmt) {
    if (stmt) std::visit([&](const auto& form) { execute(form); }, stmt->form);
  }

  void execute(const Seq& seq) {
    for (const Buffer& buffer : seq.buffers) {
      const Tensor tensor = Tensor::uninitialized(buffer->type, integers(buffer->shape));
      memory_[buffer->id] = {tensor, std::vector<bool>(static_cast<size_t>(tensor.size()))};
    }
    for (const Stmt& child : seq.stmts) run(child);
    for (const Buffer& buffer : seq.buffers) memory_.erase(buffer->id);
  }

  void execute(const For& loop) {
    const int64_t begin = integer(loop.range.min);
    const int64_t end = begin + integer(loop.range.extent);
    require_end(loop);
    const If* exit = exit_test(loop);
    for (int64_t i = begin; i < end && (exit == nullptr || holds(exit->condition)); ++i) {
      set(loop.var, i);
      run(loop.body);
    }
  }

  void execute(const Block& block) {
    if (!holds(block.predicate)) return;
    bool starts = true;
    for (const Axis& axis : block.axes) {
      const int64_t value = integer(axis.binding);
      const int64_t step = value - integer(axis.domain.min);
      if (step < 0 || step >= integer(axis.domain.extent)) {
        fail("axis '{}' of block '{}' is bound to {}, outside its domain", axis.var->name,
             block.name, value);
      }
      set(axis.var, value);
      starts &= axis.kind != AxisKind::Reduce || step == 0;
    }
    if (starts) run(block.init);
    run(block.body);
  }

  void execute(const Store& store) {
    // Every lane is read before any is written, as in a vector instruction.
    std::vector<std::pair<int64_t, Scalar>> writes;
    for (int lane = 0; lane < store.value.type().lanes; ++lane) {
      const Scalar value = eval(store.value, lane);
      if (store.mask && !holds(store.mask, lane)) continue;
      writes.emplace_back(locate(store.buffer, store.indices, lane, "writing"), value);
    }
    Memory& memory = memory_.at(store.buffer->id);
    for (const auto& [position, value] : writes) {
      value.write(memory.tensor.data() + position * value.type.bytes());
      if (!memory.written.empty()) memory.written[static_cast<size_t>(position)] = true;
    }
  }

  void execute(const If& branch) {
    run(holds(branch.condition) ? branch.then_case : branch.else_case);
  }

  void execute(const Let& let) {
    values_[let.var->payload] = all_lanes(let.value);
    run(let.body);
  }

  void execute(const Prefetch& /*hint*/) {}

  std::unordered_map<uint64_t, std::vector<Scalar>> values_;
  std::unordered_map<int64_t, Memory> memory_;
};

}  // namespace

void interpret(const Function& func, const std::vector<Argument>& arguments,
               const std::map<Var, int64_t>& sizes) {
  Interpreter(sizes).call(func, arguments);
}

Scalar evaluate(const Expr& e, const std::map<Var, int64_t>& sizes) {
  return Interpreter(sizes).eval(e);
}

}  // namespace tw
