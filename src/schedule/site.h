#pragma once

// What the primitives share: finding their target, and refusing.

#include "arith/scope.h"
#include "ir/stage.h"
#include "schedule/trace.h"
#include "support/error.h"

namespace tw {

/// A block and the loops that hold nothing else.
struct OwnNest {
  /// The path to the outermost of those loops, or to the block if there are none.
  Path path;
  std::vector<For> loops;

  const Stmt& stmt() const { return path.back(); }
  /// The sequence that holds the nest, or else the nest itself.
  const Stmt& holder() const;
  std::vector<Var> vars() const;
};

/// The loop or block that a primitive works on.
class Site {
 public:
  Site(const Function& func, std::string primitive, const LoopRef& loop);
  Site(const Function& func, std::string primitive, const BlockRef& block);

  const Path& path() const { return path_; }
  const Stmt& stmt() const { return path_.back(); }
  const For& loop() const { return *stmt().as<For>(); }
  const Block& block() const { return *stmt().as<Block>(); }
  /// What is known just outside.
  Analyzer context() const { return context_at(path_); }

  /// What to simplify a replacement with.
  Analyzer context(bool preserve_unit_iters) const {
    return preserve_unit_iters ? context().keeping_unit_loops() : context();
  }

  OwnNest own_nest() const;
  /// The loops up to the parent block, outermost first.
  std::vector<For> enclosing_loops() const;
  /// The elements that one instance of the block computes, as loads in terms of its spatial axes.
  /// Refuses unless their values depend on nothing but those axes and other buffers.
  Exprs outputs() const;
  /// The block as a stage. Refuses if it is none.
  Stage stage() const;
  /// The buffer at this position among those that the block writes.
  Buffer written_buffer(size_t index) const;
  std::vector<Buffer> reads() const;
  Buffer read_buffer(size_t index) const;

  /// Refuses unless the caller's expressions, apart from null ones, use only the function's
  /// symbols, the variables around the site, and `extra`.
  void require_in_scope(const Exprs& exprs, const std::vector<Var>& extra = {}) const;

  template <class... Args>
  [[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) const {
    throw error(fmt::format(format, std::forward<Args>(args)...));
  }

 private:
  ScheduleError error(const std::string& reason) const;

  Function func_;
  std::string primitive_;
  Path path_;
};

Site site_of(const Function& func, const std::string& primitive, const BlockOrLoop& target);

bool overlap(const std::vector<Buffer>& a, const std::vector<Buffer>& b);
/// `root` without the statement `part`.
Stmt without(const Stmt& root, const Stmt& part);
/// The position of the statement that is or holds `part`, or the size of the list.
size_t position_of(const std::vector<Stmt>& stmts, const Stmt& part);
/// The tests that put `index` in `range`.
Expr in_range(const Expr& index, const Range& range);

/// Wraps `body` in copies of the loops, the first outermost.
Stmt wrap_in_loops(const std::vector<For>& loops, Stmt body);
std::vector<Var> loop_vars(const std::vector<For>& loops);
Analyzer inside_loops(Analyzer context, const std::vector<For>& loops);

}  // namespace tw
