#include "arith/dependence.h"
#include "ir/traverse.h"
#include "ir/usage.h"
#include "schedule/infer/folds.h"
#include "schedule/infer/passes.h"
#include "schedule/legality.h"

namespace tw {
namespace {

/// One accumulator, in terms of the loops.
struct Fold {
  Expr element;
  Expr init;
  Expr next;
  /// Whether it is a sum or the like that no other accumulator reads.
  bool is_plain = false;
};

struct LoopKinds {
  std::vector<For> spatial;
  std::vector<For> reduce;
};

/// Absent unless each iteration of the spatial loops has elements of its own, and nothing else that
/// the nest writes is read.
std::optional<LoopKinds> sort_loops(const PerfectNest& nest, const Updates& updates,
                                    const Analyzer& known) {
  const Exprs elements = elements_of(updates);
  const auto is_spatial = [&](const For& loop) { return uses(elements, loop.var); };
  LoopKinds kinds{filter(nest.loops, is_spatial), filter(nest.loops, std::not_fn(is_spatial))};
  const auto is_ragged = [&](const For& loop) {
    return uses_any(loop.range.extent, loop_vars(nest.loops));
  };
  if (kinds.reduce.empty() || std::ranges::any_of(nest.loops, is_ragged)) return std::nullopt;
  const std::vector<Buffer> written = buffers_written(nest.body);
  for (const Update& update : updates) {
    const auto is_other = [&](const Expr& load) {
      return contains(written, load->buffer) && !contains(elements, load);
    };
    if (!std::ranges::all_of(update.element->args, is_index) ||
        std::ranges::any_of(loads_in(update.next()), is_other) ||
        loops_without_dependence(update.element->buffer, nest.loops, known) !=
            loop_vars(kinds.spatial))
      return std::nullopt;
  }
  // The result's buffer has the order of the first element's.
  const std::vector<Var> order = loop_vars(kinds.spatial);
  std::ranges::sort(kinds.spatial, {}, [&](const For& loop) {
    const auto is_its_own = [&](const Expr& index) { return uses(index, loop.var); };
    return std::pair(std::ranges::find_if(elements[0]->args, is_its_own),
                     index_of(order, loop.var));
  });
  return kinds;
}

/// Finds an init in a test for the first term: `if k == 0: acc = 0`.
void take_first_step(Fold& fold, const Exprs& elements, const LoopKinds& kinds,
                     const Analyzer& known) {
  const std::vector<Var> counters = loop_vars(kinds.reduce);
  const VarMap start = zip_vars(counters, Exprs(counters.size(), 0));
  const auto is_first = [&](const Expr& test) {
    return !test->has_data && uses_any(test, counters) && known.prove(substitute(test, start)) &&
           std::ranges::all_of(counters, [&](const Var& counter) {
             return known.assuming(lt(0, counter)).prove(~test);
           });
  };
  const auto normal = [&](const Expr& e) {
    const bool is_turned = e.op() == Op::Select && !e.arg(0)->has_data && is_first(~e.arg(0));
    return is_turned ? select(known.simplify(~e.arg(0)), e.arg(2), e.arg(1)) : e;
  };
  fold.next = rewrite(fold.next, normal);
  Exprs resets;
  walk(fold.next, [&](const Expr& e) {
    if (e.op() == Op::Select && e.arg(2) == fold.element && !reads_any(e.arg(1), elements) &&
        is_first(e.arg(0)))
      push_unique(resets, e);
  });
  if (resets.size() == 1) {
    fold.init = resets[0];
  } else if (const Expr next = fold.next; next.op() == Op::Select && is_first(next.arg(0))) {
    // `acc = term if k == 0 else acc + term`
    for (const Reducer reducer : {Reducer::Sum, Reducer::Product, Reducer::Min, Reducer::Max}) {
      if (fold.element.type().is_bool() || reads_any(next.arg(1), elements)) break;
      if (next.arg(2) != combine(reducer, fold.element, next.arg(1))) continue;
      fold = {fold.element, identity(reducer, next.type()), next.arg(2)};
    }
  }
}

/// Replaces `init if first else element` by the element, if that is the only way it is read.
void take_inits(std::vector<Fold>& folds, const LoopKinds& kinds, const Analyzer& known) {
  const Exprs elements = map(folds, std::mem_fn(&Fold::element));
  for (Fold& fold : folds) take_first_step(fold, elements, kinds, known);
  const std::vector<Var> counters = loop_vars(kinds.reduce);
  for (Fold& fold : folds) {
    const Expr reset = fold.init;
    if (reset.op() != Op::Select) continue;
    const Var stand_in = make_value_var("reset", reset.type());
    const bool is_read_raw = std::ranges::any_of(folds, [&](const Fold& other) {
      return reads_any(replace_parts(other.next, {{reset, stand_in}}), {fold.element});
    });
    fold.init = is_read_raw
                    ? fold.element
                    : substitute(reset.arg(1), zip_vars(counters, Exprs(counters.size(), 0)));
    if (is_read_raw) continue;
    for (Fold& other : folds) other.next = replace_parts(other.next, {{reset, fold.element}});
  }
}

/// Fails unless each is plain, or one of the two of an argmax.
bool canonicalize(std::vector<Fold>& folds) {
  size_t others = 0;
  for (Fold& fold : folds) {
    const bool is_tied = std::ranges::any_of(folds, [&](const Fold& other) {
      return &other != &fold &&
             (reads_any(other.next, {fold.element}) || reads_any(fold.next, {other.element}));
    });
    const Expr plain = is_tied ? Expr() : as_fold(fold.next, fold.element);
    if (!plain && !newcomer_of(fold.next, fold.element)) return false;
    fold = {fold.element, fold.init, plain ? plain : fold.next, static_cast<bool>(plain)};
    others += plain ? 0 : 1;
  }
  return others == 0 || others == 2;
}

/// Products are tiled one by one, unless their terms share more than a few operations.
bool are_better_apart(const std::vector<Fold>& folds, const LoopKinds& kinds) {
  constexpr double kSharedWork = 4;
  if (!std::ranges::all_of(folds, &Fold::is_plain)) return false;
  double apart = 0;
  Expr together = 0.0;
  for (const Fold& fold : folds) {
    const Exprs operands = filter(loads_in(fold.next), [&](const Expr& load) {
      return uses_any(load, loop_vars(kinds.reduce));
    });
    const auto is_reused = [&](const Expr& load) {
      return std::ranges::any_of(kinds.spatial,
                                 [&](const For& loop) { return !uses(load, loop.var); });
    };
    if (kinds.spatial.size() < 2 || !std::ranges::all_of(operands, is_reused)) return false;
    apart += arithmetic_in(cast(kFloat64, fold.next)) + 1;
    together = together + cast(kFloat64, fold.next);
  }
  return apart - arithmetic_in(together) <= kSharedWork;
}

class ReductionWriter {
 public:
  ReductionWriter(LoopKinds kinds, Expr guard, Expr has_terms)
      : kinds_(std::move(kinds)), guard_(std::move(guard)), has_terms_(std::move(has_terms)) {}

  /// One block for all, and then a copy for each.
  Stmt write(std::vector<Fold> folds) const {
    const size_t count = folds.size();
    const Expr saw_nan = watch_for_nan(folds);
    const std::vector<Var> spatial = loop_vars(kinds_.spatial);
    const Exprs shape = map(kinds_.spatial, [](const For& loop) { return loop.range.extent; });
    Seq result;
    std::map<Expr, Expr> own;
    for (const Fold& fold : folds) {
      const Buffer& home = fold.element->buffer;
      own[fold.element] =
          result.buffers.emplace_back(home->name + "_total", home->type, shape)[spatial];
    }
    const auto stores = [&](const std::vector<Fold>& some, bool is_init) {
      return store_together(map(some, [&](const Fold& fold) { return own.at(fold.element); }),
                            map(some, [&](const Fold& fold) {
                              return is_init ? fold.init : replace_parts(fold.next, own);
                            }));
    };
    result.stmts.push_back(reduction(stores(folds, true), stores(folds, false), folds[0].element));
    folds.resize(count);
    if (saw_nan) {
      std::vector<For> in_order = kinds_.reduce;
      in_order.front().annotations["seldom_runs"] = int64_t{1};
      const Stmt again =
          make_seq({stores(folds, true), wrap_in_loops(in_order, stores(folds, false))});
      result.stmts.push_back(
          as_block(kinds_.spatial, make_stmt(If{has_terms_ & ne(own.at(saw_nan), 0), again})));
    }
    for (const Fold& fold : folds) {
      result.stmts.push_back(as_block(
          kinds_.spatial, store_update({fold.element, own.at(fold.element), guard_ & has_terms_})));
    }
    return make_stmt(std::move(result));
  }

 private:
  /// Where a NaN can win an argmax, the order of the terms matters. So a further accumulator looks
  /// for one, and such a row is done again in order. Returns that accumulator, or null.
  static Expr watch_for_nan(std::vector<Fold>& folds) {
    const auto value = std::ranges::find_if(folds, [&](const Fold& fold) {
      return !fold.is_plain && fold.element.type().is_float() &&
             !ignores_nan(fold.next, fold.element) &&
             std::ranges::any_of(folds, [&](const Fold& other) {
               return &other != &fold && reads_any(other.next, {fold.element});
             });
    });
    if (value == folds.end()) return {};
    const auto is_nan = [](const Expr& x) { return cast(kInt32, ne(x, x)); };
    Expr flag = Buffer("saw_nan", kInt32, {})[{}];
    const Expr term = is_nan(newcomer_of(value->next, value->element));
    folds.push_back({flag, is_nan(value->init), flag | term, true});
    return flag;
  }

  Stmt reduction(const Stmt& init, const Stmt& step, const Expr& element) const {
    Block block{.name = element->buffer->name};
    VarMap axes;
    for (const For& loop : concat(kinds_.spatial, kinds_.reduce)) {
      const bool reduces = block.axes.size() >= kinds_.spatial.size();
      axes[loop.var] = make_index_var("v" + loop.var->name);
      block.axes.push_back(
          {axes[loop.var], reduces ? AxisKind::Reduce : AxisKind::Spatial, loop.range});
    }
    block.init = substitute(init, axes);
    block.body = substitute(step, axes);
    return make_nest(block);
  }

  LoopKinds kinds_;
  Expr guard_;
  Expr has_terms_;
};

}  // namespace

std::optional<Stmt> as_reductions(const PerfectNest& nest, const Surroundings& around) {
  const Analyzer& known = nest.inner.known;
  std::optional<Updates> updates = updates_of(nest.body, known);
  const std::optional<LoopKinds> kinds =
      updates && !updates->empty() ? sort_loops(nest, *updates, around.known) : std::nullopt;
  if (!kinds) return std::nullopt;

  // Tests that all share, and that only spatial indices decide, say which results are wanted.
  const auto picks_results = [&](const Expr& test) {
    return !test->has_data && !uses_any(test, loop_vars(kinds->reduce)) &&
           std::ranges::all_of(
               *updates, [&](const Update& each) { return contains(tests_of(each.guard), test); });
  };
  const Exprs shared = filter(tests_of((*updates)[0].guard), picks_results);
  const Expr wanted = conjunction(shared);
  const auto is_safe = [&](const Expr& e) {
    return std::ranges::all_of(loads_in(e), [&](const Expr& load) {
      return nest.inner.is_in_bounds(load) &&
             (is_true(wanted) || contains(around.arrays, load->buffer));
    });
  };
  Expr has_terms = true;
  for (const For& loop : kinds->reduce) has_terms = has_terms & lt(0, loop.range.extent);
  has_terms = around.known.simplify(has_terms);

  std::vector<Fold> folds;
  for (Update update : *updates) {
    const Expr rest = all_in_turn(
        filter(tests_of(update.guard), [&](const Expr& test) { return !contains(shared, test); }));
    // The element is read and stored even if the rest never holds.
    if (!is_true(rest) && !nest.inner.is_in_bounds(update.element, wanted)) return std::nullopt;
    const Var stand_in = make_value_var("accumulator", update.element.type());
    if (is_safe(replace_parts(select(rest, update.value, stand_in), {{update.element, stand_in}})))
      update.guard = rest;
    folds.push_back({update.element, update.element, update.next()});
  }
  take_inits(folds, *kinds, known);
  if (!canonicalize(folds)) return std::nullopt;
  for (Fold& fold : folds) {
    if (!is_safe(fold.init))
      fold.init = select(wanted & has_terms, fold.init, make_const(fold.init.type(), 0));
  }
  const ReductionWriter writer(*kinds, wanted, has_terms);
  if (!are_better_apart(folds, *kinds)) return writer.write(folds);
  return make_seq(map(folds, [&](const Fold& fold) { return writer.write({fold}); }));
}

}  // namespace tw
