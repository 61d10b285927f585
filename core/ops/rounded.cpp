#include "core/ops/rounded.h"

#include "core/tensor/cast.h"

namespace tensorgraft {
namespace {

class RoundedTensor final : public Tensor {
public:
    RoundedTensor(TensorPtr wide, DType dtype)
        : Tensor(dtype, wide->shape()), m_wide(std::move(wide)), m_narrow(cast(m_wide, dtype))
    {
    }

    const TensorPtr &wide() const { return m_wide; }
    bool hasData() const override { return m_wide->hasData(); }
    std::int64_t efficientReadCount() const override { return m_wide->efficientReadCount(); }

private:
    void readElements(std::int64_t first, std::int64_t count, std::byte *out,
                      const Context &context) const override
    {
        m_narrow->read(first, count, out, context);
    }

    TensorPtr m_wide;
    TensorPtr m_narrow;
};

} // namespace

TensorPtr rounded(TensorPtr wide, DType dtype)
{
    if (wide->dtype() == dtype)
        return wide;
    return std::make_shared<RoundedTensor>(std::move(wide), dtype);
}

TensorPtr unrounded(const TensorPtr &tensor)
{
    const auto *result = dynamic_cast<const RoundedTensor *>(tensor.get());
    return result ? result->wide() : tensor;
}

} // namespace tensorgraft
