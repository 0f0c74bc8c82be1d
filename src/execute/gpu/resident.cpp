#include "execute/gpu/resident.h"

#include "support/error.h"

namespace tw {
namespace {

/// A driver may refuse an allocation of no bytes.
constexpr int64_t kLeastBytes = 16;

}  // namespace

Tensor ResultBlock::lend(DType type, Dims dims) {
  const auto loan = std::make_shared<const Device::Handle>(storage.memory);
  user = loan;
  return {type, std::move(dims), storage.memory.get(), loan};
}

void Resident::grow(Storage& storage, int64_t bytes, bool keeps_content) {
  if (bytes < 0) fail("out of memory: the size of an array overflows");
  if (storage.memory && bytes <= storage.capacity) return;
  // A loop that stacks its results asks for a little more in each iteration.
  const int64_t capacity =
      std::max({bytes, keeps_content ? storage.capacity / 2 * 3 : 0, kLeastBytes});
  Device::Handle larger = device.allocate(capacity);
  if (storage.memory) ++generation;
  if (keeps_content && storage.memory)
    device.copy({storage.memory.get(), 0, storage.capacity}, {larger.get()});
  storage = {std::move(larger), capacity};
}

std::shared_ptr<ResultBlock> Resident::spare_block(int64_t bytes) {
  for (const std::shared_ptr<ResultBlock>& block : blocks) {
    if (block->user.expired() && block->storage.capacity == std::max(bytes, kLeastBytes))
      return block;
  }
  // Those that no recording names are of no use, or are their borrowers' to free.
  blocks.remove_if(
      [](const std::shared_ptr<ResultBlock>& block) { return block.use_count() == 1; });
  const auto block = std::make_shared<ResultBlock>();
  grow(block->storage, bytes, false);
  return blocks.emplace_back(block);
}

}  // namespace tw
