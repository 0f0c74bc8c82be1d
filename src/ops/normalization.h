#pragma once

// Normalisations, and the loss that follows a softmax. They take floats, work in float32 on
// float16, and give the type of `x`. Channels lie along axis 1.

#include "ops/reductions.h"

namespace tw {

struct Standardized {
  /// (x - mean) * inverse_deviation
  Buffer value;
  /// These two keep the reduced dimensions, at extent 1.
  Buffer mean;
  Buffer inverse_deviation;
};
Standardized standardize(GraphBuilder& graph, const Buffer& x, const Axes& axes, double epsilon);

/// What normalised values are multiplied by, and what is then added.
struct ScaleAndShift {
  Buffer scale;
  Buffer shift;
};

/// With a `mean` and a `variance` that are given. These and the weights have an element for each
/// channel, or else for each element of a sample.
Buffer batch_norm(GraphBuilder& graph, const Buffer& x, const ScaleAndShift& weights,
                  const Buffer& mean, const Buffer& variance, double epsilon, bool per_channel);
/// Over each channel of each sample. The weights are per channel.
Buffer instance_norm(GraphBuilder& graph, const Buffer& x, const ScaleAndShift& weights,
                     double epsilon);
/// Over each group of channels of each sample. The weights are per channel, or else per group.
/// The statistics have an element for each channel.
Standardized group_norm(GraphBuilder& graph, const Buffer& x, int64_t groups,
                        const ScaleAndShift& weights, double epsilon, bool per_channel);
/// The weights broadcast, and the shift may be null.
Standardized layer_norm(GraphBuilder& graph, const Buffer& x, const Axes& axes,
                        const ScaleAndShift& weights, double epsilon);

struct RmsNormed {
  /// `x * factors * gains`, in the type of the gains, which broadcast.
  Buffer value;
  /// `1 / sqrt(mean(x^2) + epsilon)`, with the reduced dimensions at extent 1.
  Buffer factors;
};
RmsNormed rms_norm(GraphBuilder& graph, const Buffer& x, const Axes& axes, const Buffer& gains,
                   double epsilon);

/// `(x - mean) / (deviation + epsilon)`.
Buffer mean_variance_norm(GraphBuilder& graph, const Buffer& x, const Axes& axes, double epsilon);
/// Scales each vector along `axis` to a `p`-norm of one. Zeros stay zeros.
Buffer lp_norm(GraphBuilder& graph, const Buffer& x, int64_t p, size_t axis);

struct LocalResponse {
  /// A positive number of channels. An even one reaches further up than down.
  int64_t size = 1;
  double alpha = 0;
  double beta = 0;
  double bias = 0;
};
/// `x / (bias + alpha * mean(x^2))^beta`, with the mean over neighbouring channels.
Buffer local_response_norm(GraphBuilder& graph, const Buffer& x, const LocalResponse& response);

/// One at the first greatest element over `axes`, which must be neighbours, and zero elsewhere.
Buffer hardmax(GraphBuilder& graph, const Buffer& x, const Axes& axes);

enum class LossReduction : std::uint8_t { Mean, Sum, None };

struct LossOptions {
  /// One for each class, or null. The mean is weighted by them too.
  Buffer weights;
  /// A label that counts for nothing.
  std::optional<int64_t> ignored;
  LossReduction reduction = LossReduction::Mean;
};
/// Minus the log-probability in `x` of each label. The classes are the channels.
Buffer likelihood_loss(GraphBuilder& graph, const Buffer& x, const Buffer& labels,
                       const LossOptions& options);

}  // namespace tw
