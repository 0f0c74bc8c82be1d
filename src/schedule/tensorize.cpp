// tensorize, and the intrinsics that it can use.

#include <mutex>

#include "ir/equality.h"
#include "ir/printer.h"
#include "ir/traverse.h"
#include "ir/usage.h"
#include "ir/verifier.h"
#include "schedule/site.h"

namespace tw {
namespace {

struct Intrinsic {
  Function description;
  Function implementation;
};

struct Intrinsics {
  std::mutex mutex;
  std::map<std::string, Intrinsic> by_name;
};

Intrinsics& intrinsics() {
  static Intrinsics all;
  return all;
}

Intrinsic find_intrinsic(const Site& site, const std::string& name) {
  const std::scoped_lock lock(intrinsics().mutex);
  const auto& all = intrinsics().by_name;
  if (!all.contains(name)) {
    site.refuse("no intrinsic is named '{}'. Register it first. The known ones are: [{}].", name,
                join(map(all, [](const auto& entry) { return entry.first; })));
  }
  return all.at(name);
}

/// The same work without blocks, unit loops or fused multiply-adds, which a match looks through.
Stmt bare_loops(const Stmt& stmt) {
  const auto unfuse = [](const Expr& e) {
    return e.op() == Op::Fma ? e.arg(2) + e.arg(0) * e.arg(1) : e;
  };
  return rewrite(stmt, [&](const Stmt& node) {
    if (const For* loop = node.as<For>(); loop != nullptr && loop->range.extent.as_int() == 1) {
      return substitute(loop->body, {{loop->var, loop->range.min}});
    }
    const Block* block = node.as<Block>();
    if (block == nullptr)
      return map_own_exprs(node, [&](const Expr& e) { return rewrite(e, unfuse); });
    Expr starts = true;
    for (const Axis& axis : block->axes_of(AxisKind::Reduce))
      starts = starts & eq(axis.var, axis.domain.min);
    const Stmt init = block->init ? make_stmt(If{starts, block->init}) : Stmt();
    return make_stmt(
        If{block->predicate, substitute(make_seq({init, block->body}), block->bindings())});
  });
}

/// Finds which buffers, offsets and sizes make a description do what the program does.
class Matcher {
 public:
  Matcher(const Site& site, const Function& description, Analyzer context)
      : site_(site),
        context_(std::move(context)),
        open_(symbols(description)),
        params_(description.buffer_params()) {}

  void match(const Stmt& want, const Stmt& have) {
    const std::vector<Stmt> wanted = children(want);
    const std::vector<Stmt> found = children(have);
    const Exprs want_exprs = own_exprs(want);
    const Exprs have_exprs = own_exprs(have);
    if (want->form.index() != have->form.index() || wanted.size() != found.size() ||
        !as_seq(want).buffers.empty() || !as_seq(have).buffers.empty() ||
        want.as<Prefetch>() != nullptr) {
      differ(to_script(want), to_script(have));
    }
    if (const Store* store = want.as<Store>()) {
      match(store->buffer[store->indices], have.as<Store>()->buffer[have.as<Store>()->indices]);
      match(store->value, have.as<Store>()->value);
      return;
    }
    for (size_t i = 0; i < want_exprs.size(); ++i) match(want_exprs[i], have_exprs[i]);
    if (const For* loop = want.as<For>()) pair_locals(loop->var, have.as<For>()->var);
    if (const Let* let = want.as<Let>()) pair_locals(let->var, have.as<Let>()->var);
    for (size_t i = 0; i < wanted.size(); ++i) match(wanted[i], found[i]);
  }

  /// The implementation's body, working on the program's buffers.
  Stmt instantiate(const Intrinsic& intrinsic) const {
    const std::vector<Var> own = symbols(intrinsic.implementation);
    VarMap sizes;
    for (size_t i = 0; i < open_.size(); ++i) {
      if (!values_.contains(open_[i]))
        site_.refuse("the loops do not determine '{}' of the intrinsic.", open_[i]->name);
      sizes[own[i]] = values_.at(open_[i]);
    }
    Stmt body = substitute(fresh_copy(intrinsic.implementation.body), sizes);
    const std::vector<Buffer> written = buffers_written(intrinsic.description.body);
    for (size_t i = 0; i < params_.size(); ++i) {
      const Expr& origin = origins_.at(params_[i]);
      for (const Buffer& output : written) {
        if (output == params_[i] || origins_.at(output)->buffer != origin->buffer) continue;
        site_.refuse(
            "'{}' would be two operands of the intrinsic, one of them written. Call "
            "cache_read first.",
            origin->buffer->name);
      }
      body = redirect(body, intrinsic.implementation.buffer_params()[i], origin->buffer,
                      [&](const Exprs& indices) { return shifted(origin->args, indices, 1); });
    }
    return body;
  }

 private:
  /// An operand's indices line up with the trailing dimensions.
  static Exprs shifted(Exprs base, const Exprs& indices, int sign) {
    for (size_t i = 1; i <= indices.size(); ++i) {
      base[base.size() - i] =
          Analyzer().simplify(base[base.size() - i] + indices[indices.size() - i] * sign);
    }
    return base;
  }

  void pair_locals(const Var& want, const Var& have) {
    values_[want] = have;
    locals_.push_back(have);
  }

  bool is_fixed(const Expr& e) const { return loads_in(e).empty() && !uses_any(e, locals_); }

  void match(const Expr& want, const Expr& have) {
    bool same = want.type() == have.type();
    if (same && contains(open_, want) && !values_.contains(want)) {
      same = is_fixed(have) && (want->role != VarRole::Size || context_.prove(le(0, have)));
      values_[want] = have;
    } else if (same && is_index(want) && is_index(have)) {
      same = Analyzer().prove_equal(substitute(want, values_), have);
    } else if (same && want->args.empty() && !want->buffer) {
      same = substitute(want, values_) == have;
    } else if (same && want.op() == Op::Load && have.op() == Op::Load) {
      same = match_access(want, have);
    } else {
      same = same && want.op() == have.op();
      for (size_t i = 0; same && i < want->args.size(); ++i) match(want.arg(i), have.arg(i));
    }
    if (!same) differ(to_script(want), to_script(have));
  }

  bool match_access(const Expr& want, const Expr& have) {
    if (want->args.size() > have->args.size() || !std::ranges::all_of(want->args, is_index))
      return false;
    const Expr origin = have->buffer[shifted(have->args, substitute(want->args, values_), -1)];
    const auto is_offset = [&](const Expr& e) { return is_fixed(e) && !uses_any(e, open_); };
    return std::ranges::all_of(origin->args, is_offset) &&
           origins_.emplace(want->buffer, origin).first->second == origin;
  }

  [[noreturn]] void differ(const std::string& want, const std::string& have) const {
    site_.refuse(
        "the intrinsic describes\n  {}\nwhere the program has\n  {}\nSplit, reorder, pad or "
        "decompose until the two agree.",
        want, have);
  }

  const Site& site_;
  Analyzer context_;
  std::vector<Var> open_;
  std::vector<Buffer> params_;
  std::vector<Var> locals_;
  VarMap values_;
  /// For each operand, the element of the program's buffer that is its first.
  std::map<Buffer, Expr> origins_;
};

}  // namespace

void register_intrinsic(const std::string& name, const Function& description,
                        const Function& implementation) {
  verify(description);
  verify(implementation);
  if (!structural_equal(description.with_body(make_seq({})),
                        implementation.with_body(make_seq({}))) ||
      symbols(description).size() != symbols(implementation).size()) {
    fail("intrinsic '{}': the description and the implementation must take the same parameters",
         name);
  }
  const std::vector<Buffer> params = description.buffer_params();
  for (size_t i = 0; i < params.size(); ++i) {
    if (!contains(buffers_used(description.body), params[i])) {
      fail("intrinsic '{}': the description does not use '{}'", name, params[i]->name);
    }
    if (contains(buffers_written(description.body), params[i]) !=
        contains(buffers_written(implementation.body), implementation.buffer_params()[i])) {
      fail("intrinsic '{}': only one of the two functions writes '{}'", name, params[i]->name);
    }
  }
  const std::scoped_lock lock(intrinsics().mutex);
  intrinsics().by_name[name] = {description, implementation};
}

void Schedule::tensorize(const BlockOrLoop& target, const std::string& intrinsic,
                         bool preserve_unit_iters) {
  const Site asked = site_of(func_, "tensorize", target);
  const Intrinsic found = find_intrinsic(asked, intrinsic);
  Schedule tiled = *this;
  const auto* loop = std::get_if<LoopRef>(&target);
  const BlockRef block =
      loop != nullptr ? tiled.blockize(*loop, preserve_unit_iters) : std::get<BlockRef>(target);
  const Site site(tiled.func(), "tensorize", block);
  const Analyzer inside = enter(site.context(), site.stmt(), site.block().body);
  Matcher matcher(asked, found.description, inside);
  matcher.match(simplify(bare_loops(found.description.body)),
                simplify(bare_loops(site.block().body), inside));
  Block changed = site.block();
  changed.body = matcher.instantiate(found);
  commit(func_.with_body(replace(tiled.func().body, site.stmt(), make_stmt(std::move(changed)))),
         {"tensorize",
          {handle(target), literal(intrinsic),
           flag("preserve_unit_iters", preserve_unit_iters, true)}});
}

}  // namespace tw
