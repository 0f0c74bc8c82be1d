#include "import/gguf/quantize.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <span>

#include "import/gguf/formats.h"
#include "ir/bytes.h"
#include "support/narrow_floats.h"
#include "support/parallel.h"

namespace tw::gguf {
namespace {

constexpr size_t kGroup = 32;
constexpr size_t kWeightsPerTask = 1 << 16;
using Floats = std::span<const float>;

int nearest(float x, float least, float most) {
  constexpr auto kShift = static_cast<float>(kRoundingShift);
  return static_cast<int>((std::clamp(x, least, most) + kShift) - kShift);
}

float inverse_of(float scale) { return scale > 0x1p-100F ? 1 / scale : 0; }

/// Returns what it has been rounded to.
float put_half(char* place, float value) {
  const auto bits = static_cast<std::uint16_t>(format_of(kFloat16).encode(value));
  std::memcpy(place, &bits, sizeof(bits));
  const auto rounded = static_cast<float>(format_of(kFloat16).decode(bits));
  if (!std::isfinite(rounded)) fail("a weight is too large to be quantised");
  return rounded;
}

void put_q8_0(Floats x, char* block) {
  float peak = 0;
  for (const float each : x) peak = std::max(peak, std::abs(each));
  const float inverse = inverse_of(put_half(block, peak / 127));
  for (size_t i = 0; i < kGroup; ++i)
    block[2 + i] = static_cast<char>(nearest(x[i] * inverse, -127, 127));
}

/// A code from 0 to 15 stands for `scale * code - depth`.
struct GroupFit {
  float scale = 0;
  float depth = 0;

  std::array<int, kGroup> codes(Floats x) const {
    const float inverse = inverse_of(scale);
    std::array<int, kGroup> all{};
    for (size_t i = 0; i < kGroup; ++i) all[i] = nearest((x[i] + depth) * inverse, 0, 15);
    return all;
  }
};

/// Starts with the group's range, and then takes turns to round, and to fit by least squares.
GroupFit fit_group(Floats x) {
  constexpr int kFits = 4;
  const auto [least, most] = std::ranges::minmax(x);
  const float depth = std::max(-least, 0.0F);
  GroupFit best{(most + depth) / 15, depth};
  float total = 0;
  for (const float each : x) total += each;
  for (int fit = 0; fit < kFits; ++fit) {
    const std::array codes = best.codes(x);
    int sum = 0;
    int squares = 0;
    float products = 0;
    for (size_t i = 0; i < kGroup; ++i) {
      sum += codes[i];
      squares += codes[i] * codes[i];
      products += static_cast<float>(codes[i]) * x[i];
    }
    const int spread = int{kGroup} * squares - sum * sum;
    if (spread == 0) break;
    const float scale =
        (kGroup * products - static_cast<float>(sum) * total) / static_cast<float>(spread);
    const GroupFit next{scale, (scale * static_cast<float>(sum) - total) / kGroup};
    if (!(next.scale > 0 && next.depth >= 0)) break;
    best = next;
  }
  return best;
}

void put_q4_1(Floats x, char* block) {
  const GroupFit fitted = fit_group(x);
  const std::array codes =
      GroupFit{put_half(block, fitted.scale), -put_half(block + 2, -fitted.depth)}.codes(x);
  for (size_t i = 0; i < kGroup / 2; ++i)
    block[4 + i] = static_cast<char>(codes[i] | codes[i + kGroup / 2] << 4);
}

/// The block must start as zeros.
void put_q4_k(Floats x, char* block) {
  std::array<GroupFit, 8> fits;
  for (size_t group = 0; group < fits.size(); ++group)
    fits[group] = fit_group(x.subspan(group * kGroup, kGroup));
  const auto add = [&](size_t at, int bits) { block[at] = static_cast<char>(block[at] | bits); };
  for (const size_t part : {0U, 1U}) {
    const auto factor = part == 0 ? &GroupFit::scale : &GroupFit::depth;
    const float unit = put_half(block + 2 * part, std::ranges::max(fits, {}, factor).*factor / 63);
    for (size_t group = 0; group < fits.size(); ++group) {
      const int multiplier = nearest(fits[group].*factor * inverse_of(unit), 0, 63);
      fits[group].*factor = unit * static_cast<float>(multiplier);
      add(4 + 4 * part + group % 4, group < 4 ? multiplier : multiplier >> 4 << 6);
      if (group >= 4) add(8 + group, (multiplier & 15) << 4 * part);
    }
  }
  for (size_t group = 0; group < fits.size(); ++group) {
    const std::array codes = fits[group].codes(x.subspan(group * kGroup, kGroup));
    for (size_t i = 0; i < kGroup; ++i) add(16 + group / 2 * kGroup + i, codes[i] << group % 2 * 4);
  }
}

std::vector<float> to_floats(std::string_view bytes, std::uint32_t type) {
  const DType stored = find_format(type)->stored;
  std::vector<float> values(bytes.size() / stored.bytes());
  if (stored == kFloat32) {
    bytes.copy(reinterpret_cast<char*>(values.data()), values.size() * sizeof(float));
    return values;
  }
  const FloatFormat& half = format_of(kFloat16);
  const bool is_half = stored == kFloat16;
  for (size_t i = 0; i < values.size(); ++i) {
    std::uint16_t bits = 0;
    std::memcpy(&bits, &bytes[2 * i], sizeof(bits));
    values[i] = is_half ? static_cast<float>(half.decode(bits))
                        : std::bit_cast<float>(std::uint32_t{bits} << 16);
  }
  return values;
}

Bytes quantized(const TensorInfo& tensor, const WeightFormat& format, int threads) {
  const auto put = format.name == "Q8_0" ? put_q8_0 : format.name == "Q4_1" ? put_q4_1 : put_q4_k;
  const Bytes source = tensor.read();
  const auto size = static_cast<size_t>(find_format(tensor.type)->block_bytes);
  const auto block = static_cast<size_t>(format.block);
  const size_t count = source.view.size() / size;
  const auto result = std::make_shared<std::string>(count / block * format.block_bytes, '\0');
  parallel_for((count + kWeightsPerTask - 1) / kWeightsPerTask, threads, [&](size_t task) {
    const size_t first = task * kWeightsPerTask;
    const std::vector<float> x =
        to_floats(source.view.substr(first * size, kWeightsPerTask * size), tensor.type);
    if (!std::ranges::all_of(x, [](float each) { return std::isfinite(each); }))
      fail("a weight is NaN or infinite");
    for (size_t at = 0; at < x.size(); at += block)
      put(Floats(x).subspan(at, block), result->data() + (first + at) / block * format.block_bytes);
  });
  return {*result, result};
}

}  // namespace

std::vector<float> floats_of(std::string_view name, const TensorInfo& tensor) {
  const WeightFormat* format = find_format(tensor.type);
  if (format == nullptr || format->is_quantized())
    fail("the tensor '{}' must hold floats, but is {}", name, type_name(tensor.type));
  return to_floats(tensor.read().view, tensor.type);
}

TensorInfo vector_tensor(const std::vector<float>& values) {
  const Bytes bytes =
      Bytes::copy_of({reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)});
  return {{std::ssize(values)}, type_named("F32"), [bytes] { return Bytes(bytes); }};
}

void quantize_matrices(File& file, std::string_view scheme, int threads) {
  if (scheme != "q8_0" && scheme != "q4_k")
    fail("quantize must be q8_0 or q4_k, but is '{}'", scheme);
  for (const auto& [name, tensor] : std::map(file.tensors())) {
    const WeightFormat* given = find_format(tensor.type);
    if (given == nullptr || given->is_quantized())
      fail("quantize needs a model in floats, but '{}' is {}", name, type_name(tensor.type));
    if (tensor.dims.size() < 2 || tensor.dims.back() % kGroup != 0 || !name.ends_with(".weight") ||
        name.find("ffn_gate_inp") != std::string_view::npos)
      continue;
    const bool fills_blocks = tensor.dims.back() % find_weight_format("Q4_K")->block == 0;
    const char* kind = scheme == "q8_0" || !name.starts_with("blk.") ? "Q8_0"
                       : fills_blocks                                ? "Q4_K"
                                                                     : "Q4_1";
    const auto read = [own = name, source = tensor, kind, threads] {
      return in_context(fmt::format("cannot quantise '{}'", own),
                        [&] { return quantized(source, *find_weight_format(kind), threads); });
    };
    file.set_tensor(name, {tensor.dims, type_named(kind), read});
  }
}

}  // namespace tw::gguf
