#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace tw {

/// Read-only bytes, and whatever keeps them alive.
struct Bytes {
  std::string_view view;
  std::shared_ptr<const void> owner;

  static Bytes copy_of(std::string_view data);
};

/// Maps a whole regular file.
Bytes map_file(const std::string& path);

/// Takes a mapped file's pages out of this process. They come back when they are read. Bytes that
/// are not from `map_file` are left alone.
void release_pages(const Bytes& bytes);

/// Whether a mapped file has been cut short since, so that reading it would crash.
bool is_cut_short(const Bytes& bytes);

/// Replaces the file in one step, so that a failure leaves the old one untouched.
void write_file(const std::string& path, std::string_view content);
void write_file(const std::string& path, const std::vector<std::string_view>& parts);

/// A file to write, whose content is its parts one after the other.
struct FileContent {
  std::string name;
  std::vector<Bytes> parts;
};

/// Puts the files into a folder, which is made if need be. None takes its place before all are
/// written, and the last goes last. Other files in the folder stay.
void write_files(const std::string& folder, const std::vector<FileContent>& files);

}  // namespace tw
