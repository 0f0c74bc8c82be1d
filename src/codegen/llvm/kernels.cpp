// The statements of a lowered kernel as LLVM IR.

#include <utility>

#include "arith/scope.h"
#include "codegen/llvm/emit.h"
#include "codegen/llvm/emitter.h"
#include "ir/traverse.h"
#include "ir/usage.h"
#include "lower/lockstep.h"
#include "lower/squares.h"
#include "lower/stage_marks.h"
#include "runtime/abi.h"
#include "support/error.h"

namespace tw {
namespace {

using llvm::Value;

/// Emits a function that takes the context, then `params`, then `extra_indices` integers.
class KernelEmitter : public Emitter {
 public:
  KernelEmitter(llvm::Module& module, const std::string& name, const std::vector<Param>& params,
                size_t extra_indices, bool exported)
      : Emitter(declare(module, name, llvm::Type::getVoidTy(module.getContext()),
                        signature(module.getContext(), params, extra_indices), exported)) {
    unsigned position = 1;
    for (const Param& param : params) {
      llvm::Argument* arg = function->getArg(position++);
      if (const auto* buffer = std::get_if<Buffer>(&param)) {
        arg->addAttr(llvm::Attribute::NoAlias);
        buffers[*buffer] = arg;
      } else {
        vars[std::get<Var>(param)] = arg;
      }
    }
  }

  void statement(const Stmt& stmt) {
    const bool ends_run = stmt.as<Store>() == nullptr && stmt.as<Prefetch>() == nullptr;
    if (ends_run) recent_loads.reset();
    const bool starts_stage = ends_run && mark_stage(stmt);
    const std::vector<Buffer> unmarked =
        starts_stage ? std::exchange(stages, {}) : std::vector<Buffer>();
    std::visit([&](const auto& form) { emit_form(form); }, stmt->form);
    if (starts_stage) stages = unmarked;
    if (ends_run) recent_loads.reset();
  }

  /// The results of the kernel's stages. Empty inside one stage, and if there is only one.
  std::vector<Buffer> stages;

 private:
  /// If the statement is part of just one stage, the first worker tells the context which.
  bool mark_stage(const Stmt& stmt) {
    const std::vector<Buffer> results = stages.empty() ? stages : stage_results(stmt);
    if (results.size() != 1) return false;
    if (unread_mark_ == nullptr) unread_mark_ = stack_slot(builder.getInt64Ty());
    Value* mark = context_field(offsetof(TwContext, stage), builder.getPtrTy());
    Value* is_read = builder.CreateAnd(builder.CreateIsNull(worker), builder.CreateIsNotNull(mark));
    builder.CreateStore(builder.getInt64(index_of(stages, results[0])),
                        builder.CreateSelect(is_read, mark, unread_mark_), true);
    return true;
  }

  static std::vector<llvm::Type*> signature(llvm::LLVMContext& context,
                                            const std::vector<Param>& params,
                                            size_t extra_indices) {
    llvm::Type* pointer = llvm::PointerType::get(context, 0);
    std::vector<llvm::Type*> types = {pointer};
    for (const Param& param : params) {
      const auto* var = std::get_if<Var>(&param);
      types.push_back(var != nullptr ? type_of(context, var->type()) : pointer);
    }
    types.resize(types.size() + extra_indices, type_of(context, kIndex));
    return types;
  }

  void statement_knowing(const Stmt& stmt, const Analyzer& inner) {
    const Analyzer outer = std::exchange(known, inner);
    statement(stmt);
    known = outer;
  }

  void iterate(const For& form, Value* begin, Value* end) {
    Analyzer inner = known;
    inner.bind(form.var, form.range);
    const bool outer = std::exchange(is_streaming_, form.annotations.contains("prefetch_stream"));
    const If* exit = exit_test(form);
    const auto turn = [&](Value* counter) {
      vars[form.var] = counter;
      statement_knowing(exit != nullptr ? exit->then_case : form.body, inner);
    };
    if (exit != nullptr) {
      loop(begin, end, turn, [&] { return emit(exit->condition); });
    } else {
      require_end(form);
      loop(begin, end, turn);
    }
    is_streaming_ = outer;
  }

  /// The body becomes a function of its own, so that its buffers are again `noalias` parameters.
  void run_in_parallel(const For& form) {
    const Stmt whole = make_stmt(form);
    std::vector<Param> captured;
    std::vector<Value*> values = {function->getArg(0)};
    for (const Buffer& buffer : buffers_used(whole)) {
      captured.emplace_back(buffer);
      values.push_back(buffers.at(buffer));
    }
    for (const Var& var : free_vars(whole)) {
      captured.emplace_back(var);
      values.push_back(vars.at(var));
    }
    KernelEmitter body(module(), function->getName().str() + "_body", captured, 3, false);
    const auto extra = [&](size_t position) {
      return body.function->getArg(static_cast<unsigned>(values.size() + position));
    };
    body.known = known;
    body.stages = stages;
    body.worker = extra(2);
    body.iterate(form, extra(0), extra(1));
    body.builder.CreateRetVoid();

    auto* layout = llvm::StructType::get(
        builder.getContext(), map(values, [](Value* value) { return value->getType(); }));
    Value* closure = stack_slot(layout);
    for (unsigned i = 0; i < values.size(); ++i)
      builder.CreateStore(values[i], builder.CreateStructGEP(layout, closure, i));
    call_context(offsetof(TwContext, parallel_for), builder.getVoidTy(),
                 {make_task(body.function, layout), closure, emit(form.range.extent)});
  }

  /// A TwTask that unpacks the closure and calls `body`.
  llvm::Function* make_task(llvm::Function* body, llvm::StructType* layout) {
    KernelEmitter task(module(), function->getName().str() + "_task", {}, 3, false);
    std::vector<Value*> args;
    for (unsigned i = 0; i < layout->getNumElements(); ++i) {
      Value* field = task.builder.CreateStructGEP(layout, task.function->getArg(0), i);
      args.push_back(task.builder.CreateLoad(layout->getElementType(i), field));
    }
    for (unsigned i = 1; i <= 3; ++i) args.push_back(task.function->getArg(i));
    task.builder.CreateCall(body, args);
    task.builder.CreateRetVoid();
    return task.function;
  }

  void emit_form(const Seq& seq) {
    for (const Buffer& buffer : seq.buffers) allocate_on_stack(buffer);
    // Hints do not end a run of stores.
    const auto is_in_run = [](const Stmt& stmt) {
      return stmt.as<Store>() != nullptr || stmt.as<Prefetch>() != nullptr;
    };
    for (auto next = seq.stmts.begin(); next != seq.stmts.end();) {
      const std::vector<Stmt> run(next, std::find_if_not(next, seq.stmts.end(), is_in_run));
      const std::vector<Stmt> stores =
          filter(run, [](const Stmt& stmt) { return stmt.as<Store>() != nullptr; });
      squares = find_squares(stores);
      lockstep_calls = find_lockstep_calls(stores);
      weaves = find_weaves(stores);
      for (const Stmt& stmt : run) statement(stmt);
      weaves.clear();
      squares.clear();
      lockstep_calls.clear();
      lockstep_results.clear();
      next += std::ssize(run);
      if (next != seq.stmts.end()) statement(*next++);
    }
  }

  void emit_form(const For& form) {
    if (form.kind == LoopKind::Parallel) {
      run_in_parallel(form);
    } else {
      iterate(form, builder.getInt64(0), emit(form.range.extent));
    }
  }

  void emit_form(const Store& form) {
    if (!recent_loads) recent_loads.emplace();
    recent_values.emplace();
    const auto weave = std::ranges::find(
        weaves, form.buffer, [](const Weave& each) { return each[0].as<Store>()->buffer; });
    if (weave != weaves.end()) {
      store_strand(*weave, form.indices[0], emit(form.value));
    } else {
      store(form.buffer, form.indices[0], emit(form.value), form.mask);
    }
    recent_values.reset();
    std::erase_if(*recent_loads,
                  [&](const auto& load) { return load.first->buffer == form.buffer; });
  }

  void emit_form(const If& form) {
    branch(
        emit(form.condition),
        [&] { statement_knowing(form.then_case, known.assuming(form.condition)); },
        [&] {
          if (form.else_case) statement_knowing(form.else_case, known.assuming(~form.condition));
        });
  }

  void emit_form(const Let& let) {
    recent_values.emplace();
    vars[let.var] = emit(let.value);
    recent_values.reset();
    statement(let.body);
  }

  void emit_form(const Prefetch& hint) {
    // A read of data, into the second-level cache. A stream needs its data sooner: into the first.
    builder.CreateIntrinsic(llvm::Intrinsic::prefetch, {builder.getPtrTy()},
                            {address(hint.buffer, hint.offset), builder.getInt32(0),
                             builder.getInt32(is_streaming_ ? 3 : 2), builder.getInt32(1)});
  }

  static void emit_form(const Block& /*block*/) {
    throw InternalError("a block survived lowering");
  }

  bool is_streaming_ = false;
  Value* unread_mark_ = nullptr;
};

}  // namespace

void emit_kernel(LLVMModuleRef module, const Function& lowered, const std::string& symbol) {
  KernelEmitter emitter(*llvm::unwrap(module), symbol, lowered.params, 0, true);
  if (const std::vector<Buffer> stages = stage_results(lowered.body); stages.size() > 1)
    emitter.stages = stages;
  emitter.statement(lowered.body);
  emitter.builder.CreateRetVoid();
}

}  // namespace tw
