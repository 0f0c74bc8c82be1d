// A decoder's tensors, with GGUF's names and in its forms.

#include <cmath>

#include "import/gguf/formats.h"
#include "import/gguf/quantize.h"
#include "import/hub/parts.h"
#include "support/text.h"

namespace tw::hub {
namespace {

using gguf::TensorInfo;

/// As it would be in a model for text alone.
std::string without_wrapper(const std::string& name) {
  for (const auto& [wrapped, plain] :
       {std::pair<std::string_view, const char*>("model.language_model.", "model."),
        {"model.text_model.", "model."},
        {"language_model.", ""}}) {
    if (name.starts_with(wrapped)) return plain + name.substr(wrapped.size());
  }
  return name;
}

/// "mtp" only guesses further tokens.
bool is_of_another_part(std::string_view name) {
  if (name.starts_with("model.")) name.remove_prefix(name.find('.') + 1);
  return contains<std::string_view>(
      {"visual", "vision_model", "connector", "vision_tower", "multi_modal_projector",
       "embed_vision", "audio_tower", "embed_audio", "mtp"},
      name.substr(0, name.find('.')));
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

/// `tensor` is (experts, rows, ...), with the rows of gates and of values in turn.
TensorInfo gates_first(const TensorInfo& tensor) {
  const Dims& dims = tensor.dims;
  if (dims.size() < 2 || dims[1] % 2 != 0) fail("the experts' gates and values do not pair up");
  const int64_t row = checked_byte_size(kUInt8, slice(dims, 2));
  return {
      dims, tensor.type,
      rearranged(tensor, {dims[0], 2, dims[1] / 2, row}, {dims[1] * row, row, 2 * row, 1}).read};
}

TensorInfo with_matrices_transposed(const TensorInfo& tensor) {
  const Dims& dims = tensor.dims;
  if (dims.size() != 3) fail("the experts' weights must have three axes");
  return rearranged(tensor, {dims[0], dims[2], dims[1]}, {dims[1] * dims[2], 1, dims[2]});
}

/// A folder has a block's codes in order and its exponent apart. GGUF has the exponent first, and
/// code i in one byte with code i + 16.
TensorInfo joined_mxfp4(const TensorInfo& blocks, const TensorInfo& exponents) {
  constexpr size_t kCodeBytes = 16;
  if (blocks.dims != concat(exponents.dims, {kCodeBytes}) || blocks.type != exponents.type)
    fail("the experts' blocks and scales do not match");
  Dims dims = exponents.dims;
  dims.back() *= 2 * kCodeBytes;
  return {dims, gguf::type_named("MXFP4"), [=] {
            const Bytes codes = blocks.read();
            const Bytes scales = exponents.read();
            const auto all =
                std::make_shared<std::string>(codes.view.size() + scales.view.size(), 0);
            char* next = all->data();
            for (size_t block = 0; block < scales.view.size(); ++block) {
              const auto code = [&](size_t i) {
                return codes.view[block * kCodeBytes + i / 2] >> i % 2 * 4 & 15;
              };
              *next++ = scales.view[block];
              for (size_t i = 0; i < kCodeBytes; ++i)
                *next++ = static_cast<char>(code(i) | code(i + kCodeBytes) << 4);
            }
            return Bytes{*all, all};
          }};
}

/// `all` has GGUF's names already.
TensorInfo in_gguf_form(const std::string& name, const NamedTensors& all, const gguf::File& model) {
  const std::string architecture(model.text("general.architecture"));
  TensorInfo tensor = all.at(name);
  const auto mapped = [&](const auto& f) {
    return gguf::vector_tensor(map(gguf::floats_of(name, tensor), f));
  };
  // These store their gains less one.
  if ((architecture == "gemma3" || architecture.starts_with("qwen35")) &&
      name.ends_with("norm.weight") && !name.ends_with("ssm_norm.weight"))
    return mapped([](float gain) { return gain + 1; });
  if (name.ends_with("ssm_a"))
    return mapped([](float logarithm) { return static_cast<float>(-std::exp(double{logarithm})); });
  const bool is_oss = architecture == "gpt-oss";
  const auto gates = all.find(replace_all(name, "ffn_down_exps", "ffn_gate_up_exps"));
  const bool interleaves = is_oss && name.find("gate_up") != std::string::npos;
  const auto in_order = [&](const TensorInfo& rows) {
    return interleaves ? gates_first(rows) : rows;
  };
  if (const auto exponents = all.find(name + ".exponents"); exponents != all.end())
    return joined_mxfp4(in_order(tensor), in_order(exponents->second));
  // Qwen3-VL's published files have the inputs first too.
  if (name.ends_with("_exps.weight") && gates != all.end() &&
      (is_oss || gates->second.dims.back() != model.integer(architecture + ".embedding_length")))
    tensor = with_matrices_transposed(tensor);
  return in_order(tensor);
}

}  // namespace

std::string decoder_name(std::string name, std::string_view architecture) {
  static const std::map<std::string, std::string> table = {
      {"model.embed_tokens", "token_embd"},
      {"model.norm", "output_norm"},
      {"model.embedding_norm", "token_embd_norm"},
      {"model.embed_tokens_per_layer", "per_layer_token_embd"},
      {"model.per_layer_model_projection", "per_layer_model_proj"},
      {"model.per_layer_projection_norm", "per_layer_proj_norm"},
      {"lm_head", "output"},
      {"input_layernorm", "attn_norm"},
      {"operator_norm", "attn_norm"},
      {"post_attention_layernorm", "post_attention_norm"},
      {"pre_feedforward_layernorm", "ffn_norm"},
      {"pre_feedforward_layernorm_2", "pre_ffw_norm_2"},
      {"post_feedforward_layernorm", "post_ffw_norm"},
      {"post_feedforward_layernorm_1", "post_ffw_norm_1"},
      {"post_feedforward_layernorm_2", "post_ffw_norm_2"},
      {"per_layer_input_gate", "inp_gate"},
      {"per_layer_projection", "proj"},
      {"post_per_layer_input_norm", "post_norm"},
      {"layer_scalar", "layer_output_scale.weight"},
      {"self_attn.q_proj", "attn_q"},
      {"self_attn.k_proj", "attn_k"},
      {"self_attn.v_proj", "attn_v"},
      {"self_attn.qkv_proj", "attn_qkv"},
      {"self_attn.o_proj", "attn_output"},
      {"self_attn.out_proj", "attn_output"},
      {"self_attn.q_norm", "attn_q_norm"},
      {"self_attn.k_norm", "attn_k_norm"},
      {"self_attn.q_layernorm", "attn_q_norm"},
      {"self_attn.k_layernorm", "attn_k_norm"},
      {"self_attn.sinks", "attn_sinks.weight"},
      {"conv.in_proj", "shortconv.in_proj"},
      {"conv.conv", "shortconv.conv"},
      {"conv.out_proj", "shortconv.out_proj"},
      {"linear_attn.in_proj_qkv", "attn_qkv"},
      {"linear_attn.in_proj_z", "attn_gate"},
      {"linear_attn.in_proj_a", "ssm_alpha"},
      {"linear_attn.in_proj_b", "ssm_beta"},
      {"linear_attn.conv1d", "ssm_conv1d"},
      {"linear_attn.A_log", "ssm_a"},
      {"linear_attn.dt_bias", "ssm_dt.bias"},
      {"linear_attn.norm", "ssm_norm"},
      {"linear_attn.out_proj", "ssm_out"},
      {"mlp.gate_proj", "ffn_gate"},
      {"mlp.up_proj", "ffn_up"},
      {"mlp.gate_up_proj", "ffn_up"},
      {"mlp.down_proj", "ffn_down"},
      {"mlp.w1", "ffn_gate"},
      {"mlp.w2", "ffn_down"},
      {"mlp.w3", "ffn_up"},
      {"mlp.gate", "ffn_gate_inp"},
      {"mlp.router", "ffn_gate_inp"},
      {"mlp.expert_bias", "exp_probs_b.bias"},
      {"mlp.shared_expert.gate_proj", "ffn_gate_shexp"},
      {"mlp.shared_expert.up_proj", "ffn_up_shexp"},
      {"mlp.shared_expert.down_proj", "ffn_down_shexp"},
      {"mlp.shared_expert_gate", "ffn_gate_inp_shexp"},
      {"router.proj", "ffn_gate_inp"},
      {"router.scale", "ffn_gate_inp.scale"},
      {"router.per_expert_scale", "ffn_down_exps.scale"},
      {"block_sparse_moe.router.layer", "ffn_gate_inp"},
      {"block_sparse_moe.input_linear", "ffn_gate_up_exps"},
      {"block_sparse_moe.output_linear", "ffn_down_exps"},
      // All experts in one tensor.
      {"experts.gate_up_proj", "ffn_gate_up_exps.weight"},
      {"experts.gate_up_proj_blocks", "ffn_gate_up_exps.weight"},
      {"experts.gate_up_proj_scales", "ffn_gate_up_exps.weight.exponents"},
      {"experts.gate_up_proj_bias", "ffn_gate_up_exps.bias"},
      {"experts.down_proj", "ffn_down_exps.weight"},
      {"experts.down_proj_blocks", "ffn_down_exps.weight"},
      {"experts.down_proj_scales", "ffn_down_exps.weight.exponents"},
      {"experts.down_proj_bias", "ffn_down_exps.bias"},
      // One expert, once its number is taken off.
      {"gate_proj", "ffn_gate_exps"},
      {"up_proj", "ffn_up_exps"},
      {"down_proj", "ffn_down_exps"},
      {"w1", "ffn_gate_exps"},
      {"w2", "ffn_down_exps"},
      {"w3", "ffn_up_exps"}};
  name = without_wrapper(name);
  const std::optional<int64_t> layer = take_index(name, "model.layers.");
  name = replace_all(replace_all(name, "feed_forward.", "mlp."), "mlp.experts.", "experts.");
  const std::optional<int64_t> expert = take_index(name, "experts.");
  name = renamed(name, table);
  if (!architecture.starts_with("gemma") && !architecture.starts_with("qwen35") &&
      architecture != "gpt-oss")
    name = replace_all(name, "post_attention_norm", "ffn_norm");
  return (expert ? fmt::format("expert.{}.", *expert) : "") +
         (layer ? fmt::format("blk.{}.", *layer) : "") + name;
}

void add_tensors(gguf::File& model, const NamedTensors& tensors, bool is_tied) {
  NamedTensors own;
  std::map<std::string, std::map<int64_t, TensorInfo>> experts;
  for (const auto& [given, tensor] : tensors) {
    if (is_of_another_part(given)) continue;
    std::string name = decoder_name(given, model.text("general.architecture"));
    if (const std::optional<int64_t> expert = take_index(name, "expert.")) {
      experts[name][*expert] = tensor;
    } else if (!is_tied || name != "output.weight") {
      own[name] = tensor;
    }
  }
  for (const auto& [name, tensor] : own) {
    if (!name.ends_with(".exponents")) model.set_tensor(name, in_gguf_form(name, own, model));
  }
  for (const auto& [name, all] : experts) model.set_tensor(name, stacked(name, all));
}

}  // namespace tw::hub
