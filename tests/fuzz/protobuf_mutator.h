#pragma once

// Changing bytes at random breaks the lengths of nested messages, and so rarely gets past the
// wire format. This changes one field, and writes the lengths anew.

#include <array>
#include <cstring>
#include <optional>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>
#include <random>
#include <string>
#include <vector>

namespace tw::testing {

class ProtobufMutator {
 public:
  explicit ProtobufMutator(unsigned seed) : random_(seed) {}

  /// Nothing if the bytes are not a message.
  std::optional<std::string> mutate(const std::string& message) {
    std::vector<std::string> fields = split(message);
    if (fields.empty()) return std::nullopt;
    const size_t at =
        below(2) == 0 ? below(fields.size()) : holder_of(below(message.size()), fields);
    switch (below(40)) {
      case 0: fields[at].clear(); break;
      case 1: fields[at] += fields[at]; break;
      case 2: std::swap(fields[at], fields[below(fields.size())]); break;
      default: fields[at] = mutate_value(fields[at]);
    }
    std::string result;
    for (const std::string& field : fields) result += field;
    return result;
  }

 private:
  size_t below(size_t limit) { return random_() % limit; }

  int64_t odd_number() {
    constexpr std::array<int64_t, 6> kEdges = {100,       INT32_MAX, int64_t{1} << 40,
                                               INT64_MAX, INT64_MIN, INT64_MAX / 2};
    return below(3) == 0 ? kEdges[below(kEdges.size())] : static_cast<int64_t>(below(24)) - 5;
  }

  static size_t holder_of(size_t byte, const std::vector<std::string>& fields) {
    size_t at = 0;
    while (byte >= fields[at].size()) byte -= fields[at++].size();
    return at;
  }

  static std::vector<std::string> split(const std::string& message) {
    std::vector<std::string> fields;
    try {
      protozero::pbf_reader reader(message);
      for (size_t start = 0; reader.next(); start += fields.back().size()) {
        reader.skip();
        fields.push_back(message.substr(start, message.size() - reader.length() - start));
      }
    } catch (const protozero::exception&) {
      return {};
    }
    return fields;
  }

  /// Bytes that are no message may be a name, or the data of a tensor.
  std::string mutate_bytes(std::string bytes) {
    if (const std::optional<std::string> inner = mutate(bytes)) return *inner;
    if (bytes.empty() || bytes.size() % sizeof(int64_t) != 0) return "";
    const int64_t word = odd_number();
    std::memcpy(&bytes[below(bytes.size() / sizeof(word)) * sizeof(word)], &word, sizeof(word));
    return bytes;
  }

  std::string mutate_value(const std::string& field) {
    protozero::pbf_reader reader(field);
    reader.next();
    std::string result;
    protozero::pbf_writer writer(result);
    const protozero::pbf_tag_type tag = reader.tag();
    switch (reader.wire_type()) {
      case protozero::pbf_wire_type::length_delimited:
        writer.add_string(tag, mutate_bytes(reader.get_string()));
        break;
      case protozero::pbf_wire_type::fixed32:
        writer.add_float(tag, static_cast<float>(odd_number()));
        break;
      default: writer.add_int64(tag, odd_number());
    }
    return result;
  }

  std::minstd_rand random_;
};

}  // namespace tw::testing
