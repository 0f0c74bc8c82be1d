#include "codegen/llvm/byte_instructions.h"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/IntrinsicsAArch64.h>
#include <llvm/IR/IntrinsicsWebAssembly.h>
#include <llvm/IR/IntrinsicsX86.h>
#include <llvm/IR/Module.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/Support/KnownBits.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/Utils/Cloning.h>

#include <array>
#include <map>

#include "target/intrinsics.h"

namespace tw {
namespace {

using llvm::Value;
namespace intrinsic = llvm::Intrinsic;

/// The operation that a routine performs: its name, without the type.
llvm::StringRef meaning_of(const llvm::Function& routine) {
  return routine.getName().split('.').first;
}

bool is_byte_routine(const llvm::Function& routine) {
  return meaning_of(routine).starts_with("dot_") || meaning_of(routine).starts_with("look_up_");
}

/// Products that have been added in 16 bits, and the 32-bit sum that they will join.
struct ShortSum {
  Value* base = nullptr;
  Value* products = nullptr;
  int64_t bound = 0;
};

/// Replaces one call. Each method returns null if the CPU has no instructions for it.
class Selector {
 public:
  Selector(llvm::CallInst* call, const Target& target, const llvm::TargetMachine& machine,
           std::map<Value*, ShortSum>& short_sums)
      : call_(call),
        target_(target),
        machine_(machine),
        short_sums_(short_sums),
        builder_(call),
        bits_(static_cast<unsigned>(call->getType()->getPrimitiveSizeInBits())) {}

  Value* select() {
    const bool is_x86 = target_.architecture == Architecture::X86;
    const llvm::StringRef meaning = meaning_of(*call_->getCalledFunction());
    if (meaning == "look_up_table") return is_x86 ? look_up_in_table() : nullptr;
    const bool is_native = bits_ == 128 || (is_x86 && bits_ == 256 && has("+avx2")) ||
                           (is_x86 && bits_ == 512 && has("+avx512bw"));
    if (!is_native) return nullptr;
    if (meaning == "look_up_bytes") return look_up();
    Value* a = call_->getArgOperand(0);
    Value* b = call_->getArgOperand(1);
    Value* sum = call_->getArgOperand(2);
    if (Value* result = from_table(meaning, a, b, sum)) return result;
    if (meaning == "dot_shorts") return shorts_by_halves(a, b, sum);
    if (meaning != "dot_bytes") return nullptr;
    if (target_.architecture == Architecture::Wasm) return bytes_as_shorts(a, b, sum);
    return is_x86 ? bytes_on_x86(a, b, sum) : bytes_on_arm(a, b, sum);
  }

 private:
  bool has(const char* feature) const {
    return machine_.getMCSubtargetInfo()->checkFeatures(feature);
  }

  /// The first of the target's instructions that means this, or null.
  llvm::Function* instruction_for(std::string_view meaning) {
    for (const DotInstruction& row : dot_instructions(target_)) {
      const std::string_view name = row.intrinsics.at(bits_ / 256);
      if (row.meaning != meaning || name.empty() ||
          (name.starts_with("x86.ssse3") && !has("+ssse3")))
        continue;
      const intrinsic::ID id = llvm::Function::lookupIntrinsicID("llvm." + std::string(name));
      if (!intrinsic::isOverloaded(id)) return intrinsic::getDeclaration(call_->getModule(), id);
      return intrinsic::getDeclaration(call_->getModule(), id, {vector_of(32), vector_of(8)});
    }
    return nullptr;
  }

  Value* apply(llvm::Function* instruction, std::vector<Value*> args) {
    for (unsigned at = 0; at < args.size(); ++at)
      args[at] = builder_.CreateBitCast(args[at], instruction->getArg(at)->getType());
    return builder_.CreateCall(instruction, args);
  }

  Value* from_table(std::string_view meaning, Value* a, Value* b, Value* sum) {
    llvm::Function* instruction = instruction_for(meaning);
    if (instruction == nullptr) return nullptr;
    if (instruction->arg_size() == 3) return apply(instruction, {sum, a, b});
    Value* products = apply(instruction, {a, b});
    if (products->getType() == sum->getType()) return builder_.CreateAdd(sum, products);
    return add_products_of_shorts(sum, products, splat(16, 1));
  }

  llvm::Type* vector_of(unsigned lane_bits) {
    return llvm::FixedVectorType::get(builder_.getIntNTy(lane_bits), bits_ / lane_bits);
  }
  Value* as(unsigned lane_bits, Value* value) {
    return builder_.CreateBitCast(value, vector_of(lane_bits));
  }
  Value* splat(unsigned lane_bits, uint64_t value) {
    return llvm::ConstantInt::get(vector_of(lane_bits), value);
  }

  /// One of three instructions, by the width of the vectors.
  Value* by_width(const std::array<intrinsic::ID, 3>& ids, llvm::ArrayRef<Value*> args) {
    return builder_.CreateIntrinsic(ids[bits_ / 256], {}, args);
  }

  int64_t largest_byte(Value* words) const {
    const uint64_t bits = llvm::computeKnownBits(words, call_->getModule()->getDataLayout())
                              .getMaxValue()
                              .getZExtValue();
    return static_cast<int64_t>((bits | bits >> 8 | bits >> 16 | bits >> 24) & 255);
  }

  Value* add_products_of_shorts(Value* sum, Value* a, Value* b) {
    return from_table("dot_shorts", a, b, sum);
  }

  Value* shorts_by_halves(Value* a, Value* b, Value* sum) {
    auto* halves = llvm::FixedVectorType::get(builder_.getInt16Ty(), bits_ / 32);
    for (const uint64_t place : {0U, 16U}) {
      const auto half = [&](Value* words) {
        return builder_.CreateTrunc(builder_.CreateLShr(words, place), halves);
      };
      sum = builder_.CreateAdd(sum, builder_.CreateIntrinsic(intrinsic::aarch64_neon_smull,
                                                             {vector_of(32)}, {half(a), half(b)}));
    }
    return sum;
  }

  Value* bytes_as_shorts(Value* a, Value* b, Value* sum) {
    for (const auto& [left, right] : as_shorts(a, b))
      sum = add_products_of_shorts(sum, left, right);
    return sum;
  }

  /// vpmaddubsw saturates, so it is exact only if a pair of products fits 16 bits. Products stay
  /// in 16 bits for as many calls as they surely fit.
  Value* bytes_on_x86(Value* a, Value* b, Value* sum) {
    constexpr int64_t kPerByte = int64_t{2} * 128;
    llvm::Function* in_pairs = instruction_for("dot_small_bytes");
    if (in_pairs == nullptr) return nullptr;
    const int64_t bound = kPerByte * largest_byte(a);
    if (bound > INT16_MAX) return bytes_as_shorts(a, b, sum);
    ShortSum next{sum, apply(in_pairs, {a, b}), bound};
    const auto earlier = short_sums_.find(sum);
    if (earlier != short_sums_.end() && earlier->second.bound + bound <= INT16_MAX) {
      const ShortSum& before = earlier->second;
      next = {before.base, builder_.CreateAdd(before.products, next.products),
              before.bound + bound};
    }
    Value* result = add_products_of_shorts(next.base, next.products, splat(16, 1));
    short_sums_[result] = next;
    return result;
  }

  /// The even bytes of an unsigned and a signed operand, and then their odd ones.
  std::array<std::pair<Value*, Value*>, 2> as_shorts(Value* a, Value* b) {
    Value* even = builder_.CreateAShr(builder_.CreateShl(as(16, b), 8), 8);
    Value* odd = builder_.CreateAShr(as(16, b), 8);
    return {{{builder_.CreateAnd(as(16, a), 255), even}, {builder_.CreateLShr(as(16, a), 8), odd}}};
  }

  Value* bytes_on_arm(Value* a, Value* b, Value* sum) {
    // Flipping the top bit subtracts 128 from each byte.
    const bool flips = largest_byte(a) >= 128;
    Value* tops = splat(32, 0x80808080);
    if (Value* result =
            from_table("dot_signed_bytes", flips ? builder_.CreateXor(a, tops) : a, b, sum)) {
      return flips
                 ? builder_.CreateSub(result, from_table("dot_signed_bytes", tops, b, splat(32, 0)))
                 : result;
    }
    for (const auto& [left, right] : as_shorts(a, b))
      sum = builder_.CreateAdd(sum, builder_.CreateIntrinsic(intrinsic::aarch64_neon_saddlp,
                                                             {vector_of(32), vector_of(16)},
                                                             {builder_.CreateMul(left, right)}));
    return sum;
  }

  /// AVX-512 holds the table as 64 words in four registers, and picks from two at a time.
  Value* look_up_in_table() {
    constexpr unsigned kLanes = 16;
    if (!has("+avx512f") || bits_ > 8 * kLanes) return nullptr;
    auto* words = llvm::FixedVectorType::get(builder_.getInt32Ty(), kLanes);
    const unsigned given = bits_ / 8;
    Value* index = builder_.CreateZExt(
        builder_.CreateShuffleVector(call_->getArgOperand(1),
                                     llvm::createSequentialMask(0, given, kLanes - given)),
        words);
    const auto part = [&](unsigned at) {
      return builder_.CreateAlignedLoad(
          words, builder_.CreateConstGEP1_32(words, call_->getArgOperand(0), at), llvm::Align(1));
    };
    const auto pick = [&](unsigned first) {
      return builder_.CreateIntrinsic(
          intrinsic::x86_avx512_vpermi2var_d_512, {},
          {part(first), builder_.CreateLShr(index, 2), part(first + 1)});
    };
    Value* is_low = builder_.CreateICmpULT(index, llvm::ConstantInt::get(words, 128));
    Value* low = pick(0);
    Value* word = builder_.CreateSelect(is_low, low, pick(2));
    Value* turned = builder_.CreateIntrinsic(intrinsic::fshr, {words},
                                             {word, word, builder_.CreateShl(index, 3)});
    return builder_.CreateTrunc(
        builder_.CreateShuffleVector(turned, llvm::createSequentialMask(0, given, 0)),
        call_->getType());
  }

  Value* look_up() {
    const bool is_x86 = target_.architecture == Architecture::X86;
    std::vector<llvm::Constant*> words;
    for (unsigned lane = 0; lane < bits_ / 32; ++lane) {
      const auto* part = llvm::dyn_cast<llvm::Constant>(call_->getArgOperand(1 + lane % 4));
      if (part == nullptr || part->getSplatValue() == nullptr) return nullptr;
      words.push_back(part->getSplatValue());
    }
    if (is_x86 && !has("+ssse3")) return nullptr;
    const std::array args{as(8, llvm::ConstantVector::get(words)),
                          as(8, builder_.CreateAnd(call_->getArgOperand(0), 0x0f0f0f0f))};
    if (target_.architecture == Architecture::Wasm)
      return as(32, builder_.CreateIntrinsic(intrinsic::wasm_swizzle, {}, args));
    return as(
        32, is_x86 ? by_width({intrinsic::x86_ssse3_pshuf_b_128, intrinsic::x86_avx2_pshuf_b,
                               intrinsic::x86_avx512_pshuf_b_512},
                              args)
                   : builder_.CreateIntrinsic(intrinsic::aarch64_neon_tbl1, {vector_of(8)}, args));
  }

  llvm::CallInst* call_;
  const Target& target_;
  const llvm::TargetMachine& machine_;
  std::map<Value*, ShortSum>& short_sums_;
  llvm::IRBuilder<> builder_;
  unsigned bits_;
};

}  // namespace

bool has_byte_operations(LLVMModuleRef module) {
  return llvm::any_of(*llvm::unwrap(module), is_byte_routine);
}

void select_byte_instructions(LLVMModuleRef module, const Target& target,
                              LLVMTargetMachineRef machine) {
  std::map<Value*, ShortSum> short_sums;
  // A call would spill a whole register tile.
  std::vector<llvm::CallInst*> kept;
  for (llvm::Function& function : *llvm::unwrap(module)) {
    for (llvm::BasicBlock& block : function) {
      for (llvm::Instruction& instruction : llvm::make_early_inc_range(block)) {
        auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction);
        const llvm::Function* callee = call != nullptr ? call->getCalledFunction() : nullptr;
        if (callee == nullptr || !is_byte_routine(*callee)) continue;
        Value* result =
            Selector(call, target, *reinterpret_cast<llvm::TargetMachine*>(machine), short_sums)
                .select();
        if (result == nullptr) {
          if (meaning_of(*callee) == "look_up_table") kept.push_back(call);
          continue;
        }
        // Without a frame pointer it is too late to align the stack once vectors are spilt, and
        // unpacked weights live there.
        function.addFnAttr("frame-pointer", "all");
        call->replaceAllUsesWith(result);
        call->eraseFromParent();
      }
    }
  }
  for (llvm::CallInst* call : kept) {
    llvm::InlineFunctionInfo unused;
    llvm::InlineFunction(*call, unused);
  }
  for (llvm::Function& function : llvm::make_early_inc_range(*llvm::unwrap(module))) {
    if (is_byte_routine(function) && function.use_empty()) function.eraseFromParent();
  }
}

}  // namespace tw
