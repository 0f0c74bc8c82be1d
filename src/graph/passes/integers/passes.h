#pragma once

// The steps of `run_in_integers`, in order. Each has a file of the same name. A quantised file says
// what it means in floats, with a quantiser Q after each operator and a dequantiser D before it:
//
//   Q(sigmoid(D(Q(maxpool(D(Q(conv(pad(D(x)), D(w)) + b)))))))
//
// That becomes a sum of products of bytes, one multiply-add and a rounding, a pool of bytes, and a
// look-up in a table:
//
//   table[maxpool(round(conv(pad(x), w) * factor + offset))]

#include "graph/graph.h"

namespace tw {

/// A quantiser after a pool of maxima, or after stages that only move dequantised numbers, goes
/// before them. No code changes, since it keeps their order.
Graph hoist_quantizers(Graph graph);

/// Whatever lies between one byte and the next has 256 results. They become a table, or nothing at
/// all. No code changes.
Graph tabulate_chains(Graph graph);

/// A sum of products of dequantised bytes is taken in int32, and scaled afterwards.
Graph multiply_codes(Graph graph);

/// A quantiser of a weighted sum of integers gets one factor for each, and needs no division. Each
/// remaining dequantiser joins its readers, so that only codes pass between kernels.
Graph merge_scales(Graph graph);

}  // namespace tw
