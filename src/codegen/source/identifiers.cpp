#include "codegen/source/identifiers.h"

#include <algorithm>
#include <cctype>

namespace tw {
namespace {

constexpr size_t kLongestName = 40;

/// The keywords and reserved words of the languages, and the built-ins that generated code uses.
constexpr std::string_view kReserved =
    " EOF HUGE_VAL HUGE_VALF INFINITY MAXFLOAT NAN NULL Self abs abstract active alias alignas"
    " alignof all and and_eq any array as as_type asm asm_fragment assert async atan atanf"
    " atomic atomicAnd atomicLoad atomicOr attribute auto await barrier become binding_array"
    " bitand bitcast bitor blockDim blockIdx block_id bool break case cast catch ceil ceilf char"
    " clamp class co_await co_return co_yield coherent column_major common compile"
    " compile_fragment compl complex concept const const_assert const_cast constant consteval"
    " constexpr constinit continue continuing cos cosf crate debugger decltype default delete"
    " demote demote_to_helper device diagnostic discard do double dynamic_cast else enable enum"
    " erf erff errno exp expf explicit expm1 expm1f export extends extern external extractBits"
    " f16 f32 f64 fabs fabsf fallthrough false filter final finally float floor floorf fma fmaf"
    " fmod fmodf fn for fragment friend from fxgroup generic get get_group_id get_local_id"
    " global goto gridDim groupshared half highp i32 if imaginary impl implements import inline"
    " instanceof int interface kernel layout let linux local log log1p log1pf logf long loop"
    " lowp macro macro_rules main match max mediump mem_flags meta metal min mod module move mut"
    " mutable namespace new nil noexcept noinline nointerpolation non_coherent noncoherent"
    " noperspective not not_eq null nullptr of operator or or_eq override package"
    " packoffset partition pass patch pipe pixelfragment pow powf pragma precise precision"
    " premerge priv private protected ptr pub public quad read_only read_write readonly ref"
    " regardless register reinterpret_cast require requires resource restrict return rint rintf"
    " round sampler select self set shared short signed simd_shuffle_down sin sinf size_t sizeof"
    " sizes smooth snorm sqrt sqrtf static static_assert static_cast std stderr stdin stdout"
    " storageBarrier struct subroutine super switch tanh tanhf target template this thread"
    " threadIdx thread_id thread_local threadgroup threadgroup_barrier throw trait true trunc"
    " truncf try type typedef typeid typename typeof u32 uchar uint ulong uniform union unix"
    " unless unorm unsafe unsigned unsized use ushort using var varying vertex"
    " virtual vload_half void volatile vstore_half warpSize wgsl where while with"
    " workgroupBarrier write_only writeonly xor xor_eq yield"
    " compute function handle object_data ray_data read storage workgroup write ";

/// The starts of our helpers, and of the languages' macros and families of built-ins.
constexpr std::string_view kReservedStarts[] = {
    "tw_",   "as_",   "cl_",    "CL_",    "CLK_",   "M_",       "FLT_",        "DBL_",
    "HALF_", "FP_",   "CHAR_",  "SCHAR_", "UCHAR_", "SHRT_",    "USHRT_",      "INT_",
    "UINT_", "LONG_", "ULONG_", "CUDA",   "METAL_", "texture_", "threadgroup_"};

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

bool is_reserved(const std::string& name) {
  // Vector and matrix types, such as float4 and vec2.
  const std::string stem(name.begin(), std::ranges::find_if(name, is_digit));
  constexpr std::string_view kTypes =
      " bool char uchar short ushort int uint long ulong half float double vec mat dim ";
  return kReserved.find(" " + name + " ") != std::string_view::npos || name.ends_with("_t") ||
         (stem != name && kTypes.find(" " + stem + " ") != std::string_view::npos);
}

/// Letters and digits, with one underscore for each run of anything else between them.
std::string sanitize(std::string_view wanted) {
  std::string name;
  for (const char letter : wanted) {
    if (letter > 0 && std::isalnum(letter) != 0) {
      name += letter;
    } else if (!name.empty() && name.back() != '_') {
      name += '_';
    }
  }
  // The end of a long path says most.
  if (name.size() > kLongestName)
    name.erase(0, name.find_first_not_of('_', name.size() - kLongestName));
  if (name.ends_with('_')) name.pop_back();
  const auto starts_it = [&](std::string_view start) { return name.starts_with(start); };
  if (name.empty() || is_digit(name[0])) return "v" + name;
  return std::ranges::any_of(kReservedStarts, starts_it) ? "v_" + name : name;
}

}  // namespace

std::string Identifiers::choose(std::string_view wanted, bool is_global) {
  const std::string stem = sanitize(wanted);
  std::string name = is_reserved(stem) ? stem + "_" : stem;
  const auto holds_it = [&](const std::set<std::string>& scope) { return scope.contains(name); };
  for (int count = 1; std::ranges::any_of(scopes_, holds_it) || (is_global && holds_it(globals_));
       ++count)
    name = stem + "_" + std::to_string(count);
  scopes_.back().insert(name);
  return name;
}

std::string Identifiers::take(std::string_view wanted) { return choose(wanted, false); }

std::string Identifiers::take_global(std::string_view wanted) {
  return *globals_.insert(choose(wanted, true)).first;
}

}  // namespace tw
