#include "core/ops/plus_product.h"

#include "core/ops/arithmetic.h"
#include "core/ops/checked_compute.h"
#include "core/ops/kept_result.h"
#include "core/ops/low_rank_kernel.h"
#include "core/ops/rounded.h"
#include "core/tensor/cast.h"
#include "core/tensor/derived.h"
#include "core/tensor/views.h"

#include <algorithm>
#include <cmath>

namespace tensorgraft {
namespace {

/// Past either, the product is LibTorch's, which holds less at a time and can use a GPU.
constexpr std::int64_t mostKernelRank = 512;
constexpr std::int64_t mostPackedElements = 4 << 20;

/// A band of the base stays in the cache between its reading and the kernel. It has rows enough to be worth
/// a pass through the right factor.
constexpr std::int64_t fewestBandRows = 24;

/// Works in place on the base's own elements.
class PlusProduct final : public Derived {
public:
    /// `wide` is the same sum before rounding, or null for float32.
    PlusProduct(const TensorPtr &base, const TensorPtr &left, const TensorPtr &right, TensorPtr wide)
        : Derived(base->dtype(), base->shape(), {base, left, right},
                  {.cost = 1 + static_cast<double>(right->shape()[0]) / 16, .heldBytes = pieceBytes}),
          m_wide(std::move(wide)), m_readsAtOnce(passLargeReads(*base, 0))
    {
    }

    TensorPtr withAxesIn(const std::vector<std::size_t> &order) const override
    {
        if (shape() != Shape{left()->shape()[0], right()->shape()[1]})
            return nullptr;
        return plusProduct(permutedEarly(input(), order), permutedEarly(right(), order),
                           permutedEarly(left(), order));
    }

private:
    const TensorPtr &left() const { return inputs()[1]; }
    const TensorPtr &right() const { return inputs()[2]; }

    PackedFactor packed(const Context &context) const
    {
        const std::int64_t columns = right()->shape()[1];
        PackedFactor factor(right()->shape()[0], columns);
        const std::vector<float> values = readFloats(*right(), 0, right()->count(), context);
        for (std::int64_t row = 0; row < factor.rank(); ++row)
            factor.setRow(row, std::span(values).subspan(row * columns, columns));
        return factor;
    }

    void evaluate(std::int64_t first, std::int64_t count, std::byte *out,
                  const Context &context) const override
    {
        const auto factor = m_packed.get(context, std::bind_front(&PlusProduct::packed, this));
        const std::int64_t columns = right()->shape()[1];
        const std::int64_t rank = factor->rank();
        const std::int64_t bandRows =
            std::max<std::int64_t>(
                pieceBytes / bytesOf(DType::Float32, std::max(columns, rank)) / fewestBandRows, 1) *
            fewestBandRows;
        if (m_readsAtOnce)
            input()->read(first, count, out, context);
        for (std::int64_t at = first, end = first + count; at < end;) {
            context.throwIfStopped();
            const std::int64_t column = at % columns;
            const std::int64_t width = std::min(columns - column, end - at);
            const std::int64_t rows = width < columns ? 1 : std::min(bandRows, (end - at) / columns);
            std::byte *band = out + bytesOf(dtype(), at - first);
            if (!m_readsAtOnce)
                input()->read(at, rows * width, band, context);
            const std::vector<float> lefts = readFloats(*left(), at / columns * rank, rows * rank, context);
            if (!addProduct({band, dtype(), rows, column, width}, lefts.data(), *factor) &&
                context.onDiagnostic)
                diagnose(at, rows * width, band, context);
            at += rows * width;
        }
    }

    /// Some of these elements are not finite.
    void diagnose(std::int64_t first, std::int64_t count, const std::byte *made, const Context &context) const
    {
        if (m_wide) {
            // The sum and the cast each tell their own fault.
            cast(m_wide, dtype())->read(first, count, context);
            return;
        }
        const std::vector<float> before = readFloats(*input(), first, count, context);
        const auto isNoWorse = [](float was, float is) {
            return std::isfinite(is) || std::isnan(was) || (std::isinf(was) && std::isinf(is));
        };
        if (!std::ranges::equal(before, std::span(reinterpret_cast<const float *>(made), count), isNoWorse))
            reportNotFinite(context);
    }

    TensorPtr m_wide;
    bool m_readsAtOnce;
    KeptResult<PackedFactor> m_packed;
};

/// A factor as it is. LibTorch's arithmetic tells only of values that it makes worse, not of those that came
/// so.
class FiniteFactor final : public Derived {
public:
    explicit FiniteFactor(const TensorPtr &factor) : Derived(factor->dtype(), factor->shape(), {factor}, {})
    {
    }

private:
    void evaluate(std::int64_t first, std::int64_t count, std::byte *out,
                  const Context &context) const override
    {
        input()->read(first, count, out, context);
        if (context.onDiagnostic && !isFinite({dtype(), {count}, out}))
            reportNotFinite(context);
    }
};

} // namespace

TensorPtr plusProduct(const TensorPtr &base, const TensorPtr &left, const TensorPtr &right)
{
    const DType dtype = base->dtype();
    const Tensors wide = widenedAlike({base, left, right});
    if (wide[0]->dtype() == DType::Float64 || right->shape()[0] > mostKernelRank ||
        right->count() > mostPackedElements) {
        const TensorPtr product = reshaped(matrixProduct(std::make_shared<FiniteFactor>(widened(left)),
                                                         std::make_shared<FiniteFactor>(widened(right))),
                                           base->shape());
        return rounded(elementWise(Function::Add, {base, product}), dtype);
    }
    const TensorPtr sum = std::make_shared<PlusProduct>(wide[0], wide[1], wide[2], nullptr);
    if ((dtype != DType::BFloat16 && dtype != DType::Float16) || unrounded(base) != base)
        return rounded(sum, dtype);
    return rounded(sum, std::make_shared<PlusProduct>(base, wide[1], wide[2], sum));
}

} // namespace tensorgraft
