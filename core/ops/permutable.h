#pragma once

#include "core/tensor/tensor.h"

namespace tensorgraft {

/// A result that can be computed from permuted inputs. Permuting the result itself would read it in very
/// many short runs, each a call of LibTorch.
class Permutable : public Tensor {
public:
    using Tensor::Tensor;

    /// `order` is valid, and moves some axis.
    virtual TensorPtr withAxesIn(const std::vector<std::size_t> &order) const = 0;
};

/// As permuted(), but before the arithmetic that made `tensor`, where that is possible.
TensorPtr permutedEarly(const TensorPtr &tensor, const std::vector<std::size_t> &order);

} // namespace tensorgraft
