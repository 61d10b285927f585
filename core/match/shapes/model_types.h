#pragma once

#include "core/match/shapes/fused_blocks.h"
#include "core/match/shapes/sibling_layouts.h"

namespace tensorgraft::matching {

/// Two models whose configs give different types have different code, which may read equal names differently.
class ModelTypes {
public:
    /// `mayRotate` says that the models may use rotary embedding.
    ModelTypes(const ModelPair &models, bool mayRotate) : m_models(models), m_mayRotate(mayRotate) {}

    /// None unless the types differ, and the link is of a kind that code is known to read in several ways.
    Doubts doubtsAbout(const LinkView &link, const FusedBlocks &blocks, const SiblingLayouts &siblings) const;

private:
    const ModelPair &m_models;
    bool m_mayRotate;
};

} // namespace tensorgraft::matching
