#include "llm/text/json.h"

#include "support/error.h"

namespace tw::llm {
namespace {

constexpr size_t kMaxJsonDepth = 100;
/// An object keeps its keys in order, and so finds one by looking at all.
constexpr size_t kMaxJsonKeys = 10'000;
constexpr size_t kMaxJsonValues = 1'000'000;

/// Reads a text without building anything.
class JsonLimits final : public Json::json_sax_t {
 public:
  explicit JsonLimits(std::string_view what) : what_(what) {}

  bool null() override { return count_value(); }
  bool boolean(bool /*value*/) override { return count_value(); }
  bool number_integer(int64_t /*value*/) override { return count_value(); }
  bool number_unsigned(uint64_t /*value*/) override { return count_value(); }
  bool number_float(double /*value*/, const std::string& /*text*/) override {
    return count_value();
  }
  bool string(std::string& /*value*/) override { return count_value(); }
  bool binary(Json::binary_t& /*value*/) override { return count_value(); }
  bool start_object(size_t size) override { return start_array(size); }
  bool end_object() override { return end_array(); }

  bool start_array(size_t /*size*/) override {
    keys_.push_back(0);
    if (keys_.size() > kMaxJsonDepth) fail("{} nests more than {} deep", what_, kMaxJsonDepth);
    return count_value();
  }
  bool end_array() override {
    keys_.pop_back();
    return true;
  }
  bool key(std::string& /*name*/) override {
    if (++keys_.back() > kMaxJsonKeys)
      fail("{} has an object of over {} keys", what_, kMaxJsonKeys);
    return true;
  }
  bool parse_error(size_t /*at*/, const std::string& /*token*/,
                   const Json::exception& error) override {
    const std::string_view message = error.what();
    fail("{} is not valid JSON:{}", what_, message.substr(message.find(']') + 1, 300));
  }

 private:
  bool count_value() {
    if (++values_ > kMaxJsonValues) fail("{} has more than {} values", what_, kMaxJsonValues);
    return true;
  }

  std::string_view what_;
  /// Of each open bracket.
  std::vector<size_t> keys_;
  size_t values_ = 0;
};

}  // namespace

Json parse_json(std::string_view text, std::string_view what) {
  JsonLimits limits(what);
  Json::sax_parse(text, &limits);
  return Json::parse(text);
}

std::string dump_json(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace tw::llm
