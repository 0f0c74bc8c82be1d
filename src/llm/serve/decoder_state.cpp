#include "llm/serve/decoder_state.h"

namespace tw::llm {
namespace {

std::vector<Buffer> states_of(const Model& decoder) {
  return slice(decoder.inputs(), families::FirstState);
}

}  // namespace

DecoderState::DecoderState(const Model& decoder)
    : pages(filter(states_of(decoder), std::not_fn(counts_slots)), decoder.device()),
      slots(filter(states_of(decoder), counts_slots), decoder.device()),
      are_slots_(map(states_of(decoder), counts_slots)) {}

std::vector<TensorView> DecoderState::views() const {
  const std::array kinds = {pages.views(), slots.views()};
  std::array<size_t, 2> taken{};
  return map(are_slots_, [&](size_t kind) { return kinds[kind][taken[kind]++]; });
}

}  // namespace tw::llm
