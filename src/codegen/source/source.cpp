#include "codegen/source/source.h"

#include <utility>

#include "codegen/source/cuda_instructions.h"
#include "codegen/source/expressions.h"
#include "codegen/source/identifiers.h"
#include "ir/printer.h"
#include "ir/scopes.h"
#include "ir/traverse.h"
#include "ir/usage.h"

namespace tw {
namespace {

class KernelWriter {
 public:
  KernelWriter(const SourceKernel& kernel, Dialect& dialect, Identifiers& names, Lines& out)
      : kernel_(kernel),
        dialect_(dialect),
        names_(names),
        out_(out),
        exprs_(dialect, kernel.index_type) {}

  void write() {
    const Launch& launch = kernel_.launch;
    names_.enter();
    KernelHead head{.name = kernel_.name, .threads = launch.threads};
    for (const Stmt& barrier : filter(blocks_in(launch.body), is_barrier))
      head.has_exchange |= covers_device_memory(*barrier.as<Block>());
    const auto take = [&](const Buffer& buffer) {
      return dialect_.has_global_arrays() ? names_.take_global(buffer->name)
                                          : names_.take(buffer->name);
    };
    for (const Buffer& buffer : launch.buffers) {
      head.buffers.push_back(exprs_.buffers[buffer] = {take(buffer), type_in_memory(buffer), 0,
                                                       contains(launch.written, buffer)});
    }
    for (const Var& scalar : launch.scalars) {
      const SourceVariable& passed = head.scalars.emplace_back(
          SourceVariable{names_.take(scalar->name), kernel_.passed_type(scalar)});
      exprs_.vars[scalar] =
          scalar.type().is_bool() ? infix_text({passed.name}, "!=", {"0"}) : Text{passed.name};
    }
    // A shared scalar is declared as an array too, which every language allows.
    for (const Buffer& buffer : launch.shared) {
      head.shared.push_back(declare_on_chip(buffer, take(buffer), 2));
    }
    describe();
    dialect_.open_kernel(out_, head);
    const std::vector<Var> used = free_vars(launch.body);
    for (size_t axis = 0; axis < 3; ++axis) {
      if (contains(used, launch.block_index[axis]))
        name_index(launch.block_index[axis], "block_", axis, dialect_.block_index(axis));
    }
    for (size_t axis = 0; axis < 3; ++axis) {
      if (contains(used, launch.thread_index[axis]))
        name_index(launch.thread_index[axis], "thread_", axis, dialect_.thread_index(axis));
    }
    exprs_.known = launch.context();
    statement(launch.body);
    out_.close();
    names_.leave();
  }

 private:
  /// No language has a bfloat16, so its bits are kept.
  static DType type_in_memory(const Buffer& buffer) {
    return buffer->type == kBFloat16 ? kUInt16 : buffer->type;
  }

  SourceVariable declare_on_chip(const Buffer& buffer, std::string name, int64_t least_size) {
    const bool packs = is_packed(buffer);
    return exprs_.buffers[buffer] = {
               .name = std::move(name),
               .type = packs ? type_in_memory(buffer) : held_type(buffer->type),
               .size = std::max(buffer.size().as_int().value(), packs ? 2 : least_size),
               .is_packed = packs};
  }

  void comment(std::string text) {
    constexpr size_t kLongest = 200;
    // Names come from the user's files, and must not be able to end the comment.
    std::ranges::replace_if(
        text, [](char letter) { return letter < ' ' || letter > '~' || letter == '\\'; }, ' ');
    out_.add("// " + (text.size() > kLongest ? text.substr(0, kLongest) + "..." : text) + ".");
  }

  void describe() {
    const Launch& launch = kernel_.launch;
    std::vector<std::string> blocks =
        map(launch.blocks, [](const Expr& count) { return to_script(count); });
    std::vector<std::string> threads =
        map(launch.threads, [](int64_t count) { return std::to_string(count); });
    if (!kernel_.origin.empty()) comment("From " + kernel_.origin);
    comment(fmt::format("Launch ({}) blocks of ({}) threads", join(blocks), join(threads)));
  }

  void name_index(const Var& var, const std::string& prefix, size_t axis, const Text& value) {
    out_.add(dialect_.constant(declare(var, prefix + "xyz"[axis]),
                               dialect_.convert(value, kUInt32, kernel_.index_type)));
  }

  SourceVariable declare(const Var& var, const std::string& name) {
    return {(exprs_.vars[var] = {names_.take(name)}).code, exprs_.type_of(var)};
  }

  /// Writes the body in a scope of its own, where `fact` holds.
  void nested(const Stmt& body, const Expr& fact = true) {
    const Analyzer outer = exprs_.known;
    exprs_.known.assume(substitute(fact, exprs_.definitions));
    names_.enter();
    statement(body);
    names_.leave();
    exprs_.known = outer;
  }

  void statement(const Stmt& stmt) {
    std::visit([&](const auto& form) { write_form(form); }, stmt->form);
  }

  void write_form(const Seq& seq) {
    for (const Buffer& buffer : seq.buffers) {
      SourceVariable array = declare_on_chip(buffer, names_.take(buffer->name), 1);
      if (array.size == 1) array.size = 0;
      out_.add(dialect_.variable(array));
    }
    for (const Stmt& stmt : seq.stmts) statement(stmt);
  }

  void write_form(const For& loop) {
    const Expr& extent = loop.range.extent;
    require_end(loop);
    // A GPU's watchdog ends a thread long before it could count this far.
    Text end = exprs_.write_index(extent == endless() ? Expr(INT32_MAX) : extent);
    // The body may change what the bound is read from.
    if (!loads_in(extent).empty()) {
      const SourceVariable count{names_.take(loop.var->name + "_count"), kernel_.index_type};
      out_.add(dialect_.constant(count, end));
      end = {count.name};
    }
    const Analyzer outer = exprs_.known;
    exprs_.known.bind(loop.var, {0, substitute(extent, exprs_.definitions)});
    names_.enter();
    if (loop.kind == LoopKind::Unrolled && !dialect_.unroll_hint().empty())
      out_.add(dialect_.unroll_hint());
    out_.open(dialect_.loop_head(declare(loop.var, loop.var->name), end));
    if (loop.annotations.contains(kShuffle)) {
      const Let& let = *loop.body.as<Let>();
      const Expr distance =
          make_op(Op::ShiftRight, {int64_t{1} << (extent.as_int().value() - 1), loop.var});
      out_.add(dialect_.constant(
          declare(let.var, let.var->name),
          dialect_.shuffle_down(exprs_.write(let.value), exprs_.write(distance))));
      statement(let.body);
    } else if (const If* exit = exit_test(loop)) {
      out_.open(dialect_.branch_head(exprs_.write(~exit->condition)));
      out_.add("break;");
      out_.close();
      statement(exit->then_case);
    } else {
      statement(loop.body);
    }
    out_.close();
    names_.leave();
    exprs_.known = outer;
  }

  void write_form(const If& branch) {
    out_.open(dialect_.branch_head(exprs_.write(branch.condition)));
    nested(branch.then_case, branch.condition);
    if (branch.else_case) {
      out_.otherwise();
      nested(branch.else_case, ~branch.condition);
    }
    out_.close();
  }

  void write_form(const Let& let) {
    const bool is_own_index = is_index(let.var);
    const Text value = is_own_index ? exprs_.write_index(let.value) : exprs_.write_data(let.value);
    out_.add(dialect_.constant(declare(let.var, let.var->name), value));
    if (is_own_index) exprs_.definitions[let.var] = substitute(let.value, exprs_.definitions);
    statement(let.body);
  }

  void write_form(const Store& store) {
    if (instruction_.empty()) {
      out_.add(exprs_.write_store(store));
      return;
    }
    const auto address = [&](const Expr& element) {
      return prefix_text("&", exprs_.write_place(element->buffer, element.arg(0)));
    };
    Exprs elements = {store.buffer[store.indices]};
    // The loads inside an index are no operands.
    const std::function<void(const Expr&)> collect = [&](const Expr& e) {
      if (e.op() == Op::Load) return elements.push_back(e);
      std::ranges::for_each(e->args, collect);
    };
    collect(store.value);
    out_.add(call_text(dialect_.instruction(instruction_), map(elements, address)).code + ";");
  }

  void write_form(const Block& block) {
    const Annotations& notes = block.annotations;
    if (notes.contains(kInstruction)) {
      instruction_ = std::get<std::string>(notes.at(kInstruction));
      statement(block.body);
      instruction_.clear();
    } else if (notes.contains(kHasTensorCores)) {
      const bool has_them = std::get<int64_t>(notes.at(kHasTensorCores)) != 0;
      out_.add(has_them ? fmt::format("#if {}", kTensorCoreTest)
                        : fmt::format("#if !({})", kTensorCoreTest));
      statement(block.body);
      out_.add("#endif");
    } else {
      out_.add(dialect_.barrier(covers_device_memory(block)));
    }
  }

  static void write_form(const Prefetch& /*hint*/) {}

  const SourceKernel& kernel_;
  Dialect& dialect_;
  Identifiers& names_;
  Lines& out_;
  ExprWriter exprs_;
  /// Inside the block of an instruction, its name.
  std::string instruction_;
};

}  // namespace

DType SourceKernel::passed_type(const Var& scalar) const {
  if (is_index(scalar)) return index_type;
  return scalar.type().is_bool() ? kInt32 : held_type(scalar.type());
}

std::string write_source(std::vector<SourceKernel>& kernels, const Gpu& gpu) {
  const std::unique_ptr<Dialect> dialect = Dialect::make(gpu.language);
  Identifiers names;
  // The ending keeps them apart from the languages' many built-in functions.
  for (SourceKernel& kernel : kernels) kernel.name = names.take(kernel.name + "_kernel");
  Lines out;
  for (const SourceKernel& kernel : kernels) {
    if (&kernel != kernels.data()) out.add("");
    in_context("in " + (kernel.origin.empty() ? kernel.name : kernel.origin), [&] {
      if (kernel.index_type == kInt64 && gpu.language == Language::Wgsl)
        fail("its indices need more than the 32 bits that WGSL has. Use smaller arrays");
      KernelWriter(kernel, *dialect, names, out).write();
    });
  }
  const std::string preamble = dialect->preamble();
  return "// Generated by Tilewright.\n\n" + preamble + (preamble.empty() ? "" : "\n") +
         dialect->definitions() + out.text();
}

}  // namespace tw
