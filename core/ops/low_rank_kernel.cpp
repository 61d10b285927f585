#include "core/ops/low_rank_kernel.h"

#include "core/tensor/small_float.h"
#include "core/tensor/vector_targets.h"

#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/ops/low_rank_kernel.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tensorgraft::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr std::int64_t panelColumns = PackedFactor::panelColumns;
/// Two vectors of sums for each row, and the three operands, fill the sixteen registers.
constexpr std::int64_t tileRows = 6;
/// The sums of a tile stay in the first cache, and its panels in the second.
constexpr std::int64_t tileColumns = 512;

template <std::int64_t Rows>
void multiplyPanel(const float *left, const float *panel, std::int64_t rank, float *sums)
{
    const hn::CappedTag<float, panelColumns / 2> tag;
    const auto lanes = static_cast<std::int64_t>(hn::Lanes(tag));
    for (std::int64_t column = 0; column < panelColumns; column += 2 * lanes) {
        std::array<decltype(hn::Zero(tag)), 2 * Rows> totals;
        totals.fill(hn::Zero(tag));
        for (std::int64_t k = 0; k < rank; ++k) {
            const auto first = hn::LoadU(tag, panel + k * panelColumns + column);
            const auto second = hn::LoadU(tag, panel + k * panelColumns + column + lanes);
            for (std::int64_t row = 0; row < Rows; ++row) {
                const auto factor = hn::Set(tag, left[row * rank + k]);
                totals[2 * row] = hn::MulAdd(factor, first, totals[2 * row]);
                totals[2 * row + 1] = hn::MulAdd(factor, second, totals[2 * row + 1]);
            }
        }
        for (std::int64_t row = 0; row < Rows; ++row) {
            hn::StoreU(totals[2 * row], tag, sums + row * tileColumns + column);
            hn::StoreU(totals[2 * row + 1], tag, sums + row * tileColumns + column + lanes);
        }
    }
}

/// The compiler vectorises this, so that it rounds as a cast does.
template <typename Element>
bool addRounding(Element *__restrict elements, const float *__restrict sums, std::int64_t count)
{
    std::uint32_t largest = 0;
    for (std::int64_t i = 0; i < count; ++i) {
        float value = sums[i];
        if constexpr (std::is_same_v<Element, float>) {
            elements[i] = value += elements[i];
        } else {
            value += elements[i].toFloat();
            elements[i] = Element::from(value);
        }
        // A NaN's bits are above infinity's.
        largest = std::max(largest, std::bit_cast<std::uint32_t>(value) & 0x7fffffffU);
    }
    if constexpr (std::is_same_v<Element, float>)
        return std::isfinite(std::bit_cast<float>(largest));
    else
        return std::bit_cast<float>(largest) < Element::overflowsAt;
}

template <typename Element>
bool addAll(const MatrixPatch &patch, const float *left, const PackedFactor &right)
{
    auto *elements = reinterpret_cast<Element *>(patch.elements);
    const std::int64_t rank = right.rank();
    const std::int64_t end = patch.firstColumn + patch.columns;
    HWY_ALIGN std::array<float, tileRows * tileColumns> sums;
    bool isFinite = true;
    for (std::int64_t start = patch.firstColumn / panelColumns * panelColumns; start < end;
         start += tileColumns) {
        const std::int64_t from = std::max(start, patch.firstColumn);
        const std::int64_t to = std::min(start + tileColumns, end);
        for (std::int64_t row = 0, rows = 0; row < patch.rows; row += rows) {
            rows = patch.rows - row >= tileRows ? tileRows : 1;
            const auto multiply = rows == tileRows ? multiplyPanel<tileRows> : multiplyPanel<1>;
            for (std::int64_t column = start; column < to; column += panelColumns)
                multiply(left + row * rank, right.panelAt(column), rank, sums.data() + (column - start));
            for (std::int64_t at = 0; at < rows; ++at) {
                isFinite &= addRounding(elements + (row + at) * patch.columns + (from - patch.firstColumn),
                                        sums.data() + at * tileColumns + (from - start), to - from);
            }
        }
    }
    return isFinite;
}

} // namespace

bool addProductTo(const MatrixPatch &patch, const float *left, const PackedFactor &right)
{
    return patch.dtype == DType::BFloat16  ? addAll<BFloat16>(patch, left, right)
           : patch.dtype == DType::Float16 ? addAll<Float16>(patch, left, right)
                                           : addAll<float>(patch, left, right);
}

} // namespace tensorgraft::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorgraft {

PackedFactor::PackedFactor(std::int64_t rank, std::int64_t columns)
    : m_rank(rank), m_values((columns + panelColumns - 1) / panelColumns * panelColumns * rank)
{
}

void PackedFactor::setRow(std::int64_t row, std::span<const float> values)
{
    for (std::int64_t column = 0; column < std::ssize(values); column += panelColumns) {
        std::copy_n(values.begin() + column, std::min(panelColumns, std::ssize(values) - column),
                    m_values.begin() + column * m_rank + row * panelColumns);
    }
}

bool addProduct(const MatrixPatch &patch, const float *left, const PackedFactor &right)
{
    return BEST_KERNEL(addProductTo)(patch, left, right);
}

} // namespace tensorgraft
#endif
