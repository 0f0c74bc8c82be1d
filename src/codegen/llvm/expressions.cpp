// Arithmetic, with the meanings that ir/scalar.cpp gives it.

#include <llvm/Analysis/VectorUtils.h>

#include <cmath>
#include <utility>

#include "codegen/llvm/emitter.h"
#include "codegen/llvm/wasm.h"
#include "ir/math.h"
#include "ir/usage.h"
#include "runtime/abi.h"
#include "support/error.h"

namespace tw {

using llvm::Value;

namespace {

/// The float64 routines are too long to repeat at each use.
bool is_long_routine(const Expr& e) {
  return is_math_function(e.op()) && e.type().element() == kFloat64;
}

/// See byte_instructions.h.
bool has_instructions(const Expr& e) {
  return (is_dot(e.op()) || e.op() == Op::LookUpBytes) && e.type().lanes >= 4;
}

}  // namespace

llvm::Constant* Emitter::constant(const Scalar& value, int lanes) {
  llvm::Type* type = type_of(value.type.with_lanes(lanes));
  if (type->isIntOrIntVectorTy())
    return llvm::ConstantInt::get(type, value.bits, value.type.is_signed());
  const llvm::APInt bits(static_cast<unsigned>(value.type.bits), value.bits);
  return llvm::ConstantFP::get(type, llvm::APFloat(type->getScalarType()->getFltSemantics(), bits));
}

Value* Emitter::emit(const Expr& e) {
  if (!recent_values || !e->has_data || e->args.empty() || e->buffer) return emit_anew(e);
  const auto found = recent_values->find(e);
  const auto* earlier =
      found == recent_values->end() ? nullptr : llvm::dyn_cast<llvm::Instruction>(found->second);
  if (earlier != nullptr && earlier->getParent() == builder.GetInsertBlock()) return found->second;
  Value* value = emit_anew(e);
  return recent_values.value()[e] = value;
}

Value* Emitter::emit_anew(const Expr& e) {
  const DType type = e.type().with_lanes(e.type().lanes * routine_lanes_);
  switch (e.op()) {
    case Op::Const: return constant(e->scalar(), type.lanes);
    case Op::Var: return vars.at(e);
    case Op::Load:
    case Op::MaskedLoad: return load(e);
    case Op::Select: return choice(e);
    case Op::WorkerIndex: return worker;
    case Op::WorkerCount: return context_field(offsetof(TwContext, workers), builder.getInt64Ty());
    case Op::Ramp: return ramp(e, type);
    case Op::Endless: return builder.getInt64(INT64_MAX);
    case Op::MaxLane: return builder.CreateIntMaxReduce(emit(e.arg(0)), type.is_signed());
    default: break;
  }
  if (Value* word = joins_loads(e) ? load_words(e) : nullptr) return word;
  if (Value* result = is_math_function(e.op()) ? in_lockstep(e) : nullptr) return result;
  const std::vector<Value*> args = map(e->args, [&](const Expr& arg) { return emit(arg); });
  const DType operand = e.arg(0).type().with_lanes(type.lanes);
  const auto splat = [&](Value* scalar) { return builder.CreateVectorSplat(type.lanes, scalar); };
  switch (e.op()) {
    case Op::Cast:
      if (e.arg(0).op() == Op::Ramp && type.is_integer()) return ramp(e.arg(0), type);
      return convert(args[0], operand, type);
    case Op::Reinterpret: return builder.CreateBitCast(args[0], type_of(type));
    case Op::Broadcast: return splat(args[0]);
    case Op::SpreadBytes: {
      Value* pairs = builder.CreateTrunc(args[0], type_of(kInt16.with_lanes(type.lanes)));
      Value* bytes = builder.CreateBitCast(pairs, type_of(kInt8.with_lanes(2 * type.lanes)));
      return builder.CreateBitCast(
          builder.CreateSExt(bytes, type_of(kInt16.with_lanes(2 * type.lanes))), type_of(type));
    }
    default: break;
  }
  if (is_long_routine(e) || has_instructions(e)) return builder.CreateCall(outlined(e, type), args);
  if (is_math_function(e.op())) return routine(e, args, e.type().lanes);
  if (is_comparison(e.op())) return compare(e.op(), operand, args[0], args[1]);
  return type.is_float() ? float_op(e.op(), type, args) : integer_op(e, args.front(), args.back());
}

Value* Emitter::ramp(const Expr& e, DType type) {
  const auto splat = [&](const Expr& scalar) {
    return builder.CreateVectorSplat(type.lanes, emit(cast(type, scalar)));
  };
  Value* first = splat(e.arg(0));
  return builder.CreateAdd(
      first, builder.CreateMul(builder.CreateStepVector(type_of(type)), splat(e.arg(1))));
}

/// The calls become one, on their vectors end to end, which LLVM splits again step by step.
Value* Emitter::in_lockstep(const Expr& e) {
  if (is_in_branch_) return nullptr;
  if (const auto done = lockstep_results.find(e); done != lockstep_results.end())
    return done->second;
  const auto group =
      std::ranges::find(lockstep_calls, e, [](const Exprs& each) { return each[0]; });
  if (group == lockstep_calls.end()) return nullptr;
  const Exprs calls = std::move(*group);
  lockstep_calls.erase(group);
  std::vector<Value*> args;
  for (size_t at = 0; at < e->args.size(); ++at) {
    args.push_back(llvm::concatenateVectors(
        builder, map(calls, [&](const Expr& call) { return emit(call.arg(at)); })));
  }
  const auto lanes = static_cast<unsigned>(e.type().lanes);
  Value* all = routine(e, args, static_cast<int>(calls.size() * lanes));
  for (unsigned at = 0; at < calls.size(); ++at) {
    lockstep_results[calls[at]] =
        builder.CreateShuffleVector(all, llvm::createSequentialMask(at * lanes, lanes, 0));
  }
  return lockstep_results.at(e);
}

Value* Emitter::routine(const Expr& e, const std::vector<Value*>& args, int lanes) {
  const bool outer = std::exchange(
      needs_fusing_, is_bulky_routine(e.op()) || e.op() == Op::Fmod || is_long_routine(e));
  Value* result = run_steps(math_routine(e.op(), e.type().element()), args, lanes * routine_lanes_);
  needs_fusing_ = outer;
  return result;
}

Value* Emitter::run_steps(const Routine& steps, const std::vector<Value*>& args, int lanes) {
  const int outer_lanes = std::exchange(routine_lanes_, lanes);
  // Its variables have other values in each use.
  auto outer_values = std::exchange(recent_values, std::nullopt);
  for (size_t i = 0; i < args.size(); ++i) vars[steps.params[i]] = args[i];
  for (const auto& [var, value] : steps.steps) vars[var] = emit(value);
  Value* result = emit(steps.result);
  routine_lanes_ = outer_lanes;
  recent_values = std::move(outer_values);
  return result;
}

llvm::Function* Emitter::outlined(const Expr& e, DType type) {
  const std::string name = fmt::format("{}.{}", info(e.op()).name, type.name());
  if (llvm::Function* existing = module().getFunction(name)) return existing;
  Emitter body(
      declare(module(), name, type_of(type), std::vector(e->args.size(), type_of(type)), false));
  body.routine_lanes_ = routine_lanes_;
  std::vector<Value*> args;
  for (llvm::Argument& arg : body.function->args()) args.push_back(&arg);
  body.builder.CreateRet(body.routine(e, args, e.type().lanes));
  return body.function;
}

Value* Emitter::choice_of_fallback(const Expr& e, Value* condition) {
  Value* usual = emit(e.arg(2));
  llvm::AllocaInst* result = stack_slot(usual->getType());
  builder.CreateStore(usual, result);
  branch(condition->getType()->isVectorTy() ? builder.CreateOrReduce(condition) : condition, [&] {
    builder.CreateStore(builder.CreateSelect(condition, emit(e.arg(1)), usual), result);
  });
  return builder.CreateLoad(usual->getType(), result);
}

Value* Emitter::choice(const Expr& e) {
  if (Value* loaded = guarded_load(e)) return loaded;
  Value* condition = emit(e.arg(0));
  const Exprs loads = concat(loads_in(e.arg(1)), loads_in(e.arg(2)));
  const Exprs made = loads.empty() ? loads : sure_loads(e.arg(0));
  const bool is_harmless = std::ranges::all_of(
      loads, [&](const Expr& load) { return contains(made, load) || is_stack_cell(load); });
  if (loads.empty() && e.arg(1).op() == Op::Cast && is_long_routine(e.arg(1).arg(0)))
    return choice_of_fallback(e, condition);
  // Beyond this, a branch saves more work than it costs when it is mispredicted.
  constexpr double kCheapArms = 16;
  if (condition->getType()->isVectorTy() || loads.empty() ||
      (is_harmless && arithmetic_in(e) - arithmetic_in(e.arg(0)) <= kCheapArms)) {
    Value* first = emit(e.arg(1));
    return builder.CreateSelect(condition, first, emit(e.arg(2)));
  }
  llvm::AllocaInst* result = stack_slot(type_of(e.type()));
  const auto arm = [&](size_t position, const Expr& test) {
    const Analyzer outer = std::exchange(known, known.assuming(test));
    const bool was_in_branch = std::exchange(is_in_branch_, true);
    builder.CreateStore(emit(e.arg(position)), result);
    is_in_branch_ = was_in_branch;
    known = outer;
  };
  branch(condition, [&] { arm(1, e.arg(0)); }, [&] { arm(2, ~e.arg(0)); });
  return builder.CreateLoad(result->getAllocatedType(), result);
}

Value* Emitter::convert(Value* value, DType from, DType to) {
  if (from == to) return value;
  const DType single = kFloat32.with_lanes(to.lanes);
  if (from.is_narrow_float() || to.is_narrow_float()) {
    if (from != single && to != single) return convert(convert(value, from, single), single, to);
    if (is_wasm() || (from.element() != kFloat16 && to.element() != kFloat16))
      return run_steps(cast_routine(from.element(), to.element()), {value}, to.lanes);
    llvm::Type* halves = value->getType()->getWithNewType(builder.getHalfTy());
    if (to != single)
      return builder.CreateBitCast(builder.CreateFPTrunc(value, halves), type_of(to));
    // Without the fence, LLVM would compare in float16 after all, lane by lane.
    return builder.CreateArithmeticFence(
        builder.CreateFPExt(builder.CreateBitCast(value, halves), type_of(to)), type_of(to));
  }
  llvm::Type* type = type_of(to);
  if (to.is_bool())
    return compare(Op::Ne, from, value, llvm::Constant::getNullValue(value->getType()));
  if (from.is_float())
    return to.is_float() ? builder.CreateFPCast(value, type) : saturate(value, from, to);
  if (!to.is_float()) return builder.CreateIntCast(value, type, from.is_signed());
  return from.is_signed() ? builder.CreateSIToFP(value, type) : builder.CreateUIToFP(value, type);
}

/// Written out, since LLVM turns its own saturating conversion of a vector into scalar code.
Value* Emitter::saturate(Value* value, DType from, DType to) {
  const Scalar lowest = Scalar::lowest(to.element());
  const Scalar highest = Scalar::highest(to.element());
  llvm::Type* type = type_of(to);
  if (to.bits <= 16) {
    // Such bounds are exact as floats. Each choice is one instruction, and a NaN takes the first.
    Value* low = constant(lowest.cast(from.element()), from.lanes);
    Value* high = constant(highest.cast(from.element()), from.lanes);
    Value* inside = builder.CreateSelect(builder.CreateFCmpOGT(value, low), value, low);
    inside = builder.CreateSelect(builder.CreateFCmpOLT(inside, high), inside, high);
    Value* whole = builder.CreateFPToSI(inside, type_of(kInt32.with_lanes(to.lanes)));
    if (to.is_signed())
      whole = builder.CreateSelect(builder.CreateFCmpUNO(value, value),
                                   llvm::Constant::getNullValue(whole->getType()), whole);
    return builder.CreateTrunc(whole, type);
  }
  Value* result =
      to.is_signed() ? builder.CreateFPToSI(value, type) : builder.CreateFPToUI(value, type);
  Value* too_low = builder.CreateFCmpOLE(value, constant(lowest.cast(from.element()), from.lanes));
  Value* too_high =
      builder.CreateFCmpOGE(value, constant(highest.cast(from.element()), from.lanes));
  result = builder.CreateSelect(too_low, constant(lowest, to.lanes), result);
  result = builder.CreateSelect(too_high, constant(highest, to.lanes), result);
  return builder.CreateSelect(builder.CreateFCmpUNO(value, value),
                              llvm::Constant::getNullValue(type), result);
}

Value* Emitter::compare(Op op, DType type, Value* a, Value* b) {
  if (type.is_narrow_float()) {
    const DType single = kFloat32.with_lanes(type.lanes);
    a = convert(a, type, single);
    return compare(op, single, a, convert(b, type, single));
  }
  using P = llvm::CmpInst;
  const auto pick = [&](P::Predicate real, P::Predicate with_sign, P::Predicate without) {
    if (type.is_float()) return builder.CreateFCmp(real, a, b);
    return builder.CreateICmp(type.is_signed() ? with_sign : without, a, b);
  };
  switch (op) {
    case Op::Eq: return pick(P::FCMP_OEQ, P::ICMP_EQ, P::ICMP_EQ);
    case Op::Ne: return pick(P::FCMP_UNE, P::ICMP_NE, P::ICMP_NE);
    case Op::Lt: return pick(P::FCMP_OLT, P::ICMP_SLT, P::ICMP_ULT);
    default: return pick(P::FCMP_OLE, P::ICMP_SLE, P::ICMP_ULE);
  }
}

Value* Emitter::float_op(Op op, DType type, std::vector<Value*> args) {
  if (type.is_narrow_float()) {
    const DType single = kFloat32.with_lanes(type.lanes);
    for (Value*& arg : args) arg = convert(arg, type, single);
    return convert(float_op(op, single, args), single, type);
  }
  Value* a = args.front();
  Value* b = args.back();
  const auto intrinsic = [&](llvm::Intrinsic::ID id) {
    return builder.CreateIntrinsic(id, {a->getType()}, args);
  };
  // In this form x86 needs one instruction when `b` is a constant. All bits set are a NaN.
  const auto extreme = [&](Value* prefers_b) {
    Value* chosen = builder.CreateSelect(prefers_b, b, a);
    Value* is_nan = builder.CreateFCmpUNO(b, b);
    if (!type.is_vector()) return builder.CreateSelect(is_nan, b, chosen);
    llvm::Type* bits = type_of(DType{TypeKind::Int, type.bits}.with_lanes(type.lanes));
    return builder.CreateBitCast(
        builder.CreateOr(builder.CreateBitCast(chosen, bits), builder.CreateSExt(is_nan, bits)),
        a->getType());
  };
  switch (op) {
    case Op::Add: return builder.CreateFAdd(a, b);
    case Op::Sub: return builder.CreateFSub(a, b);
    case Op::Mul: return builder.CreateFMul(a, b);
    case Op::Div: return builder.CreateFDiv(a, b);
    case Op::Min: return extreme(builder.CreateFCmpOLT(b, a));
    case Op::Max: return extreme(builder.CreateFCmpOLT(a, b));
    case Op::Neg: return builder.CreateFNeg(a);
    // The fence costs nothing. Without it, LLVM 19 can read |x| > 0 as x > 0, as in max(0, |x|).
    case Op::Abs:
      return builder.CreateArithmeticFence(intrinsic(llvm::Intrinsic::fabs), a->getType());
    case Op::Floor: return intrinsic(llvm::Intrinsic::floor);
    case Op::Ceil: return intrinsic(llvm::Intrinsic::ceil);
    case Op::Round: return intrinsic(llvm::Intrinsic::roundeven);
    case Op::Trunc: return intrinsic(llvm::Intrinsic::trunc);
    case Op::Sqrt: return intrinsic(llvm::Intrinsic::sqrt);
    case Op::Fma:
      if (!is_wasm()) return intrinsic(llvm::Intrinsic::fma);
      if (!needs_fusing_) return builder.CreateFAdd(builder.CreateFMul(a, args[1]), b);
      return llvm::unwrap(
          emulate_fma(llvm::wrap(&builder), llvm::wrap(a), llvm::wrap(args[1]), llvm::wrap(b)));
    default: throw InternalError("not an operation on floats");
  }
}

Value* Emitter::integer_op(const Expr& e, Value* a, Value* b) {
  const bool is_signed = e.type().is_signed();
  switch (e.op()) {
    case Op::Add: return builder.CreateAdd(a, b);
    case Op::Sub: return builder.CreateSub(a, b);
    case Op::Mul: return builder.CreateMul(a, b);
    case Op::Min:
      return builder.CreateBinaryIntrinsic(
          is_signed ? llvm::Intrinsic::smin : llvm::Intrinsic::umin, a, b);
    case Op::Max:
      return builder.CreateBinaryIntrinsic(
          is_signed ? llvm::Intrinsic::smax : llvm::Intrinsic::umax, a, b);
    case Op::And: return builder.CreateAnd(a, b);
    case Op::Or: return builder.CreateOr(a, b);
    case Op::Xor: return builder.CreateXor(a, b);
    case Op::Not: return builder.CreateNot(a);
    case Op::Neg: return builder.CreateNeg(a);
    case Op::Abs:
      return is_signed ? builder.CreateBinaryIntrinsic(llvm::Intrinsic::abs, a, builder.getFalse())
                       : a;
    case Op::ShiftLeft:
    case Op::ShiftRight: return shift(e, a, b);
    default: return divide(e, a, b);
  }
}

Value* Emitter::shift(const Expr& e, Value* a, Value* b) {
  Value* most = llvm::ConstantInt::get(a->getType(), static_cast<uint64_t>(e.type().bits - 1));
  Value* too_far = builder.CreateICmpUGT(b, most);
  if (e.op() == Op::ShiftRight && e.type().is_signed())
    return builder.CreateAShr(a, builder.CreateSelect(too_far, most, b));
  Value* shifted = e.op() == Op::ShiftLeft ? builder.CreateShl(a, b) : builder.CreateLShr(a, b);
  return builder.CreateSelect(too_far, llvm::Constant::getNullValue(a->getType()), shifted);
}

/// It is a call so that LLVM cannot widen the division to 128 bits, which would need a library.
llvm::Function* Emitter::inverter() {
  if (llvm::Function* existing = module().getFunction("inverse")) return existing;
  Emitter body(declare(module(), "inverse", builder.getInt64Ty(), {builder.getInt64Ty()}, false));
  body.builder.CreateRet(
      body.builder.CreateUDiv(builder.getInt64(UINT64_MAX), body.function->getArg(0)));
  return body.function;
}

Value* Emitter::inverse_of(const Expr& divisor) {
  const auto is_argument = [&](const Expr& atom) {
    return atom.op() == Op::Var && llvm::isa<llvm::Argument>(vars.at(atom));
  };
  const Polynomial sum = Polynomial::of(divisor);
  if (is_wasm() || sum.is_constant() || !std::ranges::all_of(sum.terms(), [&](const Term& term) {
        return std::ranges::all_of(term.atoms, is_argument);
      }))
    return nullptr;
  Value*& inverse = inverses_[divisor];
  if (inverse == nullptr) {
    const llvm::IRBuilderBase::InsertPointGuard restore(builder);
    builder.SetInsertPoint(&function->getEntryBlock(), function->getEntryBlock().begin());
    inverse = builder.CreateCall(inverter(), {emit(maximum(sum.to_expr(), 1))});
  }
  return inverse;
}

Value* Emitter::divide(const Expr& e, Value* a, Value* b) {
  const bool wants_quotient = e.op() == Op::FloorDiv || e.op() == Op::TruncDiv;
  const auto at_least = [&](const Expr& arg, int64_t low) {
    return is_index(arg) && known.bounds(Polynomial::of(arg)).low >= low;
  };
  if (at_least(e.arg(0), 0) && at_least(e.arg(1), 1)) {
    Value* inverse = inverse_of(e.arg(1));
    if (inverse == nullptr)
      return wants_quotient ? builder.CreateUDiv(a, b) : builder.CreateURem(a, b);
    // For a dividend below 2^63, the high half of the product is the quotient or one less.
    // Given 128-bit integers, LLVM might widen a division in `a` too, and call libgcc for it.
    Value* quotient = builder.CreateIntrinsic(llvm::Intrinsic::umul_fix, {a->getType()},
                                              {a, inverse, builder.getInt32(64)});
    Value* is_short =
        builder.CreateICmpUGE(builder.CreateSub(a, builder.CreateMul(quotient, b)), b);
    quotient = builder.CreateAdd(quotient, builder.CreateZExt(is_short, a->getType()));
    return wants_quotient ? quotient : builder.CreateSub(a, builder.CreateMul(quotient, b));
  }
  // The divisors 0 and -1 can trap, so they are replaced by 1 and their results patched.
  Value* zero = llvm::Constant::getNullValue(a->getType());
  Value* one = llvm::ConstantInt::get(a->getType(), 1);
  Value* by_zero = builder.CreateICmpEQ(b, zero);
  Value* divisor = builder.CreateSelect(by_zero, one, b);
  Value* quotient = nullptr;
  if (e.type().is_signed()) {
    Value* negates = builder.CreateICmpEQ(b, builder.CreateNeg(one));
    quotient = builder.CreateSDiv(a, builder.CreateSelect(negates, one, divisor));
    quotient = builder.CreateSelect(negates, builder.CreateNeg(a), quotient);
  } else {
    quotient = builder.CreateUDiv(a, divisor);
  }
  if (e.type().is_signed() && (e.op() == Op::FloorDiv || e.op() == Op::FloorMod)) {
    Value* inexact = builder.CreateICmpNE(builder.CreateMul(quotient, divisor), a);
    Value* signs_differ = builder.CreateICmpSLT(builder.CreateXor(a, divisor), zero);
    quotient = builder.CreateSub(
        quotient, builder.CreateZExt(builder.CreateAnd(inexact, signs_differ), a->getType()));
  }
  quotient = builder.CreateSelect(by_zero, zero, quotient);
  return wants_quotient ? quotient : builder.CreateSub(a, builder.CreateMul(quotient, b));
}

}  // namespace tw
