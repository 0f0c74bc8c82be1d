#include "codegen/llvm/wasm.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/Module.h>

#include <map>

namespace tw {
namespace {

using llvm::Value;

/// Two numbers of 26 bits each that add up to the float64.
std::pair<Value*, Value*> split_in_halves(llvm::IRBuilder<>& code, Value* x) {
  llvm::Type* bits = x->getType()->getWithNewType(code.getInt64Ty());
  Value* rounded =
      code.CreateAdd(code.CreateBitCast(x, bits), llvm::ConstantInt::get(bits, 1 << 26));
  Value* high = code.CreateBitCast(code.CreateAnd(rounded, ~uint64_t{0} << 27), x->getType());
  return {high, code.CreateFSub(x, high)};
}

/// Dekker's product and Knuth's sum, each of which also gives its error.
Value* fuse_doubles(llvm::IRBuilder<>& code, Value* a, Value* b, Value* c) {
  const auto [a_high, a_low] = split_in_halves(code, a);
  const auto [b_high, b_low] = split_in_halves(code, b);
  Value* product = code.CreateFMul(a, b);
  Value* error = code.CreateFSub(code.CreateFMul(a_high, b_high), product);
  for (const auto& [left, right] : {std::pair(a_high, b_low), {a_low, b_high}, {a_low, b_low}})
    error = code.CreateFAdd(error, code.CreateFMul(left, right));
  Value* sum = code.CreateFAdd(product, c);
  Value* added = code.CreateFSub(sum, product);
  Value* lost = code.CreateFSub(product, code.CreateFSub(sum, added));
  error = code.CreateFAdd(error, code.CreateFAdd(lost, code.CreateFSub(c, added)));
  // An infinity has no error, and a zero keeps its sign.
  Value* is_mended = code.CreateFCmpONE(error, llvm::Constant::getNullValue(error->getType()));
  is_mended = code.CreateAnd(
      is_mended, code.CreateFCmpONE(code.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, error),
                                    llvm::ConstantFP::getInfinity(error->getType())));
  return code.CreateSelect(is_mended, code.CreateFAdd(sum, error), sum);
}

/// A load or a store can hold a constant offset only if adding it surely does not wrap. Below the
/// first array lies the stack, which is larger than this. Strength reduction would
/// make the addition again, without that promise, so the base is frozen, where it cannot see.
void fold_offset(llvm::Instruction& access, std::map<Value*, Value*>& frozen) {
  constexpr int64_t kLargestOffset = 1 << 20;
  auto* step =
      llvm::dyn_cast_or_null<llvm::GetElementPtrInst>(llvm::getLoadStorePointerOperand(&access));
  llvm::APInt offset(32, 0);
  if (step == nullptr || !step->accumulateConstantOffset(access.getDataLayout(), offset) ||
      offset.uge(kLargestOffset))
    return;
  llvm::IRBuilder<> code(&access);
  Value*& base = frozen[step->getPointerOperand()];
  if (base == nullptr) base = code.CreateFreeze(step->getPointerOperand());
  access.replaceUsesOfWith(step, code.CreateInBoundsPtrAdd(base, code.getInt(offset)));
}

}  // namespace

LLVMValueRef emulate_fma(LLVMBuilderRef builder, LLVMValueRef a, LLVMValueRef b, LLVMValueRef c) {
  llvm::IRBuilder<>& code = *llvm::unwrap(builder);
  llvm::Type* type = llvm::unwrap(a)->getType();
  if (type->getScalarType()->isDoubleTy())
    return llvm::wrap(fuse_doubles(code, llvm::unwrap(a), llvm::unwrap(b), llvm::unwrap(c)));
  const auto wide = [&](LLVMValueRef x) {
    return code.CreateFPExt(llvm::unwrap(x), type->getWithNewType(code.getDoubleTy()));
  };
  Value* left = wide(a);
  Value* product = code.CreateFMul(left, wide(b));
  return llvm::wrap(code.CreateFPTrunc(code.CreateFAdd(product, wide(c)), type));
}

void adapt_to_wasm(LLVMModuleRef module) {
  for (llvm::Function& function : *llvm::unwrap(module)) {
    for (llvm::BasicBlock& block : function) {
      std::map<Value*, Value*> frozen;
      for (llvm::Instruction& each : block) fold_offset(each, frozen);
    }
    for (llvm::Instruction& each : llvm::make_early_inc_range(llvm::instructions(function))) {
      const auto* call = llvm::dyn_cast<llvm::IntrinsicInst>(&each);
      const llvm::Intrinsic::ID id =
          call != nullptr ? call->getIntrinsicID() : llvm::Intrinsic::not_intrinsic;
      // Neither has an instruction here.
      if (id == llvm::Intrinsic::arithmetic_fence) each.replaceAllUsesWith(each.getOperand(0));
      if (id == llvm::Intrinsic::arithmetic_fence || id == llvm::Intrinsic::prefetch)
        each.eraseFromParent();
    }
  }
}

}  // namespace tw
