#include "codegen/llvm/byte_instructions.h"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/IntrinsicsAArch64.h>
#include <llvm/IR/IntrinsicsX86.h>
#include <llvm/IR/Module.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/Support/KnownBits.h>
#include <llvm/Target/TargetMachine.h>

#include <array>
#include <map>

namespace tw {
namespace {

using llvm::Value;
namespace intrinsic = llvm::Intrinsic;

bool is_dot(const llvm::Function& routine) { return routine.getName().starts_with("dot_bytes."); }

bool is_byte_routine(const llvm::Function& routine) {
  return is_dot(routine) || routine.getName().starts_with("look_up_bytes.");
}

/// Products that have been added in 16 bits, and the 32-bit sum that they will join.
struct ShortSum {
  Value* base = nullptr;
  Value* pairs = nullptr;
  int64_t bound = 0;
};

/// Replaces one call. Each method returns null if the CPU has no instructions for it.
class Selector {
 public:
  Selector(llvm::CallInst* call, const llvm::TargetMachine& machine,
           std::map<Value*, ShortSum>& short_sums)
      : call_(call),
        machine_(machine),
        short_sums_(short_sums),
        builder_(call),
        bits_(static_cast<unsigned>(call->getType()->getPrimitiveSizeInBits())) {}

  Value* select() {
    const bool is_x86 = machine_.getTargetTriple().isX86();
    const bool is_native = bits_ == 128 || (is_x86 && bits_ == 256 && has("+avx2")) ||
                           (is_x86 && bits_ == 512 && has("+avx512bw"));
    if (!is_native) return nullptr;
    if (!is_dot(*call_->getCalledFunction())) return look_up(is_x86);
    const std::array args{call_->getArgOperand(0), call_->getArgOperand(1),
                          call_->getArgOperand(2)};
    return is_x86 ? dot_on_x86(args[0], args[1], args[2]) : dot_on_arm(args[0], args[1], args[2]);
  }

 private:
  bool has(const char* feature) const {
    return machine_.getMCSubtargetInfo()->checkFeatures(feature);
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
    return builder_.CreateAdd(sum,
                              by_width({intrinsic::x86_sse2_pmadd_wd, intrinsic::x86_avx2_pmadd_wd,
                                        intrinsic::x86_avx512_pmaddw_d_512},
                                       {a, b}));
  }

  Value* dot_on_x86(Value* a, Value* b, Value* sum) {
    if (has("+avx512vnni,+avx512vl") || (bits_ < 512 && has("+avxvnni"))) {
      return by_width({intrinsic::x86_avx512_vpdpbusd_128, intrinsic::x86_avx512_vpdpbusd_256,
                       intrinsic::x86_avx512_vpdpbusd_512},
                      {sum, a, b});
    }
    // vpmaddubsw saturates, so it is exact only if a pair of products fits 16 bits.
    const int64_t bound = 2 * 128 * largest_byte(a);
    if (bound <= INT16_MAX && has("+ssse3")) {
      ShortSum next{sum,
                    by_width({intrinsic::x86_ssse3_pmadd_ub_sw_128, intrinsic::x86_avx2_pmadd_ub_sw,
                              intrinsic::x86_avx512_pmaddubs_w_512},
                             {as(8, a), as(8, b)}),
                    bound};
      const auto earlier = short_sums_.find(sum);
      if (earlier != short_sums_.end() && earlier->second.bound + bound <= INT16_MAX) {
        const ShortSum& before = earlier->second;
        next = {before.base, builder_.CreateAdd(before.pairs, next.pairs), before.bound + bound};
      }
      Value* result = add_products_of_shorts(next.base, next.pairs, splat(16, 1));
      short_sums_[result] = next;
      return result;
    }
    sum = add_products_of_shorts(sum, builder_.CreateAnd(as(16, a), 255),
                                 builder_.CreateAShr(builder_.CreateShl(as(16, b), 8), 8));
    return add_products_of_shorts(sum, builder_.CreateLShr(as(16, a), 8),
                                  builder_.CreateAShr(as(16, b), 8));
  }

  Value* dot_on_arm(Value* a, Value* b, Value* sum) {
    const auto dot = [&](intrinsic::ID id, Value* start, Value* left) {
      return builder_.CreateIntrinsic(id, {vector_of(32), vector_of(8)},
                                      {start, as(8, left), as(8, b)});
    };
    if (has("+i8mm")) return dot(intrinsic::aarch64_neon_usdot, sum, a);
    if (has("+dotprod")) {
      if (largest_byte(a) < 128) return dot(intrinsic::aarch64_neon_sdot, sum, a);
      // Flipping the top bit subtracts 128 from each byte.
      Value* tops = splat(32, 0x80808080);
      return builder_.CreateSub(dot(intrinsic::aarch64_neon_sdot, sum, builder_.CreateXor(a, tops)),
                                dot(intrinsic::aarch64_neon_sdot, splat(32, 0), tops));
    }
    const auto add_pairs = [&](Value* start, Value* shorts) {
      return builder_.CreateAdd(start,
                                builder_.CreateIntrinsic(intrinsic::aarch64_neon_saddlp,
                                                         {vector_of(32), vector_of(16)}, {shorts}));
    };
    Value* even = builder_.CreateMul(builder_.CreateAnd(as(16, a), 255),
                                     builder_.CreateAShr(builder_.CreateShl(as(16, b), 8), 8));
    Value* odd =
        builder_.CreateMul(builder_.CreateLShr(as(16, a), 8), builder_.CreateAShr(as(16, b), 8));
    return add_pairs(add_pairs(sum, even), odd);
  }

  Value* look_up(bool is_x86) {
    std::vector<llvm::Constant*> words;
    for (unsigned lane = 0; lane < bits_ / 32; ++lane) {
      const auto* part = llvm::dyn_cast<llvm::Constant>(call_->getArgOperand(1 + lane % 4));
      if (part == nullptr || part->getSplatValue() == nullptr) return nullptr;
      words.push_back(part->getSplatValue());
    }
    if (is_x86 && !has("+ssse3")) return nullptr;
    const std::array args{as(8, llvm::ConstantVector::get(words)),
                          as(8, builder_.CreateAnd(call_->getArgOperand(0), 0x0f0f0f0f))};
    return as(
        32, is_x86 ? by_width({intrinsic::x86_ssse3_pshuf_b_128, intrinsic::x86_avx2_pshuf_b,
                               intrinsic::x86_avx512_pshuf_b_512},
                              args)
                   : builder_.CreateIntrinsic(intrinsic::aarch64_neon_tbl1, {vector_of(8)}, args));
  }

  llvm::CallInst* call_;
  const llvm::TargetMachine& machine_;
  std::map<Value*, ShortSum>& short_sums_;
  llvm::IRBuilder<> builder_;
  unsigned bits_;
};

}  // namespace

bool has_byte_operations(LLVMModuleRef module) {
  return llvm::any_of(*llvm::unwrap(module), is_byte_routine);
}

void select_byte_instructions(LLVMModuleRef module, LLVMTargetMachineRef machine) {
  std::map<Value*, ShortSum> short_sums;
  for (llvm::Function& function : *llvm::unwrap(module)) {
    for (llvm::BasicBlock& block : function) {
      for (llvm::Instruction& instruction : llvm::make_early_inc_range(block)) {
        auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction);
        const llvm::Function* callee = call != nullptr ? call->getCalledFunction() : nullptr;
        if (callee == nullptr || !is_byte_routine(*callee)) continue;
        Value* result =
            Selector(call, *reinterpret_cast<llvm::TargetMachine*>(machine), short_sums).select();
        if (result == nullptr) continue;
        call->replaceAllUsesWith(result);
        call->eraseFromParent();
      }
    }
  }
  for (llvm::Function& function : llvm::make_early_inc_range(*llvm::unwrap(module))) {
    if (is_byte_routine(function) && function.use_empty()) function.eraseFromParent();
  }
}

}  // namespace tw
