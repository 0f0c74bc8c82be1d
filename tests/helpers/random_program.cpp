#include "helpers/random_program.h"

#include "ir/stage.h"
#include "ir/traverse.h"
#include "ir/usage.h"

namespace tw::testing {
namespace {

constexpr int kShort = 7;
/// A little more than the width of a register tile.
constexpr int kTile = 20;

class Builder {
 public:
  Builder(Dice& dice, std::optional<int> longest) : dice_(dice), longest_(longest) {}

  RandomProgram build() {
    Buffer last = input({extent(), extent()});
    for (int count = dice_.between(1, 4); count > 0; --count) {
      last = stage(last);
      values_.push_back(last);
    }
    Seq body{{}, nests_};
    const std::vector<Buffer> read = buffers_read(make_seq(nests_));
    for (const Buffer& buffer : buffers_written(make_seq(nests_))) {
      if (contains(program_.func.params, Param(buffer))) continue;
      if (buffer == last || !contains(read, buffer) || buffer->type != kFloat32 ||
          dice_.one_in(10)) {
        program_.func.params.emplace_back(buffer);
      } else {
        body.buffers.push_back(buffer);
      }
    }
    program_.func.name = "random";
    program_.func.body = make_stmt(std::move(body));
    return program_;
  }

 private:
  Expr extent() {
    int most = kShort;
    if (longest_ > kShort && dice_.one_in(2))
      most = std::min(*longest_, dice_.one_in(3) ? *longest_ : 2 * kTile);
    const int value = dice_.between(1, most);
    if (longest_ && value > kTile) longest_ = *longest_ * kTile / value;
    if (!dice_.one_in(4)) return value;
    Var size = make_size_var(fmt::format("n{}", program_.sizes.size()));
    program_.sizes[size] = value;
    return size;
  }

  int64_t value_of(const Expr& size) const { return evaluate(size, program_.sizes).integer(); }
  std::string name() { return {static_cast<char>('A' + names_++)}; }

  Buffer input(const Exprs& shape) {
    Buffer buffer(name(), kFloat32, shape);
    program_.func.params.emplace_back(buffer);
    values_.push_back(buffer);
    return buffer;
  }

  Buffer add(const Definition& definition) {
    nests_.push_back(definition.nest);
    return definition.buffer;
  }

  Buffer each(const Exprs& shape, const std::function<Expr(const Expr&, const Expr&)>& rule) {
    return add(define(name(), shape, [&](const Exprs& at) { return rule(at[0], at[1]); }));
  }

  Buffer stage(const Buffer& x) {
    const Expr rows = x->shape[0];
    const Expr columns = x->shape[1];
    switch (dice_.below(20)) {
      case 0:
        return each({columns, rows}, [&](const Expr& i, const Expr& j) { return x[{j, i}] - 1.0; });
      case 1:
        return each(x->shape,
                    [&](const Expr& i, const Expr& j) { return maximum(x[{i, j}], 0.0); });
      case 2: {
        const Buffer y =
            dice_.pick(filter(values_, [&](const Buffer& b) { return b->shape == x->shape; }));
        return each(x->shape,
                    [&](const Expr& i, const Expr& j) { return x[{i, j}] + y[{i, j}] * 2.0; });
      }
      case 3: return stencil(x);
      case 4: return padded(x);
      case 5:
      case 6: return row_reduction(x);
      case 7:
      case 8: {
        const Buffer w = input({columns, extent()});
        return add(define_reduction(
            name(), {rows, w->shape[1]}, Reducer::Sum, {columns},
            [&](const Exprs& at, const Exprs& k) { return x[{at[0], k[0]}] * w[{k[0], at[1]}]; }));
      }
      case 9: {
        const Buffer wide = padded(x);
        const Buffer w = input({2, 3});
        return add(define_reduction(name(), x->shape, Reducer::Sum, w->shape,
                                    [&](const Exprs& at, const Exprs& k) {
                                      return wide[{at[0] + k[0], at[1] + k[1]}] * w[k];
                                    }));
      }
      case 10: return argmax(x);
      case 11: return overwritten(x);
      case 12: return patched(x);
      case 13: return lagging(x);
      case 14: return gathered(x);
      case 15: return retyped(x);
      case 16: return triangular(x);
      case 17: return scattered(x);
      case 18: return branching(x);
      default: return recurrence(x);
    }
  }

  Buffer padded(const Buffer& x) {
    return each({x->shape[0] + 1, x->shape[1] + 2}, [&](const Expr& i, const Expr& j) {
      return select(lt(i, x->shape[0]) & le(1, j) & le(j, x->shape[1]), x[{i, j - 1}], 0.0);
    });
  }

  Buffer stencil(const Buffer& x) {
    const Expr rows = x->shape[0];
    const Expr columns = x->shape[1];
    const size_t kind = dice_.below(4);
    if (kind == 0 && rows.as_int() > 1)
      return each({rows - 1, columns},
                  [&](const Expr& i, const Expr& j) { return x[{i, j}] - x[{i + 1, j}]; });
    if (kind == 1 && value_of(columns) > 1)
      return each({rows, columns / 2},
                  [&](const Expr& i, const Expr& j) { return x[{i, j * 2}] + 1.0; });
    if (kind == 2)
      return each(x->shape, [&](const Expr& i, const Expr& j) {
        return x[{rows - 1 - i, (j + 2) % columns}];
      });
    return each(x->shape, [&](const Expr& i, const Expr& j) {
      return x[{maximum(i - 1, 0), j}] + x[{i, minimum(j + 1, columns - 1)}];
    });
  }

  Buffer row_reduction(const Buffer& x) {
    const Reducer reducer = dice_.pick<Reducer>({Reducer::Sum, Reducer::Max, Reducer::Min});
    const Buffer total =
        add(define_reduction(name(), {x->shape[0]}, reducer, {x->shape[1]},
                             [&](const Exprs& at, const Exprs& k) { return x[{at[0], k[0]}]; }));
    if (dice_.one_in(2))
      return each({x->shape[0], 1}, [&](const Expr& i, const Expr&) { return total[{i}]; });
    return each(x->shape, [&](const Expr& i, const Expr& j) { return x[{i, j}] - total[{i}]; });
  }

  Buffer argmax(const Buffer& x) {
    const Axis row = make_axes({x->shape[0]}, AxisKind::Spatial, "v")[0];
    const Axis k = make_axes({x->shape[1]}, AxisKind::Reduce, "k")[0];
    const Expr index = Buffer(name(), kInt32, {x->shape[0]})[{row.var}];
    const Expr best = Buffer(name(), kFloat32, {x->shape[0]})[{row.var}];
    const Expr rival = x[{row.var, k.var}];
    const Expr label = cast(kInt32, dice_.one_in(3) ? k.var * 3 % 5 : k.var);
    const Expr keeps = dice_.pick<Expr>({le(rival, best), lt(rival, best), le(best, rival),
                                         lt(rival, best) | (eq(rival, best) & lt(index, label))});
    const auto store = [](const Expr& element, const Expr& value) {
      return make_stmt(Store{element->buffer, element->args, cast(element.type(), value)});
    };
    const Var next_index = make_value_var("next_index", kInt32);
    const Stmt stores =
        make_seq({store(best, select(keeps, best, rival)), store(index, next_index)});
    nests_.push_back(
        make_nest({.name = index->buffer->name,
                   .axes = {row, k},
                   .init = make_seq({store(index, -1), store(best, dice_.between(-3, 3))}),
                   .body = make_stmt(Let{next_index, select(keeps, index, label), stores})}));
    return each({x->shape[0], 1}, [&](const Expr& i, const Expr&) {
      return best->buffer[{i}] + cast(kFloat32, index->buffer[{i}]);
    });
  }

  /// Reads `x`, updates it in place, and reads it again.
  Buffer overwritten(const Buffer& x) {
    const Buffer before =
        each(x->shape, [&](const Expr& i, const Expr& j) { return x[{i, j}] + 1.0; });
    const std::vector<Axis> axes = make_axes(x->shape, AxisKind::Spatial, "v");
    const Exprs at = axis_vars(axes);
    const Expr value = dice_.one_in(2) ? -x[at] : before[at] * 2.0;
    nests_.push_back(
        make_nest({.name = name(), .axes = axes, .body = make_stmt(Store{x, at, value})}));
    return each(x->shape, [&](const Expr& i, const Expr& j) { return x[{i, j}] - before[{i, j}]; });
  }

  /// Writes part of a buffer, under a guard or in a loop that starts late, and reads that part.
  Buffer patched(const Buffer& x) {
    const Buffer y(name(), kFloat32, x->shape);
    std::vector<Axis> axes = make_axes(x->shape, AxisKind::Spatial, "v");
    const Var row = axes[0].binding = make_index_var("row");
    const Var column = axes[1].binding = make_index_var("column");
    const size_t kind = dice_.below(3);
    const auto is_written = [&](const Expr& i, const Expr& j) {
      return kind == 0 ? lt(i, j) : lt(0, j);
    };
    const Stmt block = make_stmt(
        Block{.name = y->name,
              .axes = axes,
              .predicate = kind == 2 ? true : is_written(row, column),
              .body = make_stmt(Store{y, axis_vars(axes), x[{axes[0].var, axes[1].var - 1}]})});
    const Range columns = kind == 2 ? Range{1, x->shape[1] - 1} : axes[1].domain;
    nests_.push_back(
        make_stmt(For{.var = row,
                      .range = axes[0].domain,
                      .body = make_stmt(For{.var = column, .range = columns, .body = block})}));
    return each(x->shape, [&](const Expr& i, const Expr& j) {
      return select(is_written(i, j), y[{i, j}], 3.0);
    });
  }

  /// Two blocks share a loop over rows, and the second reads the row of the iteration before.
  Buffer lagging(const Buffer& x) {
    const Buffer y = each(x->shape, [&](const Expr& i, const Expr& j) { return x[{i, j}] * 2.0; });
    Buffer z = each(x->shape,
                    [&](const Expr& i, const Expr& j) { return y[{maximum(i - 1, 0), j}] + 1.0; });
    const For second = *nests_.back().as<For>();
    nests_.pop_back();
    For first = *nests_.back().as<For>();
    first.body = make_seq({first.body, substitute(second.body, {{second.var, first.var}})});
    nests_.back() = make_stmt(std::move(first));
    return z;
  }

  Buffer gathered(const Buffer& x) {
    return each(x->shape, [&](const Expr& i, const Expr& j) {
      return x[{i, cast(kIndex, x[{i, j}] * 3.0) % x->shape[1]}];
    });
  }

  /// Passes through another element type, and reduces in it unless it is a float.
  Buffer retyped(const Buffer& x) {
    const auto type = dice_.pick<DType>({kBool, kInt8, kUInt16, kInt64, kFloat16, kFloat64});
    const Buffer y =
        each(x->shape, [&](const Expr& i, const Expr& j) { return cast(type, x[{i, j}]); });
    if (type.is_float()) {
      return each(x->shape, [&](const Expr& i, const Expr& j) {
        return cast(kFloat32, minimum(maximum(y[{i, j}], -9.0), 9.0));
      });
    }
    const auto reducer = type.is_bool()
                             ? dice_.pick<Reducer>({Reducer::And, Reducer::Or})
                             : dice_.pick<Reducer>({Reducer::Sum, Reducer::Product, Reducer::Max});
    const Buffer total =
        add(define_reduction(name(), {x->shape[1]}, reducer, {x->shape[0]},
                             [&](const Exprs& at, const Exprs& k) { return y[{k[0], at[0]}]; }));
    return each(x->shape, [&](const Expr& i, const Expr& j) {
      return cast(kFloat32, cast(kInt8, total[{j}] & y[{i, j}]));
    });
  }

  /// Running sums along each row, by a loop whose extent depends on the loop outside it.
  Buffer triangular(const Buffer& x) {
    const Definition sums =
        define_reduction(name(), x->shape, Reducer::Sum, {x->shape[1]},
                         [&](const Exprs& at, const Exprs& k) { return x[{at[0], k[0]}]; });
    const For& column = *sums.nest.as<For>()->body.as<For>();
    For shortened = *column.body.as<For>();
    shortened.range.extent = column.var + 1;
    return add({sums.buffer, replace(sums.nest, column.body, make_stmt(std::move(shortened)))});
  }

  /// Several iterations add into one element, though the axes claim to be spatial.
  Buffer scattered(const Buffer& x) {
    Buffer y = each(x->shape, [](const Expr&, const Expr&) { return make_const(kFloat32, 1); });
    const std::vector<Axis> axes = make_axes(x->shape, AxisKind::Spatial, "v");
    const Expr term = x[axis_vars(axes)];
    const Expr column = dice_.one_in(2) ? axes[1].var / 2 : cast(kIndex, term) % x->shape[1];
    const Exprs at = {axes[0].var, column};
    nests_.push_back(
        make_nest({.name = name(), .axes = axes, .body = make_stmt(Store{y, at, y[at] + term})}));
    return y;
  }

  /// A local, and a branch on data whose first arm has two stores.
  Buffer branching(const Buffer& x) {
    const Buffer y(name(), kFloat32, x->shape);
    const std::vector<Axis> axes = make_axes(x->shape, AxisKind::Spatial, "v");
    const Exprs at = axis_vars(axes);
    const Var local = make_value_var("local", kFloat32);
    const auto store = [&](const Expr& value) { return make_stmt(Store{y, at, value}); };
    const Stmt branch =
        make_stmt(If{lt(0, at[1]) & lt(local, 1.0),
                     make_seq({store(x[{at[0], at[1] - 1}]), store(y[at] - local)}), store(local)});
    const Stmt body = make_stmt(Let{local, x[at] + 1.0, branch});
    return add({y, make_nest({.name = y->name, .axes = axes, .body = body})});
  }

  /// Its axes claim to be spatial, but each row needs the one before.
  Buffer recurrence(const Buffer& x) {
    const Buffer y(name(), kFloat32, x->shape);
    const std::vector<Axis> axes = make_axes(x->shape, AxisKind::Spatial, "v");
    const Expr i = axes[0].var;
    const Expr j = axes[1].var;
    const Expr column = dice_.one_in(2) ? j : minimum(j + 1, x->shape[1] - 1);
    const Expr value = x[{i, j}] + select(lt(0, i), y[{i - 1, column}], 0.0);
    return add(
        {y,
         make_nest({.name = y->name, .axes = axes, .body = make_stmt(Store{y, {i, j}, value})})});
  }

  Dice& dice_;
  std::optional<int> longest_;
  RandomProgram program_;
  std::vector<Buffer> values_;
  std::vector<Stmt> nests_;
  int names_ = 0;
};

}  // namespace

RandomProgram random_program(Dice& dice, std::optional<int> longest) {
  return Builder(dice, longest).build();
}

}  // namespace tw::testing
