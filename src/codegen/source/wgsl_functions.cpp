#include "codegen/source/wgsl_functions.h"

#include "support/error.h"

namespace tw {
namespace {

/// An int64 is two words, the low one first, as it lies in memory. A function comes after those
/// that it calls.
constexpr std::string_view kFunctions = R"(
fn tw_from_bits(bits: u32) -> f32 {
  return bitcast<f32>(bits);
}

fn tw_tanh(x: f32) -> f32 {
  return select(tanh(clamp(x, -10.0, 10.0)), x - x * x * x / 3.0, abs(x) < 0.02);
}

fn tw_pow(x: f32, y: f32) -> f32 {
  let is_whole = y == floor(y);
  let at_zero = select(tw_from_bits(0x7f800000u), 0.0, 0.0 < y);
  let size = select(select(pow(abs(x), y), at_zero, x == 0.0), 1.0, y == 0.0 || x == 1.0);
  let with_sign = select(size, -size, x < 0.0 && is_whole && y * 0.5 != floor(y * 0.5));
  return select(with_sign, tw_from_bits(0x7fc00000u), x < 0.0 && !is_whole);
}

fn tw_fmod(x: f32, y: f32) -> f32 {
  return select(x % y, x, abs(x) < abs(y));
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
