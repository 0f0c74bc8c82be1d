// safetensors, and GGUF's names for what transformers stores there.

#include "import/gguf/formats.h"
#include "import/gguf/quantize.h"
#include "import/hub/parts.h"
#include "support/foreign_format.h"
#include "support/text.h"

namespace tw::hub {
namespace {

using gguf::TensorInfo;

TensorInfo locate(const std::string& name, const Document& entry, const Bytes& data) {
  const std::string type = entry.at("dtype");
  if (type != "F32" && type != "F16" && type != "BF16")
    fail("the tensor '{}' is {}, and only F32, F16 and BF16 are supported", name, type);
  const Dims dims = entry.at("shape");
  const uint64_t begin = entry.at("data_offsets").at(0);
  const uint64_t end = entry.at("data_offsets").at(1);
  if (dims.empty() || std::ranges::min(dims) < 1)
    fail("the tensor '{}' has an impossible shape", name);
  if (end > data.view.size())
    fail("the file is cut short: it ends before the tensor '{}' does", name);
  if (begin > end || end - begin != static_cast<uint64_t>(
                                        checked_byte_size(find_weight_format(type)->stored, dims)))
    fail("the bytes of the tensor '{}' do not match its shape", name);
  return {dims, gguf::type_named(type),
          [own = Bytes{data.view.substr(begin, end - begin), data.owner}] { return own; }};
}

/// Takes a number and its dot off the front, if `prefix` comes before them.
std::optional<int64_t> take_index(std::string& name, std::string_view prefix) {
  const size_t end = name.find('.', prefix.size());
  if (!name.starts_with(prefix) || end == std::string::npos) return std::nullopt;
  const auto index =
      parse_number<int64_t>(std::string_view(name).substr(prefix.size(), end - prefix.size()));
  if (index) name.erase(0, end + 1);
  return index;
}

/// A name that it does not know stays, and is refused later as one that has no place.
std::string renamed(const std::string& name, bool is_gemma) {
  const std::map<std::string, std::string> stems = {
      {"model.embed_tokens", "token_embd"},
      {"model.norm", "output_norm"},
      {"lm_head", "output"},
      {"input_layernorm", "attn_norm"},
      {"post_attention_layernorm", is_gemma ? "post_attention_norm" : "ffn_norm"},
      {"pre_feedforward_layernorm", "ffn_norm"},
      {"post_feedforward_layernorm", "post_ffw_norm"},
      {"self_attn.q_proj", "attn_q"},
      {"self_attn.k_proj", "attn_k"},
      {"self_attn.v_proj", "attn_v"},
      {"self_attn.qkv_proj", "attn_qkv"},
      {"self_attn.o_proj", "attn_output"},
      {"self_attn.q_norm", "attn_q_norm"},
      {"self_attn.k_norm", "attn_k_norm"},
      {"mlp.gate_proj", "ffn_gate"},
      {"mlp.up_proj", "ffn_up"},
      {"mlp.gate_up_proj", "ffn_up"},
      {"mlp.down_proj", "ffn_down"},
      {"mlp.gate", "ffn_gate_inp"},
      {"block_sparse_moe.router.layer", "ffn_gate_inp"},
      {"block_sparse_moe.input_linear", "ffn_gate_up_exps"},
      {"block_sparse_moe.output_linear", "ffn_down_exps"},
      {"gate_proj", "ffn_gate_exps"},
      {"up_proj", "ffn_up_exps"},
      {"down_proj", "ffn_down_exps"}};
  const size_t dot = name.rfind('.');
  const auto found = stems.find(name.substr(0, dot));
  return found == stems.end() || dot == std::string::npos ? name : found->second + name.substr(dot);
}

TensorInfo stacked(const std::string& name, const std::map<int64_t, TensorInfo>& experts) {
  const TensorInfo& first = experts.begin()->second;
  int64_t next = 0;
  for (const auto& [index, expert] : experts) {
    if (index != next++ || expert.dims != first.dims || expert.type != first.type)
      fail("the experts of '{}' are not all there, or not alike", name);
  }
  return {concat({next}, first.dims), first.type, [experts] {
            const auto all = std::make_shared<std::string>();
            for (const auto& [index, expert] : experts) *all += expert.read().view;
            return Bytes{*all, all};
          }};
}

/// Gemma stores its gains less one.
TensorInfo plus_one(const TensorInfo& gains) {
  return vector_tensor(
      map(gguf::to_floats(gains.read().view, gains.type), [](float gain) { return gain + 1; }));
}

}  // namespace

TensorInfo vector_tensor(const std::vector<float>& values) {
  const Bytes bytes =
      Bytes::copy_of({reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)});
  return {{std::ssize(values)}, gguf::type_named("F32"), [bytes] { return Bytes(bytes); }};
}

void read_safetensors(const Bytes& file, NamedTensors& tensors) {
  uint64_t length = 0;
  file.view.copy(reinterpret_cast<char*>(&length), sizeof(length));
  if (file.view.size() < sizeof(length) || length > file.view.size() - sizeof(length)) {
    const std::string_view format = foreign_format(file.view);
    fail("it is not a whole safetensors file: {}",
         format.empty() ? "it ends inside its header" : format);
  }
  const Document header = parse_document(file.view.substr(sizeof(length), length));
  const Bytes data{file.view.substr(sizeof(length) + length), file.owner};
  for (const auto& entry : header.items()) {
    if (entry.key() == "__metadata__" || entry.key().ends_with("rotary_emb.inv_freq")) continue;
    if (!tensors.emplace(entry.key(), locate(entry.key(), entry.value(), data)).second)
      fail("the tensor '{}' occurs twice", entry.key());
  }
}

void add_tensors(gguf::File& model, const NamedTensors& tensors, bool is_tied) {
  const bool is_gemma = model.text("general.architecture") == "gemma3";
  std::map<std::string, std::map<int64_t, TensorInfo>> experts;
  for (const auto& [given, tensor] : tensors) {
    std::string rest = given;
    const std::optional<int64_t> layer = take_index(rest, "model.layers.");
    const std::optional<int64_t> expert = take_index(rest, "mlp.experts.");
    const std::string name =
        (layer ? fmt::format("blk.{}.", *layer) : "") + renamed(rest, is_gemma);
    if (expert) {
      experts[name][*expert] = tensor;
    } else if (!is_tied || name != "output.weight") {
      model.set_tensor(name, is_gemma && name.ends_with("norm.weight") ? plus_one(tensor) : tensor);
    }
  }
  for (const auto& [name, all] : experts) model.set_tensor(name, stacked(name, all));
}

}  // namespace tw::hub
