// group_products. An instruction such as vpdpbusd takes four unsigned bytes and four signed ones in
// each lane. Take a product of signed bytes with a depth of 6:
//
//   sum[i, j] = 0
//   sum[i, j] += int32(a[i, k]) * int32(b[k, j])                  over k < 6
//
// 1. `b` is packed into words of four terms, with zeros to fill the last.
// 2. `a` is read a word at a time where it lies. Here it needs a copy first: its rows grow to 8
//    elements, and 128 is added to make each unsigned.
// 3. Each product is then too large by 128 b[k, j]. That does not depend on `i`, so it is summed
//    once, and the sum starts below zero by as much. Zero points leave the terms in the same way.
//
//   words[q, j]  = join_bytes(b[4 q, j], b[4 q + 1, j], ...)
//   bytes[i, k]  = uint8(a[i, k] + 128) if k < 6 else 0
//   totals[j]   += int32(b[k, j])
//   sum[i, j]    = -128 * totals[j]
//   sum[i, j]    = dot_bytes(join_bytes(bytes[i, 4 q], ...), words[q, j], sum[i, j])    over q < 2
//
// All of it is arithmetic modulo 2^32, so no bit of the result changes.

#include "ir/bytes.h"
#include "ir/integer_products.h"
#include "ir/traverse.h"
#include "ir/usage.h"
#include "schedule/legality.h"
#include "schedule/site.h"

namespace tw {
namespace {

/// What must be taken from each value of `type` for it to fit `part`. Absent if nothing will do.
std::optional<int64_t> shift_into(DType part, DType type) {
  if (type.bits > part.bits) return std::nullopt;
  const int64_t above = Scalar::highest(type).integer() - Scalar::highest(part).integer();
  const int64_t below = Scalar::lowest(type).integer() - Scalar::lowest(part).integer();
  return above > 0 ? above : std::min<int64_t>(below, 0);
}

Expr join_parts(Exprs parts, int terms) {
  parts.resize(static_cast<size_t>(terms), make_const(kInt32, 0));
  return make_op(terms == kWordBytes ? Op::JoinBytes : Op::JoinShorts, parts);
}

class Grouper {
 public:
  Grouper(const Site& site, const Stage& stage, Op dot, IntegerFactor left, IntegerFactor right)
      : site_(site), stage_(stage), dot_(dot), left_(std::move(left)), right_(std::move(right)) {}

  /// Each product gets a word to itself, whose other half is zero on the right.
  Block one_by_one() {
    if (dot_ != Op::DotShorts || left_.load.type() == kUInt16 || !right_.fits_short())
      site_.refuse("a single term needs dot_shorts, and factors that fit an int16.");
    const Expr words = staged("_words", axes_of(right_.value()), right_.value() & UINT16_MAX);
    return reducing(stage_.reduce, cast(kInt32, left_.load), words, less_left_zero(0));
  }

  Block in_words() {
    const DotTypes types = types_of_dot(dot_);
    const size_t place = choose_axis();
    const Axis along = stage_.reduce[place];
    std::vector<Axis> reduce = stage_.reduce;
    reduce[place] = {fresh_copy(along.var),
                     AxisKind::Reduce,
                     {0, Analyzer().simplify(ceil_div(along.domain.extent, types.terms()))}};
    const int64_t left_shift = shift_of(left_, types.left);
    const int64_t right_shift = shift_of(right_, spreads() ? kInt8 : types.right);
    const Expr left = left_word(along, reduce[place], left_shift);
    const Expr right = right_word(along, reduce[place], right_shift);

    Expr init = less_left_zero(left_shift);
    if (const Expr zero = right_.zero - right_shift; zero.as_int() != 0)
      init = init - zero * total_of(left_.load, cast(kInt32, left_.load) - left_shift);
    return reducing(reduce, left, right, init);
  }

  /// The stages that must come first.
  Seq before;

 private:
  Buffer add(const Definition& definition) {
    before.buffers.push_back(definition.buffer);
    before.stmts.push_back(simplify(definition.nest, Analyzer().keeping_unit_loops()));
    return definition.buffer;
  }

  /// What the sum starts from, if the left operand keeps its zero point, less `shift`.
  Expr less_left_zero(int64_t shift) {
    const Expr zero = left_.zero - shift;
    const Expr& init = stage_.reduction.value().init;
    return zero.as_int() == 0 ? init : init - zero * total_of(right_.load, right_.value());
  }

  /// Bytes stay bytes in memory, and are widened to shorts as they are read.
  bool spreads() const { return dot_ == Op::DotShorts && right_.load.type().bits <= 8; }

  int64_t shift_of(const IntegerFactor& factor, DType part) const {
    const std::optional<int64_t> shift = shift_into(part, factor.load.type());
    if (!shift) {
      site_.refuse("'{}' is {}, which is too wide for {}. Use dot_shorts.",
                   factor.load->buffer->name, factor.load.type().name(), info(dot_).name);
    }
    return *shift;
  }

  /// The axes that `e` uses, in the order in which a tile reads them: its column last.
  std::vector<Axis> axes_of(const Expr& e, const std::vector<Axis>& reduce = {}) const {
    const auto is_used = [&](const Axis& axis) { return uses(e, axis.var); };
    const std::vector<Axis> spatial = filter(stage_.spatial, is_used);
    const size_t rest = spatial.size() - std::min<size_t>(spatial.size(), 1);
    return concat(
        concat(slice(spatial, 0, rest), filter(reduce.empty() ? stage_.reduce : reduce, is_used)),
        slice(spatial, rest));
  }

  /// Stores `value` at each point of the axes, and returns the load that reads it back.
  Expr staged(const char* suffix, const std::vector<Axis>& axes, const Expr& value) {
    const Exprs vars = axis_vars(axes);
    return add(define(right_.load->buffer->name + suffix, axis_extents(axes), [&](const Exprs& at) {
      return substitute(value, zip_vars(vars, at));
    }))[vars];
  }

  /// The one dimension of the left operand that an axis moves along, and its step there.
  std::optional<std::pair<size_t, int64_t>> dimension_of(const Axis& axis) const {
    const Exprs& indices = left_.load->args;
    const Exprs moved = filter(indices, [&](const Expr& index) { return uses(index, axis.var); });
    const std::optional<Polynomial> step =
        moved.size() == 1 ? stride_along(Polynomial::of(moved[0]), axis.var) : std::nullopt;
    if (!step || !step->is_constant() || step->constant() < 1) return std::nullopt;
    return std::pair(index_of(indices, moved[0]), step->constant());
  }

  static bool is_contiguous(const Expr& load, const Axis& axis) {
    return stride_along(Polynomial::of(load->buffer.offset(load->args)), axis.var) == 1;
  }

  /// The reduce axis that leaves the words fullest, and among those one that needs no copy.
  size_t choose_axis() const {
    const int64_t terms = types_of_dot(dot_).terms();
    size_t best = SIZE_MAX;
    std::pair<double, bool> highest{0, false};
    for (size_t at = 0; at < stage_.reduce.size(); ++at) {
      const Axis& axis = stage_.reduce[at];
      if (!dimension_of(axis) || !uses(right_.load, axis.var)) continue;
      const int64_t extent = axis.domain.extent.as_int().value_or(terms);
      const std::pair merit(static_cast<double>(extent) /
                                static_cast<double>(round_up(std::max<int64_t>(extent, 1), terms)),
                            is_contiguous(left_.load, axis));
      if (merit >= highest) std::tie(best, highest) = std::pair(at, merit);
    }
    if (best == SIZE_MAX)
      site_.refuse(
          "some reduce axis must index both operands, and step evenly along one dimension.");
    return best;
  }

  /// `value` for each term of a word.
  Exprs parts_of(const Expr& value, const Axis& along, const Axis& word) const {
    const int terms = types_of_dot(dot_).terms();
    Exprs parts;
    for (int i = 0; i < terms; ++i)
      parts.push_back(substitute(value, {{along.var, word.var * terms + i}}));
    return parts;
  }

  Expr left_word(const Axis& along, const Axis& word, int64_t shift) {
    const DotTypes types = types_of_dot(dot_);
    Expr load = left_.load;
    const auto [dim, step] = dimension_of(along).value();
    const Expr overhang =
        Analyzer().simplify((word.domain.extent * types.terms() - along.domain.extent) * step);
    if (load.type() != types.left || overhang.as_int() != 0 ||
        (step == 1 && !is_contiguous(load, along))) {
      const Buffer source = load->buffer;
      const auto turned = [place = dim](const Exprs& items) {
        return concat(concat(slice(items, 0, place), slice(items, place + 1)), {items[place]});
      };
      Exprs shape = turned(source->shape);
      shape.back() = Analyzer().simplify(shape.back() + overhang);
      const auto element = [&, place = dim](const Exprs& at) {
        const Exprs from =
            concat(concat(slice(at, 0, place), {at.back()}), slice(at, place, at.size() - 1));
        const Expr exists = overhang.as_int() == 0 ? true : lt(at.back(), source->shape[place]);
        const Expr part = cast(types.left, source[from]) - make_const(types.left, shift);
        return select(exists, part, make_const(types.left, 0));
      };
      load = add(define(source->name + "_parts", shape, element))[turned(load->args)];
    }
    return join_parts(parts_of(cast(kInt32, load), along, word), types.terms());
  }

  Expr right_word(const Axis& along, const Axis& word, int64_t shift) {
    const DotTypes types = types_of_dot(dot_);
    const Expr part = select(lt(along.var, along.domain.extent),
                             cast(kInt32, right_.code()) - shift, make_const(kInt32, 0));
    const Expr joined =
        join_parts(parts_of(part, along, word), spreads() ? kWordBytes : types.terms());
    std::vector<Axis> reduce = stage_.reduce;
    reduce[index_of(axis_vars(reduce), along.var)] = word;
    std::vector<Axis> axes = axes_of(joined, reduce);
    // Words that lie side by side are transposed whole, and so in a later step.
    if (is_contiguous(right_.load, along))
      axes = concat(filter(axes, [&](const Axis& axis) { return axis.var != word.var; }), {word});
    const Expr words = staged("_words", axes, spreads() ? cast(kInt16, joined) : joined);
    return spreads() ? make_op(Op::SpreadBytes, {cast(kInt32, words)}) : words;
  }

  /// The sum of `value` over the reduce axes. A channel that only picks its group needs none of
  /// its own.
  Expr total_of(const Expr& load, Expr value) {
    Exprs indices;
    std::vector<Axis> axes;
    for (Axis axis : stage_.spatial) {
      if (!uses(value, axis.var)) continue;
      Expr index = axis.var;
      walk(value, [&](const Expr& e) {
        if (e.op() == Op::FloorDiv && e.arg(0) == axis.var && e.arg(1).as_int()) index = e;
      });
      const Var group = fresh_copy(axis.var);
      const Expr grouped = rewrite(value, [&](const Expr& e) { return e == index ? group : e; });
      if (index != axis.var && !uses(grouped, axis.var)) {
        value = grouped;
        axis = {group, AxisKind::Spatial, {0, ceil_div(axis.domain.extent, index.arg(1))}};
      } else {
        index = axis.var;
      }
      axes.push_back(axis);
      indices.push_back(index);
    }
    const std::vector<Var> vars = axis_vars(concat(axes, stage_.reduce));
    return add(define_reduction(load->buffer->name + "_totals", axis_extents(axes), Reducer::Sum,
                                axis_extents(stage_.reduce),
                                [&](const Exprs& at, const Exprs& step) {
                                  return substitute(value, zip_vars(vars, concat(at, step)));
                                }))[indices];
  }

  Block reducing(const std::vector<Axis>& reduce, const Expr& left, const Expr& right,
                 const Expr& init) const {
    Block block = site_.block();
    block.axes = concat(stage_.spatial, reduce);
    block.init = make_stmt(Store{stage_.buffer, stage_.indices, init});
    block.body = make_stmt(Store{stage_.buffer, stage_.indices,
                                 make_op(dot_, {left, right, stage_.buffer[stage_.indices]})});
    return block;
  }

  const Site& site_;
  const Stage& stage_;
  Op dot_;
  IntegerFactor left_;
  IntegerFactor right_;
};

}  // namespace

void Schedule::group_products(const BlockRef& block, size_t read_index, const std::string& dot,
                              int64_t terms) {
  const Site site(func_, "group_products", block);
  const Stage stage = site.stage();
  const std::optional<Op> op = dot_named(dot);
  if (!op)
    site.refuse(
        "dot must be dot_bytes, dot_small_bytes, dot_signed_bytes or dot_shorts, but is '{}'.",
        dot);
  if (terms != 1 && terms != types_of_dot(*op).terms())
    site.refuse("{} takes {} terms at once, not {}.", dot, types_of_dot(*op).terms(), terms);
  std::vector<IntegerFactor> factors = integer_factors(stage);
  if (factors.empty()) {
    site.refuse("block '{}' must sum int32 products of two integers of 16 bits or fewer.",
                site.block().name);
  }
  const Buffer packed = site.read_buffer(read_index);
  if (factors[1].load->buffer != packed) std::swap(factors[0], factors[1]);
  if (factors[1].load->buffer != packed)
    site.refuse("'{}' is no operand of the products.", packed->name);
  if (factors[0].is_clamped)
    site.refuse("the operand that is clamped must be the one that is packed.");
  if (op == Op::DotSmallBytes && !factors[1].is_small()) {
    site.refuse("{0} could saturate, unless '{1}' has 4 bits or is clamped from -{2} to {2}.", dot,
                packed->name, kSmallByte);
  }
  const OwnNest nest = site.own_nest();
  const auto starts_at_zero = [](const Axis& axis) { return axis.domain.min.as_int() == 0; };
  if (!std::ranges::all_of(site.block().axes, starts_at_zero) ||
      !visits_each_point_once(site.block().axes, site.block().predicate, nest.loops,
                              context_at(nest.path)))
    site.refuse("block '{}' must run whole, in loops of its own.", site.block().name);

  Grouper grouper(site, stage, *op, factors[0], factors[1]);
  Block grouped = terms == 1 ? grouper.one_by_one() : grouper.in_words();
  grouped.predicate = true;
  Seq all = std::move(grouper.before);
  all.stmts.push_back(simplify(make_nest(std::move(grouped)), Analyzer().keeping_unit_loops()));
  commit(nest.stmt(), make_stmt(std::move(all)),
         {"group_products", {{block}, number(read_index), literal(dot), number(terms)}});
}

}  // namespace tw
