// The file is: the digest of the header, its size, the header in CBOR, and the weights.
// Weights that are to be mapped start at a multiple of a huge page.

#include "program/program_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <nlohmann/json.hpp>

#include "program/program_json.h"
#include "runtime/cpus.h"
#include "support/digest.h"
#include "support/draft.h"
#include "support/error.h"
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

size_t weights_offset(size_t header_bytes, bool is_mapped) {
  const size_t end = sizeof(Preamble) + header_bytes;
  return is_mapped ? (end + kPieceBytes - 1) / kPieceBytes * kPieceBytes : end;
}

/// Nothing if the file system cannot. The file need not be that long yet.
std::optional<Tensor> map_weights(const Descriptor& file, size_t offset, size_t bytes) {
  void* start =
      mmap(nullptr, bytes, PROT_READ, MAP_SHARED, file.number(), static_cast<off_t>(offset));
  if (start == MAP_FAILED) return std::nullopt;
#ifdef MADV_HUGEPAGE
  madvise(start, bytes, MADV_HUGEPAGE);
#endif
  return Tensor(kUInt8, {static_cast<int64_t>(bytes)}, start,
                std::shared_ptr<void>(start, [bytes](void* mapped) { munmap(mapped, bytes); }));
}

/// Frees each piece once it is written, so that the weights are never in memory twice.
void move_to_file(const Tensor& weights, const Draft& draft, const Tensor& mapped) {
  for (size_t at = 0; at < weights.byte_size(); at += kPieceBytes) {
    const size_t bytes = std::min(kPieceBytes, weights.byte_size() - at);
    try {
      draft.append({reinterpret_cast<const char*>(weights.data() + at), bytes});
    } catch (const Error&) {
      std::copy_n(mapped.data(), at, weights.data());
      throw;
    }
    madvise(weights.data() + at, bytes, MADV_DONTNEED);
  }
}

}  // namespace

void write_program(const std::string& path, Program& program, size_t mapped_bytes) {
  std::vector<Digest> pieces(program.weights.byte_size() / kPieceBytes + 1);
  each_piece(program.weights, [&](size_t at, std::span<char> piece) {
    pieces[at] = digest_of({piece.data(), piece.size()});
  });
  std::string header;
  Json::to_cbor({{"program", encode_program(program)},
                 {"weight_bytes", program.weights.size()},
                 {"pieces", pieces}},
                header);
  Preamble preamble{.header_bytes = std::ssize(header)};
  std::ranges::copy(digest_of(header), preamble.header_digest.begin());
  const size_t bytes = program.weights.byte_size();
  const size_t offset = weights_offset(header.size(), bytes >= mapped_bytes);
  header.resize(offset - sizeof(preamble));
  Draft draft(path, {{reinterpret_cast<const char*>(&preamble), sizeof(preamble)}, header});
  if (const std::optional<Tensor> mapped =
          bytes >= mapped_bytes ? map_weights(draft.file(), offset, bytes) : std::nullopt) {
    move_to_file(program.weights, draft, *mapped);
    program.weights = *mapped;
  } else {
    draft.append({reinterpret_cast<const char*>(program.weights.data()), bytes});
  }
  draft.commit();
}

std::optional<int64_t> trusted_size(const Descriptor& file) {
  struct stat status = {};
  if (fstat(file.number(), &status) != 0 || (status.st_uid != geteuid() && status.st_uid != 0))
    return std::nullopt;
  return status.st_size;
}

std::optional<Program> read_program(const std::string& path, size_t mapped_bytes) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  const std::optional<int64_t> size = trusted_size(file);
  Preamble preamble;
  if (!size || !file.read_at(0, {reinterpret_cast<char*>(&preamble), sizeof(preamble)}) ||
      preamble.header_bytes < 0 || preamble.header_bytes > *size)
    return std::nullopt;
  std::string header(static_cast<size_t>(preamble.header_bytes), '\0');
  if (!file.read_at(sizeof(preamble), header) ||
      !std::ranges::equal(digest_of(header), preamble.header_digest))
    return std::nullopt;

  const Json json = Json::from_cbor(header);
  const size_t bytes = json.at("weight_bytes");
  const size_t offset = weights_offset(header.size(), bytes >= mapped_bytes);
  if (offset + bytes != static_cast<size_t>(*size)) return std::nullopt;
  const std::optional<Tensor> mapped =
      bytes >= mapped_bytes ? map_weights(file, offset, bytes) : std::nullopt;
  const Tensor weights = mapped ? *mapped : allocate_weights(static_cast<int64_t>(bytes));
  const std::vector<Digest> pieces = json.at("pieces");
  std::atomic<bool> is_whole = true;
  each_piece(weights, [&](size_t at, std::span<char> piece) {
    if ((!mapped && !file.read_at(static_cast<int64_t>(offset + at * kPieceBytes), piece)) ||
        digest_of({piece.data(), piece.size()}) != pieces[at])
      is_whole = false;
  });
  if (!is_whole) return std::nullopt;
  return decode_program(json.at("program"), weights);
}

}  // namespace tw
