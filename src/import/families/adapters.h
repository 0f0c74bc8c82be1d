#pragma once

// LoRA. An adapter adds `B A x` to some linear layers, where A has few rows. Each row of a call
// picks one adapter or none, so they run as a mixture of experts whose first is all zeros.

#include "import/families/weights.h"

namespace tw::families {

class Adapters {
 public:
  Adapters(GraphBuilder& graph, const gguf::File& model, const std::vector<gguf::File>& files);

  /// The `results` of these layers for `x`, with what the adapters add to them.
  std::vector<Buffer> adapt(const LayerSizes& layers, const Buffer& x, std::vector<Buffer> results);
  void require_all_used() const;

  /// For each row: 0, or else one more than an index into the files.
  Buffer choices;
  /// If not zero, the size of a head. The family's GGUF files then have the features of queries
  /// and keys in another order than its folders, and an adapter may be for either.
  int64_t reordered_head = 0;

 private:
  /// A is (rank, inputs), and B is (outputs, rank), with the adapter's scale in it.
  struct Factors {
    int64_t rank = 0;
    std::vector<float> a;
    std::vector<float> b;
  };

  Factors read(size_t index, const std::string& layer, int64_t inputs, int64_t outputs);
  /// The row of an adapter's B that an output of the model takes.
  int64_t source_row(const gguf::File& file, const std::string& layer, int64_t output) const;
  Buffer multiply(const std::string& name, const Tensor& stacked, const Buffer& x,
                  bool rows_are_shared);

  GraphBuilder& graph_;
  const gguf::File& model_;
  const std::vector<gguf::File>& files_;
  std::optional<Routes> routes_;
  std::vector<std::set<std::string, std::less<>>> used_;
};

}  // namespace tw::families
