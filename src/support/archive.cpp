#include "support/archive.h"

#include <zip.h>

#include <array>
#include <memory>
#include <optional>
#include <tuple>

#include "support/error.h"

namespace tw {
namespace {

using Source = std::unique_ptr<zip_source_t, decltype(&zip_source_free)>;
using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;

Source source_over(std::string_view bytes) {
  Source source(zip_source_buffer_create(bytes.data(), bytes.size(), 0, nullptr), zip_source_free);
  if (!source) fail("out of memory for a zip archive");
  return source;
}

Archive open_archive(const Source& source, int flags) {
  Archive archive(zip_open_from_source(source.get(), flags, nullptr), zip_discard);
  if (!archive) fail("the zip archive is damaged or truncated");
  // The archive has taken over a reference, and `source` keeps one.
  zip_source_keep(source.get());
  return archive;
}

/// Grows with what is really there, since a stated size may be false. Nothing if reading fails.
template <class Read>
std::optional<std::string> read_all(const Read& read) {
  std::string content;
  std::array<char, 1 << 16> chunk{};
  zip_int64_t count = 0;
  while ((count = read(chunk.data(), chunk.size())) > 0)
    content.append(chunk.data(), static_cast<size_t>(count));
  return count == 0 ? std::optional(std::move(content)) : std::nullopt;
}

}  // namespace

std::vector<ZipEntry> read_zip(std::string_view archive) {
  const Source source = source_over(archive);
  const Archive opened = open_archive(source, ZIP_RDONLY);
  std::vector<ZipEntry> entries;
  for (zip_uint64_t i = 0; i < static_cast<zip_uint64_t>(zip_get_num_entries(opened.get(), 0));
       ++i) {
    const char* name = zip_get_name(opened.get(), i, 0);
    const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(
        zip_fopen_index(opened.get(), i, 0), zip_fclose);
    if (name == nullptr || !file)
      fail("the zip archive is damaged: {}", zip_strerror(opened.get()));
    std::optional<std::string> content =
        read_all([&](char* to, size_t size) { return zip_fread(file.get(), to, size); });
    if (!content) fail("its entry '{}' is damaged: {}", name, zip_file_strerror(file.get()));
    entries.push_back({name, *std::move(content)});
  }
  return entries;
}

std::string make_zip(const std::vector<ZipEntry>& entries) {
  const Source source = source_over({});
  Archive archive = open_archive(source, ZIP_TRUNCATE);
  const auto check = [&](bool succeeded) {
    if (!succeeded) fail("cannot make a zip archive: {}", zip_strerror(archive.get()));
  };
  for (const ZipEntry& entry : entries) {
    const Source content = source_over(entry.content);
    const zip_int64_t index = zip_file_add(archive.get(), entry.name.c_str(), content.get(),
                                           ZIP_FL_ENC_UTF_8 | ZIP_FL_OVERWRITE);
    check(index >= 0);
    zip_source_keep(content.get());
    check(zip_set_file_compression(archive.get(), static_cast<zip_uint64_t>(index), ZIP_CM_STORE,
                                   0) == 0);
  }
  check(zip_close(archive.get()) == 0);
  // Closing has freed it.
  std::ignore = archive.release();
  std::optional<std::string> bytes;
  if (zip_source_open(source.get()) == 0)
    bytes =
        read_all([&](char* to, size_t size) { return zip_source_read(source.get(), to, size); });
  if (!bytes) fail("cannot make a zip archive");
  return *std::move(bytes);
}

}  // namespace tw
