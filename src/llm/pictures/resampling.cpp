#include "llm/pictures/resampling.h"

#include <cmath>
#include <numbers>
#include <utility>

namespace tw::llm {
namespace {

/// The weights are integers with so many bits after the point.
constexpr int kWeightBits = 22;

/// sin(pi x) / (pi x) for x up to 3, by its series. The C library's sine rounds by the CPU.
double sinc(double x) {
  const double square = std::numbers::pi * x * std::numbers::pi * x;
  double sum = 1;
  for (int n = 48; n > 0; n -= 2) sum = 1 - sum * square / (n * (n + 1));
  return sum;
}

double reach_of(Resampler filter) { return filter == Resampler::Lanczos ? 3 : 2; }

double weight_at(Resampler filter, double x) {
  if (x >= reach_of(filter)) return 0;
  if (filter == Resampler::Lanczos) return sinc(x) * sinc(x / 3);
  return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : ((2.5 - 0.5 * x) * x - 4) * x + 2;
}

struct PixelTaps {
  int64_t first = 0;
  std::vector<std::int32_t> weights;
};

PixelTaps taps_for(int64_t index, int64_t from, int64_t to, Resampler filter) {
  const double step = static_cast<double>(from) / static_cast<double>(to);
  // A filter that shrinks is stretched over all the pixels that become one.
  const double stretch = std::max(step, 1.0);
  const double centre = (static_cast<double>(index) + 0.5) * step;
  const auto edge = [&](double side) {
    return std::clamp<int64_t>(std::llround(centre + side * reach_of(filter) * stretch), 0, from);
  };
  std::vector<double> weights;
  double total = 0;
  for (int64_t at = edge(-1); at < edge(1); ++at)
    total += weights.emplace_back(
        weight_at(filter, std::abs(static_cast<double>(at) + 0.5 - centre) / stretch));
  return {edge(-1), map(weights, [&](double weight) {
            return static_cast<std::int32_t>(std::lround(weight / total * (1 << kWeightBits)));
          })};
}

/// Resizes the middle axis of (`outer`, `from`, `inner`).
std::vector<std::uint8_t> resize_axis(const std::vector<std::uint8_t>& bytes, int64_t outer,
                                      int64_t from, int64_t to, int64_t inner, Resampler filter) {
  std::vector<PixelTaps> all;
  all.reserve(to);
  for (int64_t index = 0; index < to; ++index) all.push_back(taps_for(index, from, to, filter));
  std::vector<std::uint8_t> result(outer * to * inner);
  std::uint8_t* next = result.data();
  for (int64_t line = 0; line < outer; ++line) {
    for (const PixelTaps& taps : all) {
      for (int64_t at = 0; at < inner; ++at) {
        int64_t source = (line * from + taps.first) * inner + at;
        int64_t sum = 1 << (kWeightBits - 1);
        for (const int64_t weight : taps.weights)
          sum += weight * bytes[std::exchange(source, source + inner)];
        *next++ = static_cast<std::uint8_t>(std::clamp<int64_t>(sum >> kWeightBits, 0, 255));
      }
    }
  }
  return result;
}

}  // namespace

Picture resized(Picture picture, const PictureSize& size, Resampler filter) {
  const auto [height, width] = picture.size;
  if (size.width != width)
    picture.pixels = resize_axis(picture.pixels, height, width, size.width, kChannels, filter);
  if (size.height != height)
    picture.pixels =
        resize_axis(picture.pixels, 1, height, size.height, size.width * kChannels, filter);
  picture.size = size;
  return picture;
}

}  // namespace tw::llm
