// `ldmatrix` and `mma`, with the layouts of fragments that PTX's manual gives.

#pragma once

#include "threads.h"

namespace threads {

/// What each thread of this one's warp offers. It holds until the next call.
template <class T>
const T* from_warp(const T& own) {
  static T offered[kMost];
  wait(State::AtShuffle);
  offered[current] = own;
  wait(State::AtShuffle);
  return offered + current / kLanes * kLanes;
}

/// Threads 8 m to 8 m + 7 name the rows of matrix m. Thread 4 g + t gets elements 2 t and 2 t + 1
/// of its row g, or of its column g.
inline void load_matrices(unsigned* to, const void* row, unsigned count, bool turns) {
  if (reinterpret_cast<size_t>(row) % 16 != 0) abort();
  const auto* rows = from_warp(static_cast<const unsigned short*>(row));
  const unsigned g = current % kLanes / 4, t = current % 4;
  for (unsigned m = 0; m < count; ++m) {
    const auto at = [&](unsigned i) { return turns ? rows[8 * m + i][g] : rows[8 * m + g][i]; };
    to[m] = at(2 * t) | unsigned{at(2 * t + 1)} << 16;
  }
}

struct bf16 {
  unsigned short bits;
  operator float() const { return same_bits<float>(unsigned{bits} << 16); }
};
struct tf32 {
  unsigned bits;
  operator float() const { return same_bits<float>(bits & ~0x1fffU); }
};
using f16 = _Float16;
using s8 = signed char;
using u8 = unsigned char;

template <class T>
T element(unsigned word, unsigned position) {
  T parts[sizeof(word) / sizeof(T)];
  memcpy(parts, &word, sizeof(word));
  return parts[position];
}

/// Each half of the terms is spread over the four threads of a group, a word to each.
template <class Left, class Right, class Sum>
void multiply(Sum* c0, Sum* c1, Sum* c2, Sum* c3, unsigned a0, unsigned a1, unsigned a2,
              unsigned a3, unsigned b0, unsigned b1) {
  struct Fragments {
    unsigned a[4], b[2];
  };
  constexpr unsigned kPerWord = 4 / sizeof(Left);
  const Fragments* all = from_warp(Fragments{{a0, a1, a2, a3}, {b0, b1}});
  const unsigned g = current % kLanes / 4, t = current % 4;
  Sum* sums[] = {c0, c1, c2, c3};
  for (unsigned i = 0; i < 4; ++i) {
    for (unsigned k = 0; k < 8 * kPerWord; ++k) {
      const unsigned half = k / (4 * kPerWord), owner = k / kPerWord % 4;
      const unsigned left = all[4 * g + owner].a[i / 2 + 2 * half];
      const unsigned right = all[4 * (2 * t + i % 2) + owner].b[half];
      *sums[i] += Sum(element<Left>(left, k % kPerWord)) * Sum(element<Right>(right, k % kPerWord));
    }
  }
}

}  // namespace threads
