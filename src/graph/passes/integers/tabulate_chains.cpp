#include "graph/codes.h"
#include "graph/passes/integers/passes.h"
#include "graph/passes/sweep.h"
#include "ir/traverse.h"
#include "ir/usage.h"

namespace tw {
namespace {

constexpr int64_t kByteValues = 256;
/// A longer formula is followed no further, which bounds the time.
constexpr int kMaxWeight = 2000;

/// A value of bytes that follows from another, element by element.
struct Chain {
  Buffer source;
  Buffer table;
};

Expr position_of(const Expr& byte) { return cast(kIndex, reinterpret(kUInt8, byte)); }

/// Whether `e` does more than rescale and clip, which is quicker than a look-up.
bool is_curved(const Expr& e) {
  const auto count = std::ranges::count_if(e->args, [](const Expr& arg) { return arg->has_data; });
  const Op op = e.op();
  const bool is_straight = op == Op::Cast || op == Op::Round || (op >= Op::Add && op <= Op::Max);
  if (!e->has_data || e->args.empty()) return false;
  if (!is_straight || count > 1 || (op == Op::Div && e.arg(1)->has_data)) return true;
  return std::ranges::any_of(e->args, is_curved);
}

/// Writes one quantiser's formula in terms of a single byte.
class Tracer {
 public:
  Tracer(const Sweep& sweep, const Stage& stage, const std::map<Buffer, Chain>& chains)
      : sweep_(sweep), stage_(stage), chains_(chains) {}

  /// Null if it depends on anything else.
  Expr trace(const Expr& e) {
    if (e.op() == Op::Load) return trace_load(e);
    if (e.op() == Op::Var) return {};
    const Exprs args = map(e->args, [&](const Expr& arg) { return trace(arg); });
    if (contains(args, Expr())) return {};
    const Expr traced = with_args(e, args);
    return traced->weight <= kMaxWeight ? traced : Expr();
  }

  /// Stands for an element of `source`.
  Var byte;
  Buffer source;

 private:
  Expr trace_load(const Expr& load) {
    const Buffer& value = load->buffer;
    if (load->args != stage_.indices || value->shape != stage_.buffer->shape) return {};
    if (const auto done = traced_.find(value); done != traced_.end()) return done->second;
    return traced_[value] = trace_value(load);
  }

  Expr trace_value(const Expr& load) {
    const Buffer& value = load->buffer;
    const Stage* producer = sweep_.producer(value);
    const bool is_alias = producer != nullptr && producer->value.op() == Op::Load &&
                          producer->value->args == producer->indices &&
                          producer->value->buffer->shape == value->shape;
    if (!value->type.is_integer() || value->type.bits != 8 || is_alias) {
      const bool can_look_in = producer != nullptr && !producer->reduction;
      return can_look_in ? trace(producer->value_at(load->args)) : Expr();
    }
    if (const auto chain = chains_.find(value); chain != chains_.end() && ends_here(value)) {
      const Expr earlier = trace_load(chain->second.source[load->args]);
      return earlier ? chain->second.table[{position_of(earlier)}] : Expr();
    }
    if (source) return {};
    source = value;
    return byte = make_value_var("code", value->type);
  }

  /// Whether the value is only on its way to this quantiser, and so need not be stored.
  bool ends_here(const Buffer& value) {
    const auto [known, is_new] = ends_here_.try_emplace(value, false);
    if (is_new) {
      known->second = std::ranges::all_of(sweep_.readers(value), [&](const Stage* reader) {
        return reader != nullptr && !reader->reduction &&
               (reader->buffer == stage_.buffer ||
                (reader->buffer->type.is_float() && ends_here(reader->buffer)));
      });
    }
    return known->second;
  }

  const Sweep& sweep_;
  const Stage& stage_;
  const std::map<Buffer, Chain>& chains_;
  std::map<Buffer, Expr> traced_;
  std::map<Buffer, bool> ends_here_;
};

bool is_identity(const Tensor& table) {
  for (int64_t at = 0; at < kByteValues; ++at) {
    if (table.get<uint8_t>(at) != at) return false;
  }
  return true;
}

}  // namespace

Graph tabulate_chains(Graph graph) {
  std::map<Buffer, Chain> chains;
  return Sweep::over(std::move(graph), [&](Sweep& sweep, const Stage& stage) {
    if (!match_rounding(stage.value) || stage.buffer->type.bits != 8) return;
    Tracer tracer(sweep, stage, chains);
    const Expr formula = tracer.trace(stage.value);
    if (!formula || !tracer.source) return;
    const std::vector<Axis> axes = make_axes({kByteValues}, AxisKind::Spatial, "code");
    const Expr byte = cast(tracer.byte.type(), axes[0].var);
    const Tensor results = sweep.tabulate(substitute(formula, {{tracer.byte, byte}}), axes).value();
    const Expr given = tracer.source[stage.indices];
    if (given.type() == formula.type() && is_identity(results)) return sweep.set_value(given);
    const Buffer table = sweep.add_constant(stage.buffer->name + "_table", results);
    chains[stage.buffer] = {tracer.source, table};
    if (is_curved(formula)) sweep.set_value(table[{position_of(given)}]);
  });
}

}  // namespace tw
