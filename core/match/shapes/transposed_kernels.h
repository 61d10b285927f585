#pragma once

#include "core/match/shapes/pairing.h"

namespace tensorgraft::matching {

/// Whether the shapes, and a name or a bias, show one transposed convolution that only one end stores as Flax
/// does.
bool areTransposedKernels(const Layer &from, const Layer &to);

/// Between torch and Keras, a transposed convolution moves as an ordinary one does. Flax has its channel axes
/// the other way round, and its window flipped.
class TransposedKernels {
public:
    explicit TransposedKernels(const ModelPair &models);

    /// Replaces the chain where the layers are such, and doubts it where they could be.
    void mend(const Layer &from, const Layer &to, LayoutOps &chain) const;

private:
    enum class Framework { Unknown, Keras, Flax };
    enum class Verdict { Ordinary, Possible, Transposed };

    /// By all but the shapes.
    Verdict verdictOn(const Layer &from, const Layer &to) const;

    const ModelPair &m_models;
    std::array<Framework, 2> m_frameworks = {};
};

} // namespace tensorgraft::matching
