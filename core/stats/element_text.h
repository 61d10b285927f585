#pragma once

#include "core/base/value.h"
#include "core/tensor/tensor.h"

namespace tensorgraft {

/// Every element of a small real tensor, with the fewest digits that give the same bits in its dtype.
std::vector<std::string> elementTexts(const TensorPtr &tensor, const Context &context = {});

/// What someone typed for one element. Throws Error when it is no number, or the dtype cannot hold it.
Value parseElement(std::string_view text, DType dtype);

} // namespace tensorgraft
