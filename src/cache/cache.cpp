#include "cache/cache.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cstdlib>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <utility>

#include "cache/build_id.h"
#include "program/program_file.h"
#include "support/error.h"
#include "support/text.h"

namespace tw {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kSuffix = ".twcache";
constexpr uint64_t kMegabyte = 1 << 20;
constexpr uint64_t kLargestKernel = 16 * kMegabyte;
constexpr uint64_t kDefaultMegabytes = 16384;

std::string environment(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): we never set one.
  return value != nullptr ? value : "";
}

/// Empty if there is no place for one.
fs::path cache_folder() {
  if (const std::string named = environment("TILEWRIGHT_CACHE"); !named.empty()) return named;
  if (const fs::path base = environment("XDG_CACHE_HOME"); base.is_absolute())
    return base / "tilewright";
  const fs::path home = environment("HOME");
  return home.is_absolute() ? home / ".cache" / "tilewright" : fs::path();
}

uint64_t capacity_megabytes() {
  const std::string text = environment("TILEWRIGHT_CACHE_MB");
  if (text.empty()) return kDefaultMegabytes;
  if (const auto megabytes = parse_number<uint64_t>(text)) return *megabytes;
  fail("TILEWRIGHT_CACHE_MB must be a whole number of megabytes, but is '{}'", text);
}

/// Even a tiny entry counts as one, which bounds the number of files too.
uint64_t megabytes_for(uint64_t bytes) { return bytes / kMegabyte + 1; }

/// Kernels take some tens of kilobytes each, and have a folder of their own.
fs::path kernel_folder() { return cache_folder() / "kernels"; }

fs::path note_path(const Digest& key) {
  return cache_folder() / "notes" / digest_of_parts({kBuildId, key}).append(kSuffix);
}

/// Removes the least recently used entries until the rest fits. Other processes may be doing the
/// same, so a file may vanish at any time.
void evict(const fs::path& folder, uint64_t capacity) {
  struct Entry {
    fs::file_time_type used;
    uint64_t megabytes;
    fs::path path;
  };
  std::vector<Entry> entries;
  std::error_code error;
  for (const fs::directory_entry& file : fs::directory_iterator(folder)) {
    if (file.path().filename().string().find(kSuffix) == std::string::npos) continue;
    Entry entry{file.last_write_time(error), megabytes_for(file.file_size(error)), file.path()};
    if (!error) entries.push_back(std::move(entry));
  }
  std::ranges::sort(entries, std::greater<>(), &Entry::used);
  uint64_t total = 0;
  for (const Entry& entry : entries) {
    total += entry.megabytes;
    if (total > capacity) fs::remove(entry.path, error);
  }
}

void change_folder(const fs::path& folder, const std::function<void()>& change) {
  try {
    for (const fs::path& each : {cache_folder(), folder}) {
      if (fs::create_directories(each)) fs::permissions(each, fs::perms::owner_all);
    }
    change();
  } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch): a full or read-only disk.
  }
}

void store(const fs::path& path, uint64_t bytes, uint64_t capacity,
           const std::function<void()>& write) {
  if (megabytes_for(bytes) > capacity) return;
  change_folder(path.parent_path(), [&] {
    write();
    evict(path.parent_path(), capacity);
  });
}

/// The content of a file that ends in its own digest. Nothing if it is damaged, or another user's.
std::optional<std::string> read_sealed(const fs::path& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  const std::optional<int64_t> size = trusted_size(file);
  const size_t seal = digest_of("").size();
  if (!size || std::cmp_less(*size, seal) || std::cmp_greater(*size, kLargestKernel))
    return std::nullopt;
  std::string content(static_cast<size_t>(*size), '\0');
  if (!file.read_at(0, content)) return std::nullopt;
  std::string code = content.substr(0, content.size() - seal);
  return content.ends_with(digest_of(code)) ? std::optional(std::move(code)) : std::nullopt;
}

void mark_used(const fs::path& path) {
  std::error_code ignored;
  fs::last_write_time(path, fs::file_time_type::clock::now(), ignored);
}

/// Something that any change to the file changes. Empty if the last change is so recent that
/// another could get the same time.
std::string stamp_of(const std::string& path) {
  constexpr std::time_t kSettlingSeconds = 2;
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0 || status.st_ctime + kSettlingSeconds >= std::time(nullptr))
    return "";
  return fmt::format("{} {} {} {} {}", status.st_dev, status.st_ino, status.st_size,
                     status.st_mtime, status.st_ctime);
}

}  // namespace

Program cached_program(const Digest& key, const std::function<Program()>& build) {
  const fs::path folder = cache_folder();
  const uint64_t capacity = capacity_megabytes();
  if (folder.empty() || capacity == 0) return build();
  const fs::path path = folder / digest_of_parts({kBuildId, key}).append(kSuffix);
  if (std::optional<Program> program = read_program(path)) {
    mark_used(path);
    return *std::move(program);
  }
  Program program = build();
  store(path, program.weights.byte_size(), capacity, [&] { write_program(path, program); });
  change_folder(kernel_folder(), [&] { evict(kernel_folder(), capacity); });
  return program;
}

std::string cached_code(const Digest& key, const std::function<std::string()>& make) {
  if (cache_folder().empty() || capacity_megabytes() == 0) return make();
  const fs::path path = kernel_folder() / digest_of_parts({kBuildId, key}).append(kSuffix);
  if (std::optional<std::string> code = read_sealed(path)) {
    mark_used(path);
    return *std::move(code);
  }
  std::string code = make();
  change_folder(kernel_folder(), [&] { write_file(path, code + digest_of(code)); });
  return code;
}

std::string read_note(const Digest& key) {
  if (cache_folder().empty() || capacity_megabytes() == 0) return "";
  return read_sealed(note_path(key)).value_or("");
}

void write_note(const Digest& key, const std::string& text) {
  if (cache_folder().empty() || capacity_megabytes() == 0) return;
  const fs::path path = note_path(key);
  change_folder(path.parent_path(), [&] { write_file(path, text + digest_of(text)); });
}

Digest cached_digest(const std::string& path, const Bytes& file) {
  const fs::path folder = cache_folder();
  const uint64_t capacity = capacity_megabytes();
  const std::string stamp = stamp_of(path);
  if (folder.empty() || capacity == 0 || stamp.empty()) return digest_of_file(file);
  // The note's own check makes sure that damage cannot give two files one digest.
  const auto note_for = [&](std::string_view digest) {
    return std::string(digest) + digest_of_parts({stamp, digest});
  };
  const fs::path entry = folder / digest_of(stamp).append(kSuffix);
  std::string note;
  std::ifstream(entry) >> note;
  if (Digest digest = note.substr(0, note.size() / 2); note == note_for(digest)) {
    mark_used(entry);
    return digest;
  }
  Digest digest = digest_of_file(file);
  store(entry, 0, capacity, [&] { write_file(entry, note_for(digest)); });
  return digest;
}

}  // namespace tw
