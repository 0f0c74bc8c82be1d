#include "codegen/source/wgsl_functions.h"

#include "support/error.h"

namespace tw {
namespace {

/// An int64 is two words, the low one first, as it lies in memory.
///
/// WGSL promises nothing for a float16 out of range, and sines to only 11 bits, up to pi. Its
/// compilers may regroup floats, so whatever must be exact is done on integers: `tw_wave` takes the
/// 64 bits of 1 / (2 pi) that give the fraction of a turn at the exponent of x.
constexpr std::string_view kFunctions = R"(
fn tw_from_bits(bits: u32) -> f32 {
  return bitcast<f32>(bits);
}

fn tw_to_half_bits(x: f32) -> i32 {
  let bits = bitcast<u32>(x);
  let size = bits & 0x7fffffffu;
  let normal = min((size - 0x37fff001u + ((size >> 13u) & 1u)) >> 13u, 0x7c00u);
  let subnormal = u32(round(bitcast<f32>(min(size, 0x38800000u)) * 16777216.0));
  let code = select(select(normal, subnormal, size < 0x38800000u), 0x7e00u, 0x7f800000u < size);
  return i32(code | ((bits >> 16u) & 0x8000u));
}

fn tw_from_half_bits(bits: i32) -> f32 {
  let code = u32(bits) & 0x7fffu;
  let normal = (code << 13u) + select(0x38000000u, 0x70000000u, 0x7c00u <= code);
  let size = select(normal, bitcast<u32>(f32(code) * 0x1p-24f), code < 0x400u);
  return bitcast<f32>(size | ((u32(bits) & 0x8000u) << 16u));
}

fn tw_sqrt(x: f32) -> f32 {
  let root = sqrt(x);
  let whole = round(root);
  return select(select(root, whole, whole * whole == x), tw_from_bits(0x7fc00000u), x < 0.0);
}

fn tw_fmod(x: f32, y: f32) -> f32 {
  let a = bitcast<u32>(x) & 0x7fffffffu;
  let b = bitcast<u32>(y) & 0x7fffffffu;
  if 0x7f800000u <= a || 0x7f800000u < b || b == 0u {
    return tw_from_bits(0x7fc00000u);
  }
  if a < b {
    return x;
  }
  let exponents = max(vec2(a, b) >> vec2(23u), vec2(1u));
  let wholes = vec2(a, b) - ((exponents - 1u) << vec2(23u));
  var rest = wholes.x % wholes.y;
  for (var left = exponents.x - exponents.y; 0u < left; left -= min(left, 8u)) {
    rest = (rest << min(left, 8u)) % wholes.y;
  }
  let size = f32(rest) * 0x1p-23f * bitcast<f32>(exponents.y << 23u);
  return bitcast<f32>(bitcast<u32>(size) | (bitcast<u32>(x) & 0x80000000u));
}

fn tw_pow(x: f32, y: f32) -> f32 {
  let is_whole = y == floor(y);
  var power = pow(abs(x), y);
  if is_whole && abs(y) < 64.0 {
    var square = abs(x);
    power = 1.0;
    for (var left = u32(abs(y)); 0u < left; left >>= 1u) {
      power *= select(1.0, square, (left & 1u) == 1u);
      square *= square;
    }
    power = select(power, 1.0 / power, y < 0.0);
  }
  let at_zero = select(tw_from_bits(0x7f800000u), 0.0, 0.0 < y);
  let size = select(select(power, at_zero, x == 0.0), 1.0, y == 0.0 || x == 1.0);
  let with_sign = select(size, -size, x < 0.0 && is_whole && y * 0.5 != floor(y * 0.5));
  return select(with_sign, tw_from_bits(0x7fc00000u), x < 0.0 && !is_whole);
}

fn tw_widen(x: i32) -> vec2<u32> {
  return vec2(u32(x), u32(x >> 31u));
}

fn tw_add64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
  let low = a.x + b.x;
  return vec2(low, a.y + b.y + u32(low < a.x));
}

fn tw_sub64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
  return vec2(a.x - b.x, a.y - b.y - u32(a.x < b.x));
}

fn tw_mul64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
  let p = vec2(a.x & 0xffffu, a.x >> 16u);
  let q = vec2(b.x & 0xffffu, b.x >> 16u);
  let first = p.y * q.x + ((p.x * q.x) >> 16u);
  let second = p.x * q.y + (first & 0xffffu);
  let carry = p.y * q.y + (first >> 16u) + (second >> 16u);
  return vec2(a.x * b.x, carry + a.x * b.y + a.y * b.x);
}

fn tw_wave(x: f32, quarters_ahead: u32) -> f32 {
  let size = bitcast<u32>(x) & 0x7fffffffu;
  var quarters = quarters_ahead;
  var r = abs(x);
  if 0.785 < r {
    var digits = array(0u, 0x28be60dbu, 0x9391054au, 0x7f09d5f4u,
                       0x7d4d3770u, 0x36d8a566u, 0x4f10e410u);
    let word = ((size >> 23u) - 118u) / 32u;
    let shift = vec2(((size >> 23u) - 118u) % 32u);
    let window = (vec2(digits[word + 1u], digits[word]) << shift) |
                 ((vec2(digits[word + 2u], digits[word + 1u]) >> vec2(1u)) >> (31u - shift));
    let turns = tw_mul64(window, vec2((size & 0x7fffffu) | 0x800000u, 0u));
    let nearest = (turns.y + 0x20000000u) >> 30u;
    quarters += nearest;
    let rest = tw_sub64(turns, vec2(0u, nearest << 30u));
    r = tw_float_of_i64(rest) * 0x1.921fb6p-62f;
  }
  let s = r * r;
  let sine = r + r * s * (-0.16666667 + s * (0.008333329 + s * (-0.00019839 + s * 2.7183e-6)));
  let cosine = 1.0 + s * (-0.5 + s * (0.04166662 + s * (-0.00138868 + s * 2.439e-5)));
  let value = select(sine, cosine, (quarters & 1u) == 1u);
  let with_sign = select(value, -value, (quarters & 2u) == 2u);
  return select(with_sign, tw_from_bits(0x7fc00000u), 0x7f800000u <= size);
}

fn tw_sin(x: f32) -> f32 {
  return tw_wave(x, (bitcast<u32>(x) >> 31u) * 2u);
}

fn tw_cos(x: f32) -> f32 {
  return tw_wave(x, 1u);
}

fn tw_less64(a: vec2<u32>, b: vec2<u32>) -> bool {
  return select(i32(a.y) < i32(b.y), a.x < b.x, a.y == b.y);
}

fn tw_negate64_if(a: vec2<u32>, test: bool) -> vec2<u32> {
  return select(a, tw_sub64(vec2(0u), a), test);
}

fn tw_left64(a: vec2<u32>, count: vec2<u32>) -> vec2<u32> {
  let n = count.x & 31u;
  let high = (a.y << n) | ((a.x >> 1u) >> (31u - n));
  return select(vec2(0u, a.x << n), vec2(a.x << n, high), count.x < 32u);
}

fn tw_right64(a: vec2<u32>, count: vec2<u32>) -> vec2<u32> {
  let n = count.x & 31u;
  let low = (a.x >> n) | ((a.y << 1u) << (31u - n));
  return select(tw_widen(i32(a.y) >> n), vec2(low, u32(i32(a.y) >> n)), count.x < 32u);
}

fn tw_div64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
  var quotient = tw_negate64_if(a, i32(a.y) < 0);
  let divisor = tw_negate64_if(b, i32(b.y) < 0);
  if (quotient.y | divisor.y) == 0u {
    quotient.x /= divisor.x;
  } else {
    var rest = vec2(0u);
    for (var i = 0; i < 64; i++) {
      rest = tw_add64(rest, rest) | vec2(quotient.y >> 31u, 0u);
      quotient = tw_add64(quotient, quotient);
      if select(divisor.y < rest.y, divisor.x <= rest.x, divisor.y == rest.y) {
        rest = tw_sub64(rest, divisor);
        quotient.x |= 1u;
      }
    }
  }
  return tw_negate64_if(quotient, i32(a.y ^ b.y) < 0);
}

fn tw_float_of_i64(a: vec2<u32>) -> f32 {
  let size = tw_negate64_if(a, i32(a.y) < 0);
  return (f32(size.y) * 4294967296.0 + f32(size.x)) * select(1.0, -1.0, i32(a.y) < 0);
}

fn tw_i64_of_float(x: f32) -> vec2<u32> {
  let high = floor(abs(x) / 4294967296.0);
  return tw_negate64_if(vec2(u32(abs(x) - high * 4294967296.0), u32(high)), x < 0.0);
}

)";

}  // namespace

std::string define_wgsl_function(Dialect& dialect, const std::string& name) {
  if (dialect.is_defined(name)) return name;
  const size_t start = kFunctions.find("\nfn " + name + "(");
  ensure(start != std::string_view::npos, "no such WGSL function");
  const std::string_view source =
      kFunctions.substr(start, kFunctions.find("\n\n", start) + 1 - start);
  for (size_t at = source.find('('); (at = source.find("tw_", at + 1)) != std::string_view::npos;)
    define_wgsl_function(dialect, std::string(source.substr(at, source.find('(', at) - at)));
  return dialect.define(name, source);
}

}  // namespace tw
