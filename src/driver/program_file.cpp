// The file is: the digest of the header, its size, the header in CBOR, and the weights.

#include "driver/program_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <nlohmann/json.hpp>

#include "driver/host.h"
#include "runtime/cpus.h"
#include "support/descriptor.h"
#include "support/digest.h"
#include "support/parallel.h"

namespace tw {
namespace {

using Json = nlohmann::json;

struct Preamble {
  std::array<char, 32> header_digest{};
  int64_t header_bytes = 0;
};

/// The weights are checked in pieces, while each is still in the processor's cache.
constexpr size_t kPieceBytes = size_t{2} << 20;

/// Calls `f` with the number and the bytes of each piece, on all CPUs.
void each_piece(const Tensor& weights, const std::function<void(size_t, std::span<char>)>& f) {
  const std::span all(reinterpret_cast<char*>(weights.data()), weights.byte_size());
  parallel_for((all.size() + kPieceBytes - 1) / kPieceBytes, static_cast<int>(tw_available_cpus()),
               [&](size_t at) {
                 const std::span rest = all.subspan(at * kPieceBytes);
                 f(at, rest.first(std::min(kPieceBytes, rest.size())));
               });
}

Json encode(const Expr& e) {
  return {e.op(), e.type().name(), e->payload, e->name, e->role, map(e->args, encode)};
}

Json encode_values(const std::vector<Buffer>& values) {
  return map(values, [](const Buffer& value) {
    return Json{value->name, value->type.name(), map(value->shape, encode)};
  });
}

Json encode_interface(const Interface& interface) {
  return {encode_values(interface.inputs), encode_values(interface.outputs),
          map(interface.calls, [](const CallInfo& call) {
            return Json{call.kernel, call.origins, encode(call.flops)};
          })};
}

class InterfaceDecoder {
 public:
  Interface interface(const Json& json) {
    return {values(json.at(0)), values(json.at(1)), map(json.at(2), [&](const Json& call) {
              return CallInfo{call.at(0), call.at(1), expression(call.at(2))};
            })};
  }

 private:
  static DType type(const Json& json) { return parse_dtype(json.get<std::string>()).value(); }

  Exprs expressions(const Json& json) {
    return map(json, [&](const Json& item) { return expression(item); });
  }

  /// Sizes are arithmetic on variables: what comes from a tensor has a variable of its own.
  Expr expression(const Json& json) {
    const Op op = json.at(0);
    const DType result = type(json.at(1));
    const uint64_t payload = json.at(2);
    const Exprs args = expressions(json.at(5));
    switch (op) {
      case Op::Const: return make_const(Scalar{result, payload});
      case Op::Var: return vars_.try_emplace(payload, variable(json, result)).first->second;
      case Op::Cast: return cast(result, args.at(0));
      case Op::Reinterpret: return reinterpret(result, args.at(0));
      default: return make_op(op, args);
    }
  }

  static Var variable(const Json& json, DType result) {
    const VarRole role = json.at(4);
    if (role == VarRole::Value) return make_value_var(json.at(3), result);
    return role == VarRole::Size ? make_size_var(json.at(3)) : make_index_var(json.at(3));
  }

  std::vector<Buffer> values(const Json& json) {
    return map(json, [&](const Json& value) {
      return Buffer(value.at(0), type(value.at(1)), expressions(value.at(2)));
    });
  }

  std::map<uint64_t, Var> vars_;
};

}  // namespace

void write_program(const std::string& path, const Program& program) {
  std::vector<Digest> pieces(program.weights.byte_size() / kPieceBytes + 1);
  each_piece(program.weights, [&](size_t at, std::span<char> piece) {
    pieces[at] = digest_of({piece.data(), piece.size()});
  });
  std::string header;
  Json::to_cbor({{"interface", encode_interface(program.interface)},
                 {"objects", program.objects},
                 {"weight_bytes", program.weights.size()},
                 {"pieces", pieces}},
                header);
  Preamble preamble{.header_bytes = std::ssize(header)};
  std::ranges::copy(digest_of(header), preamble.header_digest.begin());
  write_file(
      path, {{reinterpret_cast<const char*>(&preamble), sizeof(preamble)},
             header,
             {reinterpret_cast<const char*>(program.weights.data()), program.weights.byte_size()}});
}

std::optional<Program> read_program(const std::string& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status = {};
  Preamble preamble;
  if (fstat(file.number(), &status) != 0 || (status.st_uid != geteuid() && status.st_uid != 0) ||
      !file.read_at(0, {reinterpret_cast<char*>(&preamble), sizeof(preamble)}) ||
      preamble.header_bytes < 0 || preamble.header_bytes > status.st_size)
    return std::nullopt;
  std::string header(static_cast<size_t>(preamble.header_bytes), '\0');
  if (!file.read_at(sizeof(preamble), header) ||
      !std::ranges::equal(digest_of(header), preamble.header_digest))
    return std::nullopt;

  const Json json = Json::from_cbor(header);
  // A copy runs faster than the mapped file would, since it lies on huge pages.
  const Tensor weights = allocate_weights(json.at("weight_bytes"));
  const std::vector<Digest> pieces = json.at("pieces");
  std::atomic<bool> is_whole = true;
  each_piece(weights, [&](size_t at, std::span<char> piece) {
    const auto offset = static_cast<int64_t>(sizeof(preamble) + header.size() + at * kPieceBytes);
    if (!file.read_at(offset, piece) || digest_of({piece.data(), piece.size()}) != pieces[at])
      is_whole = false;
  });
  if (!is_whole) return std::nullopt;
  return Program{InterfaceDecoder().interface(json.at("interface")), json.at("objects"), weights};
}

}  // namespace tw
