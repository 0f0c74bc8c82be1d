#include "codegen/llvm/emitter.h"

#include <llvm/IR/MDBuilder.h>

namespace tw {

Emitter::Emitter(llvm::Function* target)
    : function(target),
      builder(llvm::BasicBlock::Create(target->getContext(), "entry", target)),
      worker(builder.getInt64(0)) {}

llvm::Function* Emitter::declare(llvm::Module& module, const std::string& name, llvm::Type* result,
                                 const std::vector<llvm::Type*>& params, bool exported) {
  const auto linkage = exported ? llvm::Function::ExternalLinkage : llvm::Function::InternalLinkage;
  llvm::Function* declared =
      llvm::Function::Create(llvm::FunctionType::get(result, params, false), linkage, name, module);
  declared->addFnAttr(llvm::Attribute::NoUnwind);
  // Otherwise LLVM halves 512-bit vectors on some CPUs.
  declared->addFnAttr("min-legal-vector-width", "512");
  declared->addFnAttr("prefer-vector-width", "512");
  return declared;
}

llvm::Type* Emitter::type_of(llvm::LLVMContext& context, DType type) {
  llvm::Type* element = llvm::Type::getIntNTy(context, type.is_bool() ? 1 : type.bits);
  if (type.element() == kFloat32) element = llvm::Type::getFloatTy(context);
  if (type.element() == kFloat64) element = llvm::Type::getDoubleTy(context);
  return type.is_vector() ? llvm::FixedVectorType::get(element, type.lanes) : element;
}

llvm::BasicBlock* Emitter::new_block(const char* name) {
  return llvm::BasicBlock::Create(builder.getContext(), name, function);
}

void Emitter::loop(llvm::Value* begin, llvm::Value* end,
                   const std::function<void(llvm::Value*)>& body,
                   const std::function<llvm::Value*()>& goes_on) {
  llvm::BasicBlock* before = builder.GetInsertBlock();
  llvm::BasicBlock* top = new_block("loop");
  llvm::BasicBlock* after = new_block("done");
  builder.CreateCondBr(builder.CreateICmpSLT(begin, end), top, after);
  builder.SetInsertPoint(top);
  llvm::PHINode* counter = builder.CreatePHI(builder.getInt64Ty(), 2);
  counter->addIncoming(begin, before);
  if (goes_on) {
    llvm::Value* test = goes_on();
    llvm::BasicBlock* turn = new_block("turn");
    builder.CreateCondBr(test, turn, after);
    builder.SetInsertPoint(turn);
  }
  body(counter);
  llvm::Value* next = builder.CreateNSWAdd(counter, builder.getInt64(1));
  counter->addIncoming(next, builder.GetInsertBlock());
  // The register allocator would take every loop to be equally hot.
  const auto* count = llvm::dyn_cast<llvm::ConstantInt>(end);
  llvm::MDNode* weights =
      count == nullptr
          ? nullptr
          : llvm::MDBuilder(builder.getContext())
                .createBranchWeights(static_cast<uint32_t>(count->getLimitedValue(UINT16_MAX)), 1);
  builder.CreateCondBr(builder.CreateICmpNE(next, end), top, after, weights);
  after->moveAfter(builder.GetInsertBlock());
  builder.SetInsertPoint(after);
}

void Emitter::branch(llvm::Value* condition, const std::function<void()>& then_case,
                     const std::function<void()>& else_case) {
  llvm::BasicBlock* first = new_block("then");
  llvm::BasicBlock* second = new_block("else");
  llvm::BasicBlock* after = new_block("join");
  builder.CreateCondBr(condition, first, second);
  for (const auto& [block, body] : {std::pair(first, &then_case), std::pair(second, &else_case)}) {
    builder.SetInsertPoint(block);
    if (*body) (*body)();
    builder.CreateBr(after);
  }
  builder.SetInsertPoint(after);
}

llvm::AllocaInst* Emitter::stack_slot(llvm::Type* type) {
  llvm::BasicBlock& entry = function->getEntryBlock();
  return llvm::IRBuilder<>(&entry, entry.begin()).CreateAlloca(type);
}

llvm::Value* Emitter::context_field(size_t offset, llvm::Type* type) {
  return builder.CreateLoad(
      type, builder.CreateConstGEP1_64(builder.getInt8Ty(), function->getArg(0), offset));
}

llvm::Value* Emitter::call_context(size_t offset, llvm::Type* result,
                                   std::vector<llvm::Value*> args) {
  args.insert(args.begin(), function->getArg(0));
  const std::vector<llvm::Type*> types = map(args, [](llvm::Value* arg) { return arg->getType(); });
  return builder.CreateCall(llvm::FunctionType::get(result, types, false),
                            context_field(offset, builder.getPtrTy()), args);
}

}  // namespace tw
