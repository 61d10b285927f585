#include "core/ops/block_scales.h"

#include "core/ops/checked_compute.h"
#include "core/ops/packed_bits.h"
#include "core/ops/parts.h"
#include "core/tensor/cast.h"
#include "core/tensor/derived.h"
#include "core/tensor/views.h"
#include "core/tensor/zeros.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace tensorgraft {
namespace {

/// The result of so many stays in the cache.
constexpr std::int64_t pieceCodes = 1 << 16;
/// No code is worth enough to overflow with a smaller scale, or so little as to vanish with a larger one.
constexpr float hugeScale = 0x1p110F;
constexpr float tinyScale = 0x1p-130F;

using Table = std::array<float, 256>;

Tensors inputsOf(const BlockScaled &weight)
{
    Tensors inputs = {weight.codes, weight.table, weight.scales, weight.zeros, weight.blockOfColumn};
    std::erase(inputs, nullptr);
    return inputs;
}

class Decoded final : public Derived {
public:
    /// The block has every axis.
    explicit Decoded(const BlockScaled &weight)
        : Derived(DType::Float32, weight.codes->shape(), inputsOf(weight),
                  {.cost = 2, .heldBytes = pieceBytes}),
          m_weight(weight), m_sizes(shape()), m_block(weight.block), m_counts(weight.scales->shape()),
          m_readsAtOnce(passLargeReads(*weight.codes, 0))
    {
        // An axis that lies in one block continues the one before it, which makes for long runs.
        for (; m_sizes.size() > 1 && m_counts.back() == 1 && !weight.blockOfColumn; m_counts.pop_back()) {
            const std::int64_t size = m_sizes.back();
            m_sizes.pop_back();
            m_block.pop_back();
            m_block.back() = std::min(m_block.back(), m_sizes.back()) * size;
            m_sizes.back() *= size;
        }
    }

    TensorPtr withAxesIn(const std::vector<std::size_t> &order) const override
    {
        if (m_weight.blockOfColumn)
            return nullptr;
        BlockScaled moved = m_weight;
        for (TensorPtr *part : {&moved.codes, &moved.scales, &moved.zeros})
            *part = *part ? permuted(*part, order) : nullptr;
        std::ranges::transform(order, moved.block.begin(),
                               [&](std::size_t axis) { return m_weight.block[axis]; });
        return decoded(std::move(moved));
    }

private:
    /// The scales and zeros that a read has come to.
    struct Window {
        std::int64_t first = 0;
        std::vector<float> scales;
        std::vector<float> zeros;
        bool metHuge = false;
        bool metTiny = false;
    };

    Table readTable(const Context &context) const
    {
        Table table{};
        if (m_weight.table) {
            std::ranges::copy(readFloats(*m_weight.table, 0, m_weight.table->count(), context),
                              table.begin());
            return table;
        }
        std::array<std::uint8_t, 256> codes{};
        std::iota(codes.begin(), codes.end(), 0);
        castElements(reinterpret_cast<const std::byte *>(codes.data()), m_weight.codes->dtype(),
                     reinterpret_cast<std::byte *>(table.data()), DType::Float32, std::ssize(table));
        return table;
    }

    /// Makes the window hold the scales in [first, end), and those of about `ahead` more elements.
    void cover(Window &window, std::int64_t first, std::int64_t end, std::int64_t ahead,
               const Context &context) const
    {
        if (first >= window.first && end <= window.first + std::ssize(window.scales))
            return;
        const std::int64_t all = m_weight.scales->count();
        const std::int64_t length =
            std::min(all, end + ahead / std::max<std::int64_t>(count() / all, 1)) - first;
        window.first = first;
        window.scales = readFloats(*m_weight.scales, first, length, context);
        window.zeros =
            m_weight.zeros ? readFloats(*m_weight.zeros, first, length, context) : std::vector<float>(length);
        for (const float scale : window.scales) {
            window.metHuge |= std::abs(scale) > hugeScale && std::isfinite(scale);
            window.metTiny |= std::abs(scale) < tinyScale && scale != 0;
        }
    }

    std::int64_t firstScaleOfRow(std::int64_t row) const
    {
        std::int64_t index = 0;
        std::int64_t stride = m_counts.back();
        for (std::size_t axis = m_sizes.size() - 1; axis-- > 0; row /= m_sizes[axis]) {
            index += row % m_sizes[axis] / m_block[axis] * stride;
            stride *= m_counts[axis];
        }
        return index;
    }

    std::vector<std::int32_t> readBlocksOfColumns(const Context &context) const
    {
        std::vector<std::int32_t> blocks;
        if (!m_weight.blockOfColumn)
            return blocks;
        blocks.reserve(m_sizes.back());
        for (const double stored : readDoubles(*m_weight.blockOfColumn, 0, m_sizes.back(), context)) {
            const std::int64_t inOrder = std::ssize(blocks) / m_block.back();
            const double block = stored == -1 ? static_cast<double>(inOrder) : stored;
            if (block < 0 || block >= static_cast<double>(m_counts.back())) {
                throw Error(fmt::format("column {} is said to be in group {}, and there are {}",
                                        blocks.size(), block, m_counts.back()));
            }
            blocks.push_back(static_cast<std::int32_t>(block));
        }
        return blocks;
    }

    /// Of a part of one row, whose first scale is at `base` in the window.
    void scaleRuns(const Table &table, const Window &window, std::int64_t base, std::int64_t column,
                   std::int64_t length, const std::uint8_t *codes, float *values) const
    {
        const std::int64_t width = m_block.back();
        std::int64_t index = base + column / width;
        for (std::int64_t i = 0, runEnd = width - column % width; i < length; runEnd += width, ++index) {
            const float scale = window.scales[index];
            const float zero = window.zeros[index];
            const std::int64_t stop = std::min(runEnd, length);
            for (; i + 4 <= stop; i += 4) {
                using Four [[gnu::vector_size(16), gnu::aligned(4)]] = float;
                const Four numbers = {table[codes[i]], table[codes[i + 1]], table[codes[i + 2]],
                                      table[codes[i + 3]]};
                *reinterpret_cast<Four *>(values + i) = (numbers - zero) * scale;
            }
            for (; i < stop; ++i)
                values[i] = (table[codes[i]] - zero) * scale;
        }
    }

    void evaluate(std::int64_t first, std::int64_t count, std::byte *out,
                  const Context &context) const override
    {
        const Table table = readTable(context);
        const std::vector<std::int32_t> blocks = readBlocksOfColumns(context);
        const std::int64_t columns = m_sizes.back();
        auto *const result = reinterpret_cast<float *>(out);
        Window window;
        bool hasCodes = false;
        for (std::int64_t done = 0; done < count;) {
            const std::int64_t pieceEnd = m_readsAtOnce ? count : std::min(count, done + 4 * pieceCodes);
            // The codes wait at the end of their result, which reaches each only when it has been used.
            std::byte *const waiting = out + 4 * pieceEnd - (pieceEnd - done);
            m_weight.codes->read(first + done, pieceEnd - done, waiting, context);
            hasCodes = hasCodes || !areAllZero(waiting, DType::UInt8, pieceEnd - done);
            for (const auto *codes = reinterpret_cast<const std::uint8_t *>(waiting); done < pieceEnd;) {
                const std::int64_t column = (first + done) % columns;
                const std::int64_t length = std::min({columns - column, pieceEnd - done, pieceCodes});
                const std::int64_t base = firstScaleOfRow((first + done) / columns);
                const std::int64_t ahead = std::min(count - done - length, pieceCodes);
                if (blocks.empty()) {
                    cover(window, base + column / m_block.back(),
                          base + (column + length - 1) / m_block.back() + 1, ahead, context);
                    scaleRuns(table, window, base - window.first, column, length, codes, result + done);
                } else {
                    cover(window, base, base + m_counts.back(), ahead, context);
                    for (std::int64_t i = 0; i < length; ++i) {
                        const std::int64_t index = base - window.first + blocks[column + i];
                        result[done + i] = (table[codes[i]] - window.zeros[index]) * window.scales[index];
                    }
                }
                codes += length;
                done += length;
            }
        }
        if (window.metHuge &&
            std::any_of(result, result + count, [](float value) { return std::isinf(value); }))
            reportNotFinite(context);
        if (context.onDiagnostic && m_zeros.isSuspect(out, dtype(), count) && window.metTiny && hasCodes &&
            m_zeros.isZeroEverywhere(*this, std::bind_front(&Decoded::evaluate, this), context))
            context.problem("values", "the scales turn every value to zero, since they are too small");
    }

    BlockScaled m_weight;
    /// With as few axes as can be.
    Shape m_sizes;
    Shape m_block;
    Shape m_counts;
    bool m_readsAtOnce;
    ZeroWatch m_zeros;
};

Shape withEveryAxis(const Shape &shape, const Shape &block)
{
    if (block.size() > shape.size() || std::ranges::any_of(block, [](std::int64_t size) { return size < 1; }))
        throw Error(fmt::format("{} has no blocks of {}", formatShape(shape), formatShape(block)));
    return withSizes(block, 0, 0, Shape(shape.size() - block.size(), 1));
}

} // namespace

TensorPtr scaleValues(const TensorPtr &scales)
{
    if (scales->dtype() == DType::UInt8)
        return cast(sameBitsAs(scales, DType::Float8E8M0FNU), DType::Float32);
    if (!isFloating(scales->dtype()))
        throw Error("the scales must be floating or uint8, and are " + describe(*scales));
    return cast(scales, DType::Float32);
}

Shape blockCounts(const Shape &shape, const Shape &block)
{
    Shape counts = withEveryAxis(shape, block);
    std::ranges::transform(shape, counts, counts.begin(), [](std::int64_t size, std::int64_t width) {
        return size / width + (size % width != 0 ? 1 : 0);
    });
    return counts;
}

std::optional<Shape> evenBlock(const Shape &shape, const Shape &counts)
{
    if (counts.size() != shape.size())
        return std::nullopt;
    Shape block;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        if (shape[axis] != 0 && (counts[axis] == 0 || shape[axis] % counts[axis] != 0))
            return std::nullopt;
        block.push_back(shape[axis] == 0 ? 1 : shape[axis] / counts[axis]);
    }
    return block;
}

TensorPtr decoded(BlockScaled weight)
{
    const Shape shape = weight.codes->shape();
    if (bitsOf(weight.codes->dtype()) != 8 || (!weight.table && !isReal(weight.codes->dtype())))
        throw Error(describe(*weight.codes) + " does not hold one code in each byte");
    if (weight.table && (weight.table->count() > std::ssize(Table()) || !isReal(weight.table->dtype())))
        throw Error(describe(*weight.table) + " is no table of codes");
    if (weight.codes->count() == 0)
        return cast(sameBitsAs(weight.codes, DType::UInt8), DType::Float32);
    Shape counts = blockCounts(shape, weight.block);
    if (const TensorPtr &order = weight.blockOfColumn) {
        if (shape.empty() || order->shape() != Shape{shape.back()} || !isInteger(order->dtype()))
            throw Error(fmt::format("{} does not give a group for each column of {}", describe(*order),
                                    formatShape(shape)));
        if (weight.scales->rank() > 0 && weight.scales->count() > 0)
            counts.back() = weight.scales->shape().back();
    }
    if (weight.scales->shape() != counts || !isReal(weight.scales->dtype())) {
        throw Error(fmt::format("{} in blocks of {} needs scales of {}, and they are {}", formatShape(shape),
                                formatShape(weight.block), formatShape(counts), describe(*weight.scales)));
    }
    if (weight.zeros && (weight.zeros->shape() != counts || !isReal(weight.zeros->dtype()))) {
        throw Error(fmt::format("the scales are {}, and the zero points {}", formatShape(counts),
                                describe(*weight.zeros)));
    }
    weight.block = withEveryAxis(shape, weight.block);
    std::ranges::transform(weight.block, shape, weight.block.begin(), std::ranges::min);
    if (!shape.empty())
        return std::make_shared<Decoded>(weight);
    for (TensorPtr *part : {&weight.codes, &weight.scales, &weight.zeros})
        *part = *part ? reshaped(*part, {1}) : nullptr;
    return reshaped(decoded(std::move(weight)), {});
}

} // namespace tensorgraft
