// Printing a function and parsing the text gives an equal function.

#include "helpers/random_schedule.h"
#include "ir/equality.h"
#include "ir/printer.h"
#include "ir/verifier.h"
#include "script/parser.h"
#include "support/error.h"

namespace tw::testing {
namespace {

/// Makes well-formed programs that need not be safe to run.
class Generator : Dice {
 public:
  explicit Generator(unsigned seed) : Dice(seed) {}

  Function function() {
    Function func{name(), {}, {}};
    vars_ = {make_size_var(name())};
    if (one_in(2)) func.params.emplace_back(vars_[0]);
    for (int i = 0; i < 3; ++i) {
      buffers_.push_back(buffer({below(5), vars_[0], vars_[0] * 2 + 1}));
      func.params.emplace_back(buffers_.back());
    }
    for (const Var& var : {make_index_var(name()), make_value_var(name(), kFloat32)}) {
      vars_.push_back(var);
      func.params.emplace_back(var);
    }
    func.body = stmt(4);
    return func;
  }

  /// Damages a text at a few places.
  std::string mutate(std::string text) {
    for (int edits = 1 + below(3); edits > 0; --edits) {
      const auto place = [&] { return any_bits() % (text.size() + 1); };
      const std::string piece = one_in(2)
                                    ? text.substr(place(), any_bits() % 12)
                                    : pick<std::string>({"", "\n", ",", "()", "[:]", "*", "0", ".5",
                                                         "None", "\"", "\xFF", ".data"});
      text.replace(place(), any_bits() % 4, piece);
    }
    return text;
  }

 private:
  int below(int limit) { return between(0, limit - 1); }
  uint64_t any_bits() { return Dice::below(size_t{1} << 32) << 32 | Dice::below(size_t{1} << 32); }

  std::string name() {
    return pick<std::string>(
        {"i", "i", "i_1", "A", "T", "for", "range", "root", "a.b", "", "2x", "min", "q\"\\\r\n"});
  }

  DType type() {
    return pick<DType>({kBool, kInt8, kInt32, kInt64, kUInt8, kUInt32, kUInt64, kFloat16, kFloat32,
                        kFloat32, kFloat64});
  }

  Buffer buffer(const Exprs& extents) {
    Exprs shape;
    for (int rank = below(3); rank > 0; --rank) shape.push_back(pick(extents));
    return Buffer{name(), type(), shape, one_in(3) ? "shared" : "global"};
  }

  Exprs indices(const Buffer& of, int depth) {
    return map(of->shape, [&](const Expr&) { return expr(kIndex, depth); });
  }

  Expr leaf(DType of) {
    if (!one_in(3)) return cast(of, pick(vars_));
    if (one_in(2)) return make_const(of, below(7) - 3);
    if (one_in(2)) return make_const(Scalar::from_bits(of, any_bits()));
    return make_const(one_in(2) ? Scalar::lowest(of) : Scalar::highest(of));
  }

  Expr expr(DType of, int depth) {
    if (depth-- <= 0) return leaf(of);
    const DType other = type();
    switch (below(9)) {
      case 0: return cast(of, expr(other, depth));
      case 1: {
        const Buffer source = pick(buffers_);
        return cast(of, source[indices(source, depth)]);
      }
      case 2: {
        const Exprs args = {expr(kBool, depth), expr(of, depth), expr(of, depth)};
        return select(args[0], args[1], args[2]);
      }
      case 3:
        if (of.bits != other.bits || of.is_bool() || other.is_bool()) return leaf(of);
        return reinterpret(of, expr(other, depth));
      default: return operation(of, depth);
    }
  }

  Expr operation(DType of, int depth) {
    for (;;) {
      const auto op = static_cast<Op>(below(static_cast<int>(Op::Ramp)));
      const OpInfo& about = info(op);
      const DType from = is_comparison(op) ? type() : of;
      const bool allowed = accepts(about.domain, from);
      if (about.arity == 0 || !allowed || (is_comparison(op) && !of.is_bool())) continue;
      Exprs args(static_cast<size_t>(about.arity));
      for (Expr& arg : args) arg = expr(from, below(depth + 1));
      return make_op(op, args);
    }
  }

  Range range() {
    const Expr begin = one_in(2) ? 0 : expr(kIndex, below(2));
    const Expr other = expr(kIndex, below(2));
    return {begin, pick<Expr>({other, other - begin, begin + other - begin,
                               make_op(Op::Sub, {begin, begin})})};
  }

  Annotations annotations() {
    if (!one_in(4)) return {};
    return {{name(), static_cast<int64_t>(any_bits())}, {"text", name()}};
  }

  Stmt store() {
    const Buffer target = pick(buffers_);
    const DType of = target->type;
    const Exprs at = indices(target, 1);
    if (!of.is_float() || one_in(2)) return make_stmt(Store{target, at, expr(of, 3)});
    const Expr x = expr(of, below(2));
    const Expr y = expr(of, below(2));
    const Expr sum = target[at];
    const Exprs updates = {sum + x * y, x * y + sum, make_op(Op::Fma, {x, y, sum})};
    return make_stmt(Store{target, at, pick(updates)});
  }

  Stmt block(int depth) {
    Block result{.name = name(), .annotations = annotations()};
    if (one_in(3)) result.predicate = expr(kBool, 2);
    for (int count = below(3); count > 0; --count) {
      result.axes.push_back({make_index_var(name()),
                             one_in(2) ? AxisKind::Reduce : AxisKind::Spatial, range(),
                             expr(kIndex, 1)});
    }
    for (const Axis& axis : result.axes) vars_.push_back(axis.var);
    if (one_in(2)) result.init = stmt(depth);
    result.body = stmt(depth);
    return make_stmt(result);
  }

  Stmt stmt(int depth) {
    const size_t var_count = vars_.size();
    const size_t buffer_count = buffers_.size();
    Stmt result = depth == 0 ? store() : compound(depth - 1);
    vars_.resize(var_count);
    buffers_.resize(buffer_count);
    return result;
  }

  Stmt compound(int depth) {
    switch (below(6)) {
      case 0: {
        For loop{make_index_var(name()), range(), {}, "", annotations()};
        if (one_in(2)) loop.kind = static_cast<LoopKind>(below(5));
        if (loop.kind == LoopKind::ThreadBound) loop.thread = "threadIdx.y";
        vars_.push_back(loop.var);
        loop.body = stmt(depth);
        return make_stmt(loop);
      }
      case 1: return block(depth);
      case 2: return make_stmt(If{expr(kBool, 2), stmt(depth), one_in(2) ? stmt(depth) : Stmt()});
      case 3: {
        const Expr value = expr(type(), below(3));
        const Var var = make_value_var(name(), value.type());
        vars_.push_back(var);
        return make_stmt(Let{var, value, stmt(depth)});
      }
      default: {
        Seq seq;
        if (one_in(2)) seq.buffers = {buffers_.emplace_back(buffer({3, vars_[0]}))};
        for (int count = below(4); count > 0; --count) seq.stmts.push_back(stmt(depth));
        return make_stmt(seq);
      }
    }
  }

  std::vector<Var> vars_;
  std::vector<Buffer> buffers_;
};

constexpr unsigned kPrograms = 1500;

TEST(RoundTrip, RandomProgramsParseBackEqual) {
  for (unsigned seed = 0; seed < kPrograms; ++seed) {
    const Function func = Generator(seed).function();
    verify(func);
    const std::string text = to_script(func);
    SCOPED_TRACE(fmt::format("seed {}\n{}", seed, text));
    const Function parsed = parse_function(text);
    ASSERT_TRUE(structural_equal(parsed, func)) << to_script(parsed);
  }
}

TEST(RoundTrip, ScheduledProgramsParseBackEqual) {
  for (const unsigned seed : schedule_seeds(100)) {
    for (const ScheduleStep& step : RandomSchedule(seed).steps) {
      const std::string text = to_script(step.func);
      ASSERT_TRUE(structural_equal(parse_function(text), step.func)) << "seed " << seed << text;
    }
  }
}

TEST(RoundTrip, DamagedTextParsesOrGivesAnErrorWithACaret) {
  unsigned accepted = 0;
  for (unsigned seed = 0; seed < kPrograms; ++seed) {
    Generator generator(seed);
    const std::string text = generator.mutate(to_script(generator.function()));
    SCOPED_TRACE(fmt::format("seed {}\n{}", seed, text));
    try {
      const Function func = parse_function(text);
      ASSERT_TRUE(structural_equal(parse_function(to_script(func)), func));
      ++accepted;
    } catch (const Error& error) {
      ASSERT_TRUE(std::string_view(error.what()).ends_with('^')) << error.what();
    }
  }
  EXPECT_GT(accepted, 0U);
  EXPECT_LT(accepted, kPrograms / 2);
}

TEST(RoundTrip, AwkwardFloatsKeepTheirBits) {
  const Buffer out("out", kFloat32, {});
  // Rounds twice; minus zero; the least subnormal; NaNs with a sign and with a payload.
  for (const uint64_t bits : {0x15AE43FDU, 0x80000000U, 1U, 0xFFC00000U, 0x7FC00001U}) {
    const Function func{"f", {out}, make_stmt(Store{out, {}, make_const({kFloat32, bits})})};
    EXPECT_EQ(parse_function(to_script(func)).body.as<Store>()->value->payload, bits);
  }
}

}  // namespace
}  // namespace tw::testing
