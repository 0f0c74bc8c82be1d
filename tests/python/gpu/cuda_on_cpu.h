// As much of CUDA as generated code uses.

#pragma once

#include "tensor_cores.h"
#include "threads.h"

struct alignas(8) uint2 {
  unsigned x, y;
};
struct alignas(16) uint4 {
  unsigned x, y, z, w;
};

#define __global__
#define __device__
#define __launch_bounds__(count)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __shared__ static
#define blockIdx threads::block
#define threadIdx threads::thread
#define __syncthreads() threads::wait(threads::State::AtBarrier)
#define __shfl_down_sync(mask, value, distance) threads::shuffle_down(value, distance)
#define __int_as_float threads::same_bits<float, int>
#define __uint_as_float threads::same_bits<float, unsigned>
#define __float_as_int threads::same_bits<int, float>
#define __longlong_as_double threads::same_bits<double, long long>
#define __double_as_longlong threads::same_bits<long long, double>

// The other instructions that are written in PTX.
#define CVT_RN_F16_F32(bits, x) bits = threads::same_bits<unsigned short>(_Float16(x))
#define CVT_F32_F16(x, bits) x = threads::same_bits<_Float16>(static_cast<unsigned short>(bits))
#define CVT_RNA_TF32_F32(bits) bits = (bits + 0x1000) & ~0x1fffU
#define DP4A_U32_S32(sum, a, b)    \
  for (unsigned i = 0; i < 4; ++i) \
  sum += unsigned(threads::element<threads::u8>(a, i) * threads::element<threads::s8>(b, i))
