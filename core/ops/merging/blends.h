#pragma once

#include "core/tensor/tensor.h"

// The merges that are a weighted sum of the models. Each is float32.
namespace tensorgraft::merging {

TensorPtr weightedSum(const Tensors &models, const std::vector<double> &weights);
/// Along the arc between the two, each taken as one vector.
TensorPtr slerp(const TensorPtr &from, const TensorPtr &to, double t);
/// Jang et al., 2024. The base is first. With `byRow`, each row has an angle of its own.
TensorPtr modelStock(const Tensors &models, bool byRow);

} // namespace tensorgraft::merging
