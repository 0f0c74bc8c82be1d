#include "arith/estimate.h"
#include "graph/codes.h"
#include "graph/passes/integers/passes.h"
#include "graph/passes/sweep.h"

namespace tw {
namespace {

/// A slice of a larger value is cheaper to quantise than the whole.
constexpr int64_t kMostGrowth = 4;

class QuantizerHoister {
 public:
  QuantizerHoister(Sweep& sweep, const Quantizer& quantizer)
      : sweep_(sweep), quantizer_(quantizer) {}

  /// Whether the value comes from dequantisers, through stages that nothing else reads.
  bool passes_through(const Buffer& value) const {
    const Stage* stage = sweep_.producer(value);
    if (stage == nullptr || sweep_.readers(value).size() != 1 || !only_moves_data(stage->term()))
      return false;
    if (stage->reduction && stage->reduction->reducer != Reducer::Max) return false;
    return std::ranges::all_of(moved_loads(stage->term()), [&](const Expr& load) {
      return passes_through(load->buffer) || is_source(load->buffer);
    });
  }

  Buffer codes_of(const Buffer& value) {
    if (const auto made = codes_.find(value); made != codes_.end()) return made->second;
    const Stage& stage = *sweep_.producer(value);
    const Expr term =
        !passes_through(value)
            ? code_of(value[stage.indices])
            : map_moved(stage.term(), [&](const Expr& leaf) {
                return leaf->buffer ? codes_of(leaf->buffer)[leaf->args] : code_of(leaf);
              });
    return codes_[value] = sweep_.add_like(stage, term);
  }

 private:
  Expr code_of(const Expr& number) const {
    return nearest_code(quantizer_.rounding.type, number / quantizer_.scale,
                        quantizer_.rounding.zero);
  }

  bool is_source(const Buffer& value) const {
    const Stage* stage = sweep_.producer(value);
    const std::optional<Dequantizer> source =
        stage != nullptr ? match_dequantizer(*stage) : std::nullopt;
    if (!source) return false;
    const bool is_undone = source->scale == quantizer_.scale &&
                           cast(kFloat32, source->factor.zero) == quantizer_.rounding.zero;
    return is_undone ||
           estimate(value.size()) <= kMostGrowth * estimate(quantizer_.number->buffer.size());
  }

  Sweep& sweep_;
  const Quantizer& quantizer_;
  std::map<Buffer, Buffer> codes_;
};

}  // namespace

Graph hoist_quantizers(Graph graph) {
  return Sweep::over(std::move(graph), [](Sweep& sweep, const Stage& stage) {
    const std::optional<Quantizer> quantizer = match_quantizer(stage);
    if (!quantizer || quantizer->scale.op() != Op::Const ||
        !(quantizer->scale->scalar().real() > 0) || quantizer->rounding.zero.op() != Op::Const)
      return;
    QuantizerHoister hoister(sweep, *quantizer);
    const Expr& number = quantizer->number;
    if (hoister.passes_through(number->buffer))
      sweep.set_value(hoister.codes_of(number->buffer)[number->args]);
  });
}

}  // namespace tw
