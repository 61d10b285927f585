#include "core/ops/permutable.h"

#include "core/ops/rounded.h"
#include "core/tensor/views.h"

#include <algorithm>

namespace tensorgraft {

TensorPtr permutedEarly(const TensorPtr &tensor, const std::vector<std::size_t> &order)
{
    TensorPtr view = permuted(tensor, order);
    const TensorPtr wide = unrounded(tensor);
    const auto *result = dynamic_cast<const Permutable *>(wide.get());
    if (!result || std::ranges::is_sorted(order))
        return view;
    return rounded(result->withAxesIn(order), tensor->dtype());
}

} // namespace tensorgraft
