#pragma once

#include "core/match/evidence/tensor_link.h"
#include "core/match/structure/model_pair.h"

// For models that are stored with their graph, which says more about a weight than its key may.
namespace tensorgraft::matching {

/// The tensors of `model`. Those of a graph come in the order of their use and without its constants, under
/// aliases that give their layers and layouts. A made-up key that `other` has too, without a graph, is a
/// name.
std::vector<Entry> placedEntriesOf(const Rooted &model, const Rooted &other);

/// A shape, an index or a lone number that belongs to the graph's code, and is no weight.
bool isGraphConstant(const Item &item);

/// Whether a graph multiplies by the layer's matrix from the right.
bool isRightFactor(const Layer &layer);
/// Whether the graph shows another layout than the last segment of the layer's key would.
bool contradictsItsName(const Layer &layer);

/// Exporters fold a batch norm into the layer before it. Doubts the links of such layers, when the other
/// model has batch norms that are not taken.
void doubtFoldedNorms(const ModelPair &models, const Taken &taken, TensorLinks &links,
                      const Context &context);

} // namespace tensorgraft::matching
