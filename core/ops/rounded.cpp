#include "core/ops/rounded.h"

#include "core/ops/alias.h"
#include "core/tensor/cast.h"
#include "core/tensor/views.h"

#include <algorithm>

namespace tensorgraft {
namespace {

class RoundedTensor final : public Alias {
public:
    RoundedTensor(TensorPtr wide, const TensorPtr &narrow) : Alias(narrow), m_wide(std::move(wide)) {}

    const TensorPtr &wide() const { return m_wide; }

private:
    TensorPtr m_wide;
};

} // namespace

TensorPtr rounded(TensorPtr wide, DType dtype)
{
    if (wide->dtype() == dtype)
        return wide;
    const TensorPtr narrow = cast(wide, dtype);
    return rounded(std::move(wide), narrow);
}

TensorPtr rounded(TensorPtr wide, const TensorPtr &narrow)
{
    return std::make_shared<RoundedTensor>(std::move(wide), narrow);
}

TensorPtr unrounded(const TensorPtr &tensor)
{
    const auto *result = dynamic_cast<const RoundedTensor *>(tensor.get());
    return result ? result->wide() : tensor;
}

TensorPtr permutedEarly(const TensorPtr &tensor, const std::vector<std::size_t> &order)
{
    TensorPtr view = permuted(tensor, order);
    const TensorPtr wide = unrounded(tensor);
    const auto *result = dynamic_cast<const Derived *>(wide.get());
    const TensorPtr moved = result && !std::ranges::is_sorted(order) ? result->withAxesIn(order) : nullptr;
    return moved ? rounded(moved, tensor->dtype()) : view;
}

} // namespace tensorgraft
