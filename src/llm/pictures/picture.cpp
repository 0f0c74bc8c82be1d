#include "llm/pictures/picture.h"

#include <stb/stb_image.h>

#include <climits>
#include <memory>

#include "support/error.h"

namespace tw::llm {
namespace {

constexpr int64_t kMaxPixels = 100'000'000;

const stbi_uc* start_of(std::string_view file) {
  // The library would take any bytes for one of its rarer formats.
  if (!file.starts_with("\x89PNG") && !file.starts_with("\xFF\xD8") && !file.starts_with("GIF8") &&
      !file.starts_with("BM"))
    fail("it is not a PNG, JPEG, GIF or BMP file");
  if (file.size() > INT_MAX) fail("it has more than {} bytes", INT_MAX);
  return reinterpret_cast<const stbi_uc*>(file.data());
}

/// How the stored pixels lie: from 1 for upright to 8. Above 4, their rows are columns.
int orientation_of(std::string_view file) {
  constexpr std::string_view kMark("Exif\0\0", 6);
  constexpr size_t kOrientationTag = 0x112;
  const size_t start = file.starts_with("\xFF\xD8") ? file.find(kMark) : std::string_view::npos;
  if (start == std::string_view::npos) return 1;
  const std::string_view tiff = file.substr(start + kMark.size());
  const auto number = [&](size_t at, size_t bytes) {
    size_t value = 0;
    for (size_t i = 0; i < bytes && at + bytes <= tiff.size(); ++i)
      value =
          value << 8 | static_cast<unsigned char>(tiff[at + (tiff[0] == 'M' ? i : bytes - 1 - i)]);
    return value;
  };
  // A directory is a count, and then entries of 12 bytes with their values at 8.
  const size_t directory = number(4, 4);
  for (size_t entry = 0; entry < number(directory, 2); ++entry) {
    const size_t at = directory + 2 + 12 * entry;
    const size_t value = number(at + 8, 2);
    if (number(at, 2) == kOrientationTag && value >= 1 && value <= 8)
      return static_cast<int>(value);
  }
  return 1;
}

/// The library makes up zeros past the end of a GIF or a BMP file, so its reads are watched.
struct WatchedFile {
  std::string_view rest;
  bool has_run_out = false;

  static WatchedFile& of(void* file) { return *static_cast<WatchedFile*>(file); }
  void skip(size_t count) { rest.remove_prefix(std::min(count, rest.size())); }
};

constexpr stbi_io_callbacks kWatcher = {
    [](void* file, char* to, int size) {
      const size_t count = WatchedFile::of(file).rest.copy(to, static_cast<size_t>(size));
      WatchedFile::of(file).skip(count);
      WatchedFile::of(file).has_run_out |= count == 0;
      return static_cast<int>(count);
    },
    [](void* file, int count) { WatchedFile::of(file).skip(static_cast<size_t>(count)); },
    [](void* file) { return WatchedFile::of(file).rest.empty() ? 1 : 0; }};

}  // namespace

PictureSize size_of_picture(std::string_view file) {
  int width = 0;
  int height = 0;
  if (stbi_info_from_memory(start_of(file), static_cast<int>(file.size()), &width, &height,
                            nullptr) == 0)
    fail("its header is damaged");
  // A BMP file whose first row is the top one has a negative height.
  const PictureSize size{std::abs(int64_t{height}), width};
  if (size.height < 1 || size.width < 1 || size.height * size.width > kMaxPixels)
    fail("it has {} x {} pixels, and the limit is {} in all", size.width, size.height, kMaxPixels);
  return orientation_of(file) > 4 ? PictureSize{size.width, size.height} : size;
}

Picture decode_picture(std::string_view file) {
  Picture picture{size_of_picture(file)};
  int width = 0;
  int height = 0;
  WatchedFile watched{file};
  const std::unique_ptr<stbi_uc, decltype(&stbi_image_free)> stored(
      stbi_load_from_callbacks(&kWatcher, &watched, &width, &height, nullptr, 4), stbi_image_free);
  if (!stored || watched.has_run_out ||
      int64_t{width} * height != picture.size.height * picture.size.width)
    fail("it is damaged or cut short");
  const int orientation = orientation_of(file);
  const bool flips_rows = contains<int>({3, 4, 6, 7}, orientation);
  const bool flips_columns = contains<int>({2, 3, 7, 8}, orientation);
  picture.pixels.reserve(kChannels * width * height);
  for (int64_t y = 0; y < picture.size.height; ++y) {
    for (int64_t x = 0; x < picture.size.width; ++x) {
      const auto [row, column] = orientation > 4 ? std::pair(x, y) : std::pair(y, x);
      const stbi_uc* pixel = stored.get() + 4 * ((flips_rows ? height - 1 - row : row) * width +
                                                 (flips_columns ? width - 1 - column : column));
      for (int64_t colour = 0; colour < kChannels; ++colour)
        picture.pixels.push_back(255 - ((255 - pixel[colour]) * pixel[3] + 127) / 255);
    }
  }
  return picture;
}

}  // namespace tw::llm
