#include "import/gguf/formats.h"

namespace tw::gguf {
namespace {

const std::map<std::uint32_t, std::string_view>& type_names() {
  static const std::map<std::uint32_t, std::string_view> all = {
      {0, "F32"},     {1, "F16"},      {2, "Q4_0"},   {3, "Q4_1"},    {6, "Q5_0"},
      {7, "Q5_1"},    {8, "Q8_0"},     {9, "Q8_1"},   {10, "Q2_K"},   {11, "Q3_K"},
      {12, "Q4_K"},   {13, "Q5_K"},    {14, "Q6_K"},  {15, "Q8_K"},   {16, "IQ2_XXS"},
      {17, "IQ2_XS"}, {18, "IQ3_XXS"}, {19, "IQ1_S"}, {20, "IQ4_NL"}, {21, "IQ3_S"},
      {22, "IQ2_S"},  {23, "IQ4_XS"},  {24, "I8"},    {25, "I16"},    {26, "I32"},
      {27, "I64"},    {28, "F64"},     {29, "IQ1_M"}, {30, "BF16"},   {34, "TQ1_0"},
      {35, "TQ2_0"},  {39, "MXFP4"}};
  return all;
}

}  // namespace

const WeightFormat* find_format(std::uint32_t type) { return find_weight_format(type_name(type)); }

std::string type_name(std::uint32_t type) {
  const auto found = type_names().find(type);
  return found == type_names().end() ? fmt::format("number {}", type) : std::string(found->second);
}

std::uint32_t type_named(std::string_view name) {
  return std::ranges::find(type_names(), name, [](const auto& entry) { return entry.second; })
      ->first;
}

std::vector<std::string> format_names() {
  std::vector<std::string> names;
  for (const auto& [type, name] : type_names()) {
    if (find_format(type) != nullptr) names.emplace_back(name);
  }
  return names;
}

}  // namespace tw::gguf
