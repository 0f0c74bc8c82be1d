// Runs a GPU kernel on the CPU. Each thread of a block is a fiber, which runs until it must wait.
// Blocks take turns to run their threads forwards and backwards, so a missing barrier shows.

#pragma once

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#include <utility>

struct uint3 {
  unsigned x, y, z;
};

namespace threads {

constexpr unsigned kMost = 1024;
constexpr unsigned kLanes = 32;
constexpr size_t kStack = 64 << 10;

enum class State { Ready, AtBarrier, AtShuffle, Done };

static uint3 block, thread;
static unsigned current;
static bool is_backwards = false;
static ucontext_t scheduler, fibers[kMost];
static State states[kMost];
static char stacks[kMost][kStack];
static void (*body)(void**);
static void** arguments;

inline void wait(State state) {
  states[current] = state;
  swapcontext(&fibers[current], &scheduler);
}

template <class T>
T shuffle_down(T value, unsigned distance) {
  static T offered[kMost];
  offered[current] = value;
  wait(State::AtShuffle);
  if (current % kLanes + distance < kLanes) value = offered[current + distance];
  wait(State::AtShuffle);
  return value;
}

/// Lets the threads go on if all of them wait in this way.
inline bool release(unsigned first, unsigned end, State state) {
  for (unsigned i = first; i < end; ++i) {
    if (states[i] != state) return false;
  }
  for (unsigned i = first; i < end; ++i) states[i] = State::Ready;
  return true;
}

/// False if some threads wait for others that never come.
inline bool run_block(const unsigned* size, bool backwards) {
  const unsigned count = size[0] * size[1] * size[2];
  for (unsigned i = 0; i < count; ++i) {
    getcontext(&fibers[i]);
    fibers[i].uc_stack = {stacks[i], 0, kStack};
    makecontext(&fibers[i], [] { body(arguments), wait(State::Done); }, 0);
    states[i] = State::Ready;
  }
  for (bool moves = true; moves;) {
    for (unsigned i = 0; i < count; ++i) {
      current = backwards ? count - 1 - i : i;
      thread = {current % size[0], current / size[0] % size[1], current / size[0] / size[1]};
      if (states[current] == State::Ready) swapcontext(&scheduler, &fibers[current]);
    }
    moves = release(0, count, State::AtBarrier);
    for (unsigned first = 0; first + kLanes <= count; first += kLanes)
      moves |= release(first, first + kLanes, State::AtShuffle);
  }
  return release(0, count, State::Done);
}

inline int launch(void (*kernel)(void**), void** given, const unsigned* grid,
                  const unsigned* size) {
  body = kernel;
  arguments = given;
  for (block.z = 0; block.z < grid[2]; ++block.z) {
    for (block.y = 0; block.y < grid[1]; ++block.y) {
      for (block.x = 0; block.x < grid[0]; ++block.x) {
        if (!run_block(size, is_backwards = !is_backwards)) return 1;
      }
    }
  }
  return 0;
}

/// Each entry of `given` points to an argument. A Metal kernel ends with its two positions.
template <class T, size_t kPosition, size_t kCount>
T argument(void** given) {
  if constexpr (std::is_same_v<T, uint3>) {
    return kPosition + 1 == kCount ? thread : block;
  } else {
    return *static_cast<std::remove_reference_t<T>*>(given[kPosition]);
  }
}

template <class... Params>
void call(void (*kernel)(Params...), void** given) {
  [&]<size_t... kEach>(std::index_sequence<kEach...>) {
    kernel(argument<Params, kEach, sizeof...(Params)>(given)...);
  }(std::index_sequence_for<Params...>());
}

template <class... Params>
constexpr size_t count_of(void (*)(Params...)) {
  return sizeof...(Params);
}

template <class To, class From>
To same_bits(From value) {
  return __builtin_bit_cast(To, value);
}

}  // namespace threads

// Both languages have these for integers, and only for two of one type.
template <class T>
T min(T a, T b) {
  return b < a ? b : a;
}
template <class T>
T max(T a, T b) {
  return a < b ? b : a;
}

#define LAUNCHER(name)                                                                       \
  extern "C" const size_t count_##name = threads::count_of(name);                            \
  extern "C" int launch_##name(void** given, const unsigned* grid, const unsigned* size) {   \
    return threads::launch([](void** own) { threads::call(name, own); }, given, grid, size); \
  }
