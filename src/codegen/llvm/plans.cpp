// A plan's steps as LLVM IR.

#include "codegen/llvm/backend.h"
#include "codegen/llvm/emit.h"
#include "codegen/llvm/emitter.h"
#include "runtime/abi.h"

namespace tw {
namespace {

using llvm::Value;

/// About a layer of a model. Asking costs a look at the clock, which the smallest kernels notice.
constexpr int64_t kCallsBetweenStops = 16;

/// Emits `call` for the case that the context has a function at this offset.
void if_hooked(Emitter& emitter, size_t offset, const std::function<void()>& call) {
  Value* hook = emitter.context_field(offset, emitter.builder.getPtrTy());
  emitter.branch(emitter.builder.CreateIsNotNull(hook), call);
}

class PlanEmitter : public Emitter {
 public:
  PlanEmitter(llvm::Module& module, const std::string& symbol,
              const std::map<size_t, std::string>& kernels)
      : Emitter(declare(module, symbol, llvm::Type::getInt32Ty(module.getContext()),
                        std::vector<llvm::Type*>(3, llvm::PointerType::get(module.getContext(), 0)),
                        true)),
        kernels_(kernels),
        failure_(new_block("failure")),
        tracer_(make_tracer()) {
    llvm::IRBuilder<>(failure_).CreateRet(builder.getInt32(1));
  }

  void steps(const std::vector<Step>& list) {
    for (const Step& step : list) std::visit([&](const auto& form) { emit_step(form); }, step.form);
  }

 private:
  /// A function that calls the context's `trace` if there is one. It keeps the plan free of
  /// branches.
  llvm::Function* make_tracer() {
    Emitter tracer(declare(module(), "trace", builder.getVoidTy(),
                           {builder.getPtrTy(), builder.getInt64Ty()}, false));
    if_hooked(tracer, offsetof(TwContext, trace), [&] {
      tracer.call_context(offsetof(TwContext, trace), builder.getVoidTy(),
                          {tracer.function->getArg(1)});
    });
    tracer.builder.CreateRetVoid();
    return tracer.function;
  }

  Value* offset_by(Value* pointer, Value* bytes) {
    return builder.CreateGEP(builder.getInt8Ty(), pointer, bytes);
  }

  Value* input_field(size_t input, size_t offset) {
    Value* field =
        offset_by(function->getArg(1), builder.getInt64(input * sizeof(TwTensor) + offset));
    return builder.CreateLoad(builder.getPtrTy(), field);
  }

  Value* array_of(const Exprs& values) {
    Value* array = stack_slot(llvm::ArrayType::get(builder.getInt64Ty(), values.size() + 1));
    for (size_t i = 0; i < values.size(); ++i) {
      builder.CreateStore(emit(cast(kInt64, values[i])),
                          builder.CreateConstGEP1_64(builder.getInt64Ty(), array, i));
    }
    return array;
  }

  /// The host knows why.
  void fail_if(Value* condition) {
    llvm::BasicBlock* next = new_block("going_on");
    builder.CreateCondBr(condition, failure_, next);
    builder.SetInsertPoint(next);
  }

  Value* require_memory(Value* pointer) {
    fail_if(builder.CreateIsNull(pointer));
    return pointer;
  }

  void stop_if_asked() {
    if_hooked(*this, offsetof(TwContext, should_stop), [&] {
      fail_if(builder.CreateIsNotNull(
          call_context(offsetof(TwContext, should_stop), builder.getInt64Ty(), {})));
    });
  }

  void emit_step(const ReadExtent& step) {
    Value* dims = input_field(step.input, offsetof(TwTensor, dims));
    vars[step.var] = builder.CreateLoad(
        builder.getInt64Ty(), builder.CreateConstGEP1_64(builder.getInt64Ty(), dims, step.axis));
  }

  void emit_step(const ComputeSize& step) { vars[step.var] = emit(step.value); }

  void emit_step(const Check& step) {
    llvm::BasicBlock* holds = new_block("checked");
    llvm::BasicBlock* fails = new_block("report");
    builder.CreateCondBr(emit(step.condition), holds, fails);
    builder.SetInsertPoint(fails);
    call_context(offsetof(TwContext, report), builder.getVoidTy(),
                 {builder.CreateGlobalString(step.message), array_of(step.values)});
    if (step.guess) {
      if_hooked(*this, offsetof(TwContext, report_guess), [&] {
        call_context(offsetof(TwContext, report_guess), builder.getVoidTy(),
                     {builder.getInt64(step.guess->place), builder.getInt64(step.guess->holds)});
      });
    }
    builder.CreateBr(failure_);
    builder.SetInsertPoint(holds);
  }

  void emit_step(const Reserve& step) {
    regions_[step.region] =
        require_memory(call_context(offsetof(TwContext, reserve), builder.getPtrTy(),
                                    {emit(step.region + step.turn), emit(step.bytes)}));
  }

  Value* memory_for(const Place& step) {
    switch (step.home) {
      case Home::Input:
        return input_field(static_cast<size_t>(step.index), offsetof(TwTensor, data));
      case Home::Output:
        return require_memory(call_context(offsetof(TwContext, make_output), builder.getPtrTy(),
                                           {emit(step.index), array_of(step.buffer->shape)}));
      case Home::Weights: return offset_by(function->getArg(2), emit(step.offset));
      default: return offset_by(regions_.at(step.index), emit(step.offset));
    }
  }

  void emit_step(const Place& step) { buffers[step.buffer] = memory_for(step); }

  void emit_step(const Call& step) {
    if (++calls_ % kCallsBetweenStops == 0) stop_if_asked();
    if (const std::optional<Edit>& edit = step.edit) {
      vars[edit->is_in_place] = builder.CreateZExt(
          builder.CreateICmpEQ(buffers.at(edit->original), buffers.at(edit->result)),
          builder.getInt64Ty());
    }
    std::vector<Value*> args = {function->getArg(0)};
    for (const Buffer& buffer : step.buffers) args.push_back(buffers.at(buffer));
    for (const Expr& scalar : step.scalars) args.push_back(emit(scalar));
    auto* type = llvm::FunctionType::get(
        builder.getVoidTy(), map(args, [](Value* arg) { return arg->getType(); }), false);
    builder.CreateCall(tracer_, {args[0], emit(step.tag)});
    builder.CreateCall(module().getOrInsertFunction(kernels_.at(step.kernel), type), args);
  }

  /// The values of the sizes and then of the tensors, on one side of the joins.
  std::vector<Value*> joined_values(const Flow& flow, bool first) {
    std::vector<Value*> values = map(
        flow.sizes, [&](const Join<Expr>& size) { return emit(first ? size.first : size.second); });
    for (const Join<Buffer>& tensor : flow.tensors) {
      // A result that nothing reads may have no memory.
      const auto found = buffers.find(first ? tensor.first : tensor.second);
      values.push_back(found != buffers.end() ? found->second
                                              : llvm::Constant::getNullValue(builder.getPtrTy()));
    }
    return values;
  }

  /// Starts a block in which the joins' names are bound to phi nodes.
  llvm::BasicBlock* join_block(const Flow& flow) {
    llvm::BasicBlock* block = new_block("join");
    llvm::IRBuilder<> start(block);
    for (const Join<Expr>& size : flow.sizes)
      vars[size.name] = start.CreatePHI(builder.getInt64Ty(), 2);
    for (const Join<Buffer>& tensor : flow.tensors)
      buffers[tensor.name] = start.CreatePHI(builder.getPtrTy(), 2);
    return block;
  }

  void jump(llvm::BasicBlock* target, const std::vector<Value*>& values) {
    auto value = values.begin();
    for (llvm::PHINode& phi : target->phis()) phi.addIncoming(*value++, builder.GetInsertBlock());
    builder.CreateBr(target);
  }

  void emit_step(const ControlStep& step) {
    const Flow& flow = step.flow;
    llvm::BasicBlock* meeting = join_block(flow);
    if (flow.is_loop) {
      jump(meeting, joined_values(flow, true));
      builder.SetInsertPoint(meeting);
      stop_if_asked();
    }
    llvm::BasicBlock* taken = new_block("taken");
    llvm::BasicBlock* skipped = new_block("skipped");
    builder.CreateCondBr(emit(flow.condition), taken, skipped);
    builder.SetInsertPoint(taken);
    steps(step.bodies[0]);
    jump(meeting, joined_values(flow, !flow.is_loop));
    builder.SetInsertPoint(skipped);
    if (flow.is_loop) return;
    steps(step.bodies[1]);
    jump(meeting, joined_values(flow, false));
    builder.SetInsertPoint(meeting);
  }

  const std::map<size_t, std::string>& kernels_;
  llvm::BasicBlock* failure_;
  llvm::Function* tracer_;
  std::map<int64_t, Value*> regions_;
  int64_t calls_ = 0;
};

}  // namespace

void emit_plan(LLVMModuleRef module, const Plan& plan, const std::string& symbol,
               const std::map<size_t, std::string>& kernels) {
  PlanEmitter emitter(*llvm::unwrap(module), symbol, kernels);
  emitter.steps(plan.steps);
  emitter.builder.CreateRet(emitter.builder.getInt32(0));
}

}  // namespace tw
