#include "import/families/adapters.h"

#include <cmath>

#include "import/gguf/quantize.h"
#include "ops/movement.h"

namespace tw::families {
namespace {

constexpr int64_t kMaxAdapterRank = 1024;

std::string adapter_context(const gguf::File& file) {
  return fmt::format("the adapter '{}'", file.parts().back().path);
}

std::vector<float> factor_of(const gguf::File& file, const std::string& name, const Dims& dims) {
  if (!file.tensors().contains(name)) fail("it has no tensor '{}'", name);
  const gguf::TensorInfo& tensor = file.tensors().at(name);
  if (tensor.dims != dims)
    fail("it is for another model: '{}' must have shape {}, but has shape {}", name,
         format_dims(dims), format_dims(tensor.dims));
  return gguf::floats_of(name, tensor);
}

}  // namespace

Adapters::Adapters(GraphBuilder& graph, const gguf::File& model,
                   const std::vector<gguf::File>& files)
    : graph_(graph), model_(model), files_(files), used_(files.size()) {
  const std::string_view own = model.text("general.architecture");
  for (const gguf::File& file : files) {
    in_context(adapter_context(file), [&] {
      if (file.text("adapter.type", "") != "lora") fail("it is no LoRA adapter");
      if (const std::string_view other = file.text("general.architecture", own); other != own)
        fail("it is for the architecture '{}', not '{}'", other, own);
      if (file.has("adapter.alora.invocation_tokens")) fail("activated LoRA is not supported");
    });
  }
}

int64_t Adapters::source_row(const gguf::File& file, const std::string& layer,
                             int64_t output) const {
  if (reordered_head == 0 || file.has_folder_order == model_.has_folder_order ||
      !(layer.ends_with(".attn_q") || layer.ends_with(".attn_k")))
    return output;
  // GGUF has features i and i + half of a folder's head side by side.
  const int64_t half = reordered_head / 2;
  const int64_t at = output % reordered_head;
  return output - at + (file.has_folder_order ? at % 2 * half + at / 2 : at % half * 2 + at / half);
}

Adapters::Factors Adapters::read(size_t index, const std::string& layer, int64_t inputs,
                                 int64_t outputs) {
  const gguf::File& file = files_[index];
  const std::string a = layer + ".weight.lora_a";
  const std::string b = layer + ".weight.lora_b";
  if (!file.tensors().contains(a)) {
    if (file.tensors().contains(b)) fail("{} has no tensor '{}'", adapter_context(file), a);
    return {};
  }
  used_[index].insert({a, b});
  return in_context(adapter_context(file), [&] {
    const int64_t rank = file.tensors().at(a).dims[0];
    if (rank > kMaxAdapterRank) fail("its rank is {}, and the limit is {}", rank, kMaxAdapterRank);
    const bool is_recurrent =
        model_.tensors().contains(layer.substr(0, layer.rfind('.')) + ".ssm_a");
    if (is_recurrent && layer.find(".ffn_") == std::string::npos &&
        file.has_folder_order != model_.has_folder_order)
      fail(
          "folders and GGUF files order the heads of '{}' differently. Give the model and the "
          "adapter in the same form",
          layer);
    Factors factors{rank, factor_of(file, a, {rank, inputs})};
    const std::vector<float> stored = factor_of(file, b, {outputs, rank});
    const double alpha = file.real("adapter.lora.alpha", 0);
    const bool is_stabilized = file.integer("adapter.lora.is_rank_stabilized", 0) != 0;
    const auto divisor = static_cast<double>(rank);
    // In a GGUF file, zero stands for none.
    const double scale = alpha == 0 && !file.has_folder_order
                             ? 1
                             : alpha / (is_stabilized ? std::sqrt(divisor) : divisor);
    for (int64_t output = 0; output < outputs; ++output) {
      const int64_t first = source_row(file, layer, output) * rank;
      for (int64_t at = first; at < first + rank; ++at)
        factors.b.push_back(static_cast<float>(stored[at] * scale));
    }
    return factors;
  });
}

Buffer Adapters::multiply(const std::string& name, const Tensor& stacked, const Buffer& x,
                          bool rows_are_shared) {
  if (!routes_) {
    graph_.set_origin("adapters", "adapters");
    routes_ = route(graph_, unsqueeze(graph_, choices, {1}), std::ssize(files_) + 1);
  }
  const Projections layer(graph_, {{find_weight_format("F32"), graph_.constant(name, stacked)}});
  graph_.set_origin(name, name);
  return layer.apply(graph_, x, *routes_, rows_are_shared)[0];
}

std::vector<Buffer> Adapters::adapt(const LayerSizes& layers, const Buffer& x,
                                    std::vector<Buffer> results) {
  const int64_t inputs = x->shape[1].as_int().value();
  const int64_t experts = std::ssize(files_) + 1;
  // The layers share one product with A, in which each has the rows from its start to the next.
  std::vector<std::vector<Factors>> factors;
  std::vector<int64_t> starts = {0};
  for (const auto& [name, outputs] : layers) {
    std::vector<Factors>& own = factors.emplace_back(1);
    for (size_t index = 0; index < files_.size(); ++index)
      own.push_back(read(index, name, inputs, outputs));
    starts.push_back(starts.back() + std::ranges::max_element(own, {}, &Factors::rank)->rank);
  }
  if (starts.back() == 0) return results;
  const auto row_of = [](const Tensor& matrix, int64_t row) {
    return reinterpret_cast<float*>(matrix.data()) + row * matrix.dims()[1];
  };
  const int64_t ranks = round_up(starts.back(), kPanel);
  const Tensor a = Tensor::zeros(kFloat32, {experts * ranks, inputs});
  for (size_t layer = 0; layer < layers.size(); ++layer) {
    for (int64_t expert = 1; expert < experts; ++expert)
      std::ranges::copy(factors[layer][expert].a, row_of(a, expert * ranks + starts[layer]));
  }
  const Buffer narrow = multiply(layers[0].first + ".lora_a", a, x, true);
  for (size_t layer = 0; layer < layers.size(); ++layer) {
    const int64_t rank = starts[layer + 1] - starts[layer];
    if (rank == 0) continue;
    const int64_t outputs = round_up(layers[layer].second, kPanel);
    const Tensor b = Tensor::zeros(kFloat32, {experts * outputs, rank});
    for (int64_t expert = 1; expert < experts; ++expert) {
      const Factors& own = factors[layer][expert];
      for (int64_t at = 0; at < std::ssize(own.b); at += own.rank)
        std::copy_n(&own.b[at], own.rank, row_of(b, expert * outputs + at / own.rank));
    }
    const Buffer added = multiply(layers[layer].first + ".lora_b", b,
                                  cut(graph_, narrow, {{1, starts[layer], rank}}), false);
    results[layer] = graph_.compute(results[layer]->shape, [&](const Exprs& at) {
      return results[layer][at] + added[{routes_->places[{at[0], 0}], at[1]}];
    });
  }
  return results;
}

void Adapters::require_all_used() const {
  for (size_t index = 0; index < files_.size(); ++index) {
    if (files_[index].tensors().empty()) fail("{} has no tensors", adapter_context(files_[index]));
    for (const auto& [name, tensor] : files_[index].tensors()) {
      if (!used_[index].contains(name))
        fail(
            "{}: the tensor '{}' has no place. It must be lora_A or lora_B of a linear layer "
            "that one of the model's blocks has, and not of an expert",
            adapter_context(files_[index]), name);
    }
  }
}

}  // namespace tw::families
