#pragma once

#include "execute/paged_state.h"
#include "import/families/decoder_call.h"

namespace tw::llm {

/// The inputs that a decoder updates in place.
class DecoderState {
 public:
  explicit DecoderState(const Model& decoder);

  /// In the order of the inputs. They hold until a page or a slot is added.
  std::vector<TensorView> views() const;

  PagedState pages;
  /// They take no bytes unless the model is recurrent.
  PagedState slots;

 private:
  std::vector<bool> are_slots_;
};

inline bool counts_slots(const Buffer& state) {
  return extent_name(state->shape[0]) == families::kSlotCount;
}

}  // namespace tw::llm
