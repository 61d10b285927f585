#pragma once

#include "core/tensor/dtype.h"

#include <cstddef>
#include <span>

namespace tensorgraft {

/// The right factor of a product, [rank, columns], in the order in which the kernel reads it.
class PackedFactor {
public:
    static constexpr std::int64_t panelColumns = 16;

    PackedFactor(std::int64_t rank, std::int64_t columns);

    void setRow(std::int64_t row, std::span<const float> values);

    std::int64_t rank() const { return m_rank; }
    std::int64_t bytes() const { return std::ssize(m_values) * std::int64_t{sizeof(float)}; }
    /// [rank, panelColumns], from a column that is a multiple of that.
    const float *panelAt(std::int64_t column) const { return m_values.data() + column * m_rank; }

private:
    std::int64_t m_rank;
    std::vector<float> m_values;
};

/// Some columns of some rows of a matrix of float32, float16 or bfloat16, without gaps.
struct MatrixPatch {
    std::byte *elements;
    DType dtype;
    std::int64_t rows;
    std::int64_t firstColumn;
    std::int64_t columns;
};

/// Widens the patch, adds its part of `left @ right`, and rounds it back. `left` has the patch's rows. No
/// element depends on where the patch starts or ends. Returns whether all results are finite.
bool addProduct(const MatrixPatch &patch, const float *left, const PackedFactor &right);

} // namespace tensorgraft
