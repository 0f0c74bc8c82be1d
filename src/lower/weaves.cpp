#include "lower/weaves.h"

#include "arith/polynomial.h"
#include "ir/usage.h"
#include "target/target.h"

namespace tw {
namespace {

/// Whether these are all the strands of one run, once they are sorted.
bool sort_strands(Weave& strands) {
  const auto index = [](const Stmt& each) { return each.as<Store>()->indices[0]; };
  const auto is_strand = [&](const Stmt& each) {
    return !each.as<Store>()->mask && index(each).op() == Op::Ramp && !index(each)->has_data &&
           index(each).arg(1).as_int() == std::ssize(strands) &&
           index(each).type() == index(strands[0]).type();
  };
  if (strands.size() < 2 || std::ssize(strands) > kMaxShuffledStride ||
      !std::ranges::all_of(strands, is_strand))
    return false;
  const auto start = [&](const Stmt& each) { return Polynomial::of(index(each).arg(0)); };
  std::ranges::sort(strands, {}, [&](const Stmt& each) { return start(each).constant(); });
  for (size_t at = 1; at < strands.size(); ++at) {
    if (start(strands[at]) - start(strands[at - 1]) != 1) return false;
  }
  return true;
}

}  // namespace

std::vector<Weave> find_weaves(const std::vector<Stmt>& stores) {
  std::map<Buffer, Weave> by_buffer;
  for (const Stmt& store : stores) by_buffer[store.as<Store>()->buffer].push_back(store);
  std::vector<Weave> weaves;
  for (auto& [buffer, strands] : by_buffer) {
    // The first strands wait for the last, so nothing in between may need them.
    if (sort_strands(strands) && !contains(buffers_read(make_seq(stores)), buffer))
      weaves.push_back(strands);
  }
  return weaves;
}

}  // namespace tw
