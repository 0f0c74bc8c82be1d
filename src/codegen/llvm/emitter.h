#pragma once

// Expressions and memory accesses as LLVM IR, inside one function.

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>

#include <functional>

#include "arith/analyzer.h"
#include "ir/math.h"
#include "lower/weaves.h"

namespace tw {

class Emitter {
 public:
  /// Starts the function's body. Its first parameter is the TwContext*.
  explicit Emitter(llvm::Function* target);

  static llvm::Function* declare(llvm::Module& module, const std::string& name, llvm::Type* result,
                                 const std::vector<llvm::Type*>& params, bool exported);
  /// A bool is an i1 in a register and an i8 in memory, as a 4-bit integer is an i4 and an i8.
  /// Narrow floats are held as their bits, since LLVM takes vectors of them apart.
  static llvm::Type* type_of(llvm::LLVMContext& context, DType type);

  // expressions.cpp
  llvm::Value* emit(const Expr& e);

  // accesses.cpp
  /// `mask` may be null.
  void store(const Buffer& buffer, const Expr& index, llvm::Value* value, const Expr& mask);
  /// The last strand to come stores them all.
  void store_strand(const Weave& weave, const Expr& index, llvm::Value* value);
  llvm::Value* address(const Buffer& buffer, const Expr& index);
  void allocate_on_stack(const Buffer& buffer);

  // emitter.cpp
  llvm::BasicBlock* new_block(const char* name);
  /// Runs `body` with each value from `begin` up to `end`, or until `goes_on` fails before a turn.
  void loop(llvm::Value* begin, llvm::Value* end, const std::function<void(llvm::Value*)>& body,
            const std::function<llvm::Value*()>& goes_on = {});
  void branch(llvm::Value* condition, const std::function<void()>& then_case,
              const std::function<void()>& else_case = {});
  /// Stack memory that is allocated once, however often this point is reached.
  llvm::AllocaInst* stack_slot(llvm::Type* type);
  /// A field of the context, given its byte offset.
  llvm::Value* context_field(size_t offset, llvm::Type* type);
  /// Calls the context's function at this byte offset, passing the context first.
  llvm::Value* call_context(size_t offset, llvm::Type* result, std::vector<llvm::Value*> args);
  llvm::Module& module() const { return *function->getParent(); }

  llvm::Function* function;
  llvm::IRBuilder<> builder;
  std::map<Var, llvm::Value*> vars;
  std::map<Buffer, llvm::Value*> buffers;
  llvm::Value* worker;
  /// What is known about the indices here. It spares divisions their handling of signs.
  Analyzer known;
  /// If present, the loads so far in a run of stores. LLVM gives up on matching so many.
  std::optional<std::map<Expr, llvm::Value*>> recent_loads;
  /// If present, the parts so far of one value. Masks and locals repeat them many times.
  std::optional<std::map<Expr, llvm::Value*>> recent_values;
  /// The gathers of that run that are loaded together. See lower/squares.h.
  std::vector<Exprs> squares;
  std::vector<Weave> weaves;
  /// Its calls that are made together, and the results so far. See lower/lockstep.h.
  std::vector<Exprs> lockstep_calls;
  std::map<Expr, llvm::Value*> lockstep_results;

 private:
  llvm::Type* type_of(DType type) { return type_of(builder.getContext(), type); }
  /// It has no fused multiply-add, no float16 and no high half of a product.
  bool is_wasm() const { return module().getTargetTriple().starts_with("wasm"); }
  llvm::Type* memory_type_of(DType type);
  llvm::Constant* constant(const Scalar& value, int lanes);

  llvm::Value* emit_anew(const Expr& e);
  llvm::Value* convert(llvm::Value* value, DType from, DType to);
  /// In any integer type, so that narrow lanes need not be made from wide ones.
  llvm::Value* ramp(const Expr& e, DType type);
  llvm::Value* saturate(llvm::Value* value, DType from, DType to);
  llvm::Value* choice(const Expr& e);
  /// A choice whose first arm falls back on a float64 routine. It runs only if a lane needs it.
  llvm::Value* choice_of_fallback(const Expr& e, llvm::Value* condition);
  /// The math function `e` on values of `type`, as a function of this module.
  llvm::Function* outlined(const Expr& e, DType type);
  llvm::Value* routine(const Expr& e, const std::vector<llvm::Value*>& args, int lanes);
  llvm::Value* run_steps(const Routine& steps, const std::vector<llvm::Value*>& args, int lanes);
  /// Null if `e` is no call of a group.
  llvm::Value* in_lockstep(const Expr& e);
  llvm::Value* compare(Op op, DType type, llvm::Value* a, llvm::Value* b);
  llvm::Value* float_op(Op op, DType type, std::vector<llvm::Value*> args);
  llvm::Value* integer_op(const Expr& e, llvm::Value* a, llvm::Value* b);
  /// (2^64 - 1) // divisor, worked out once on entry. Null unless the divisor is an open size.
  llvm::Value* inverse_of(const Expr& divisor);
  llvm::Function* inverter();
  llvm::Value* divide(const Expr& e, llvm::Value* a, llvm::Value* b);
  llvm::Value* shift(const Expr& e, llvm::Value* a, llvm::Value* b);

  llvm::Value* address(const Buffer& buffer, llvm::Value* index);
  std::vector<llvm::Value*> lane_addresses(const Buffer& buffer, const Expr& index);
  llvm::Value* load(const Expr& e);
  /// Null unless the elements that `join` joins lie side by side, and its words do too.
  llvm::Value* load_words(const Expr& join);
  /// Null unless a vector of bytes picks from a table of 256. See byte_instructions.h.
  llvm::Value* look_up_in_table(const Buffer& table, const Expr& index);
  void load_square(const Exprs& columns);
  /// A masked scatter of `value`, or a masked gather whose other lanes come from it.
  llvm::Value* move_lanes(llvm::Value* addresses, llvm::Value* mask, llvm::Value* value,
                          bool is_store);
  llvm::Value* move_each_lane(llvm::Value* addresses, llvm::Value* mask, llvm::Value* value,
                              bool is_store);
  llvm::Value* load_raw(const Buffer& buffer, const Expr& index, llvm::Value* mask);
  /// Loads from `buffer` where `condition` holds, and otherwise gives `fallback`, without a branch.
  llvm::Value* load_or(llvm::Value* condition, const Buffer& buffer, const Expr& first, int lanes,
                       const Scalar& fallback);
  /// The same for a choice between a plain load and a constant. Null for any other choice.
  llvm::Value* guarded_load(const Expr& e);
  bool is_stack_cell(const Expr& load) const;
  bool is_whole_stack_vector(const Buffer& buffer, const Expr& index) const;

  /// While a math routine is emitted, its scalars stand for vectors of this many lanes.
  int routine_lanes_ = 1;
  /// Whether that routine counts on the single rounding of its multiply-adds.
  bool needs_fusing_ = false;
  /// Whether what is being emitted is the arm of a choice, so that later code cannot use its
  /// values.
  bool is_in_branch_ = false;
  /// Each fallback value of `load_or`, and the global that holds it.
  std::map<llvm::Constant*, llvm::Constant*> fallbacks_;
  std::map<Expr, llvm::Value*> inverses_;
  std::map<Buffer, std::map<Expr, llvm::Value*>> strands_;
  std::map<std::pair<llvm::Type*, bool>, llvm::Function*> lane_movers_;
};

}  // namespace tw
