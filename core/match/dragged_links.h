#pragma once

#include "core/match/link.h"
#include "core/match/rules/layer_sample.h"

namespace tensorgraft::matching {

struct DraggedLinks {
    TensorLinks links;
    /// Why there are none; empty for tensors between whose shapes no op was found.
    std::string refusal;
};

/// The links that dragging `from` onto `to` stands for: in the whole models, or only in `sample`.
DraggedLinks linksForDrag(const Rooted &source, const Rooted &target, const Words &from, const Words &to,
                          LinkScope scope, const LayerSample *sample = nullptr);

/// How many tensors or groups among the keys are named like `name` but for their numbers.
std::size_t namesakesAmong(const Keys &keys, const std::string &name);

} // namespace tensorgraft::matching
