#include "engine/tuned.h"

#include <nlohmann/json.hpp>
#include <ranges>

#include "cache/cache.h"
#include "codegen/llvm/backend.h"

namespace tw {
namespace {

using SettingsByThreads = std::map<int, TunedSettings>;

std::string vectors_of(const Target& target) {
  if (target.gpu != nullptr) return "none";
  return fmt::format("{} x {}", target.shape.vector_registers, target.shape.vector_bytes);
}

Digest note_key(const Target& target) {
  return digest_of_parts({"tuned", describe_host(), vectors_of(target)});
}

SettingsByThreads read_settings(const Target& target) {
  const std::string note = read_note(note_key(target));
  return note.empty() ? SettingsByThreads() : nlohmann::json::parse(note).get<SettingsByThreads>();
}

}  // namespace

TunedSettings stored_settings(const Target& target) {
  return read_settings(target)[target.threads];
}

TunedSettings stored_settings_for_export(const Target& target) {
  SettingsByThreads all = read_settings(target);
  TunedSettings tuned = all[target.threads];
  for (auto& [threads, settings] : std::views::reverse(all)) tuned.merge(settings);
  return tuned;
}

void store_settings(const Target& target, const TunedSettings& found) {
  SettingsByThreads all = read_settings(target);
  TunedSettings& own = all[target.threads];
  for (const auto& [kernel, settings] : found) own[kernel] = settings;
  std::erase_if(own, [](const auto& entry) { return entry.second.empty(); });
  write_note(note_key(target), nlohmann::json(all).dump());
}

bool have_same_vectors(const Target& a, const Target& b) { return vectors_of(a) == vectors_of(b); }

std::string to_text(const TunedSettings& tuned) { return nlohmann::json(tuned).dump(); }

}  // namespace tw
