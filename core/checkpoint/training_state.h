#pragma once

#include "core/tensor/tensor.h"

namespace tensorgraft {

/// Whether a name says that it holds an average of the weights over training: `model_ema`, `swa`.
bool namesAverage(std::string_view name);

/// Whether a tensor beside `root` serves only training: the state of an optimizer, a scheduler, a scaler or a
/// generator, a counter, a loss, a score, or an average of the weights. Both are whole keys. A tensor that
/// might be either is not such.
bool isTrainingState(std::string_view key, const Tensor &tensor, std::string_view root);

} // namespace tensorgraft
