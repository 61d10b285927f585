#pragma once

#include "core/ops/op.h"

namespace tensorgraft::testing {

/// One use of an op, without a recipe.
struct Step {
    const Op &op;
    OpCall call;
    std::shared_ptr<Diagnostics> told;

    Tensors apply() const { return op.apply(call); }
    TensorPtr result() const { return apply().at(0); }
    /// Applies it, and then its inverse.
    Tensors undone(bool withOriginal) const;
};

/// `text` is an entry of a rule's `ops`.
Step stepOf(const std::string &text, Tensors inputs, Tensors targets = {});

} // namespace tensorgraft::testing
