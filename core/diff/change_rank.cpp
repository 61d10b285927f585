#include "core/diff/change_rank.h"

#include "core/diff/change_sample.h"
#include "core/ops/low_rank_kernel.h"
#include "core/stats/kernels.h"
#include "core/stats/matrix_kernels.h"
#include "core/tensor/cast.h"
#include "core/tensor/small_float.h"

#include <cmath>

// Three steps, each dearer than the one before. No block of a matrix has a higher rank than the whole, so a
// small one turns most changes away. Whole rows from all over the matrix then give the rank and the space
// that they span. Last, every row must lie in that space, but for rounding.
namespace tensorgraft {
namespace {

using Floats = std::vector<float>;
using Parts = Eigensystem::Parts;

/// With this many elements on each of eight workers, `diff` keeps to its memory.
constexpr std::int64_t mostSampled = 3 << 20;
constexpr std::int64_t rowsInRun = 4;
constexpr std::int64_t rowsForScales = 32;

/// Training gives singular values that fall off smoothly, through the level of rounding too.
double leastGapAfter(std::int64_t rank)
{
    return std::max(2.0, std::pow(1 + 1 / static_cast<double>(rank), 3));
}

/// The block's cost grows with the cube of this, and must stay below that of reading the matrix.
std::int64_t highestRankFor(const Shape &shape)
{
    const std::int64_t size = std::min(shape[0], shape[1]);
    return std::min<std::int64_t>(
        {std::max({std::min<std::int64_t>(size / 2, 16), std::min<std::int64_t>(size / 4, 32), size / 32}),
         128, mostSampled / shape[1] / 2});
}

void readFloats(const Tensor &tensor, std::int64_t first, std::int64_t count, float *floats,
                const Context &context)
{
    const DType dtype = tensor.dtype();
    if (dtype == DType::Float32) {
        tensor.read(first, count, reinterpret_cast<std::byte *>(floats), context);
        return;
    }
    const Buffer stored = tensor.read(first, count, context);
    const std::int64_t done = widenToFloats(stored.data(), dtype, floats, count);
    castElements(stored.data() + bytesOf(dtype, done), dtype, reinterpret_cast<std::byte *>(floats + done),
                 DType::Float32, count - done);
}

struct Matrices {
    TensorPtr a;
    TensorPtr b;
    const Context &context;

    std::int64_t height() const { return a->shape()[0]; }
    std::int64_t width() const { return a->shape()[1]; }
    void read(std::int64_t first, std::int64_t count, float *intoA, float *intoB) const
    {
        readFloats(*a, first, count, intoA, context);
        readFloats(*b, first, count, intoB, context);
    }
};

struct Block {
    std::int64_t height = 0;
    std::int64_t width = 0;
    Floats a = Floats(height * width);
    Floats b = Floats(height * width);

    void read(const Matrices &matrices, Corner corner)
    {
        const std::int64_t top = std::min(corner.row, matrices.height() - height);
        const std::int64_t left = std::min(corner.column, matrices.width() - width);
        if (width == matrices.width()) {
            matrices.read(top * width, height * width, a.data(), b.data());
            return;
        }
        for (std::int64_t row = 0; row < height; ++row)
            matrices.read((top + row) * matrices.width() + left, width, &a[row * width], &b[row * width]);
    }
};

/// The narrowest dtype that holds all these values.
DType precisionOf(const Floats &values, DType stored)
{
    if (bitsOf(stored) <= 16)
        return stored;
    if (std::ranges::all_of(values, [](float value) { return BFloat16::from(value).toFloat() == value; }))
        return DType::BFloat16;
    return std::ranges::all_of(values, [](float value) { return Float16::from(value).toFloat() == value; })
               ? DType::Float16
               : DType::Float32;
}

DType finerOf(DType a, DType b)
{
    return Rounding(a).halfStep() < Rounding(b).halfStep() ? a : b;
}

/// Whether one of the last rows is, to a few rounding errors, a mix of those before it. Cholesky's
/// factorisation gives each row's distance from them.
bool endsInDependentRow(std::vector<double> gram, std::int64_t height, std::int64_t width)
{
    for (std::int64_t i = 0; i < height; ++i) {
        double *row = &gram[i * height];
        for (std::int64_t j = 0; j < i; ++j)
            row[j] = (row[j] - dot(row, &gram[j * height], j)) * gram[j * height + j];
        const double distance = row[i] - dot(row, row, i);
        if (i + 4 >= height && distance < 5.0 * static_cast<double>(width - i))
            return true;
        row[i] = distance > 1e-3 ? 1 / std::sqrt(distance) : 0;
    }
    return false;
}

/// The space that the change's rows span, as far as a sample shows it.
struct RowSpace {
    /// Orthonormal.
    std::vector<Floats> directions;
    /// The sample's energy in each. The less there is, the more its rounding has turned that direction.
    std::vector<double> energies;
    Floats columnNoise;
};

std::int64_t mostRowsOf(const Matrices &matrices)
{
    return std::min(matrices.height(), mostSampled / matrices.width());
}

/// Some rows that follow each other are read at a time, from all over the matrix.
ChangeSample sampleOfRows(const Matrices &matrices, std::int64_t height, const Roundings &roundings)
{
    ChangeSample sample(height, matrices.width(), roundings);
    Block run{height == matrices.height() && height * matrices.width() < (1 << 16) ? height : rowsInRun,
              matrices.width()};
    const std::int64_t runs = height / run.height;
    for (std::int64_t index = 0; index < runs; ++index) {
        run.read(matrices, {index * matrices.height() / runs, 0});
        sample.add(run.a, run.b);
    }
    return sample;
}

struct Sampled {
    ChangeSample::Reading reading;
    /// Empty unless the rank stands clear.
    std::optional<RowSpace> space;
};

/// `roundings` has its scales.
Sampled findRowSpace(const Matrices &matrices, std::int64_t height, const Roundings &roundings)
{
    const ChangeSample sample = sampleOfRows(matrices, height, roundings);
    if (!sample.isFinite())
        return {};
    const Eigensystem system =
        eigensystemOf(sample.gram(), sample.height(), Parts::ValuesAndVectors, matrices.context);
    const ChangeSample::Reading reading = sample.readingOf(system);
    const std::int64_t rank = reading.rank;
    if (rank == 0 || rank > highestRankFor(matrices.a->shape()))
        return {};
    if (reading.gap < leastGapAfter(rank) || reading.explained < 0.5 || 2 * rank > height)
        return {reading};
    return {reading, RowSpace{sample.directions(system, rank), system.values, sample.columnNoise()}};
}

/// Tests rows against a space.
class RowCheck {
public:
    RowCheck(RowSpace space, const Roundings &roundings)
        : m_rank(std::ssize(space.directions)), m_width(std::ssize(space.columnNoise)),
          m_roundings(roundings), m_energies(std::move(space.energies)),
          m_columnNoise(std::move(space.columnNoise)), m_leverages(m_width), m_onto(m_width, m_rank),
          m_back(m_rank, m_width)
    {
        Floats across(m_rank);
        for (std::int64_t column = 0; column < m_width; ++column) {
            for (std::int64_t k = 0; k < m_rank; ++k) {
                across[k] = -space.directions[k][column];
                m_leverages[column] += across[k] * across[k];
            }
            m_onto.setRow(column, across);
        }
        for (std::int64_t k = 0; k < m_rank; ++k)
            m_back.setRow(k, space.directions[k]);
    }

    /// `a` and `b` are whole rows, and are overwritten.
    bool passes(std::span<float> a, std::span<float> b)
    {
        const std::int64_t rows = std::ssize(a) / m_width;
        const std::span<float> changes = a;
        const std::span<float> variances = b;
        std::vector<RowSums> sums;
        for (std::size_t at = 0; at < a.size(); at += m_width)
            sums.push_back(subtractRow(&a[at], &b[at], m_width, m_roundings, &changes[at], &variances[at]));
        Floats along(rows * m_rank);
        addProduct({reinterpret_cast<std::byte *>(along.data()), DType::Float32, rows, 0, m_rank},
                   changes.data(), m_onto);
        addProduct({reinterpret_cast<std::byte *>(changes.data()), DType::Float32, rows, 0, m_width},
                   along.data(), m_back);
        const auto width = static_cast<float>(m_width);
        for (std::int64_t row = 0; row < rows; ++row) {
            double leak = 0;
            for (std::int64_t k = 0; k < m_rank; ++k)
                leak += std::pow(static_cast<double>(along[row * m_rank + k]), 2) / m_energies[k];
            const Misfit misfit =
                misfitOf(&changes[row * m_width], &variances[row * m_width], m_width,
                         {.constant = arithmeticNoise * sums[row].squares / width,
                          .leak = static_cast<float>(leak),
                          .columnNoise = m_columnNoise.data(),
                          .rowNoise = std::max(sums[row].variances / width,
                                               weightedSum(&variances[row * m_width], m_leverages) /
                                                   static_cast<float>(m_rank)) +
                                      arithmeticNoise * sums[row].squares / width,
                          .leverages = m_leverages.data()});
            // Rounding gives an element a misfit of 1 on average, at the most. Within a row, the error of one
            // huge weight can spread to all the others.
            if (!(misfit.sum < 5 * width + 50 && misfit.largest < 150))
                return false;
            m_excess += misfit.sum - 1.15 * width;
        }
        m_count += rows * m_width;
        return m_excess < 12 * std::sqrt(m_count) + 8 * width;
    }

private:
    std::int64_t m_rank;
    std::int64_t m_width;
    Roundings m_roundings;
    std::vector<double> m_energies;
    Floats m_columnNoise;
    /// How much of each column lies in the space, and so takes on the rounding of the others.
    Floats m_leverages;

    /// Their product takes away what lies in the space.
    PackedFactor m_onto;
    PackedFactor m_back;
    double m_excess = 0;
    std::int64_t m_count = 0;
};

bool holdsEveryRow(const Matrices &matrices, RowSpace space, const Roundings &roundings)
{
    RowCheck check(std::move(space), roundings);
    const std::int64_t width = matrices.width();
    const std::int64_t wanted =
        std::max({matrices.a->efficientReadCount(), matrices.b->efficientReadCount(), std::int64_t{1} << 15});
    // The kernel of the products takes six rows at a time.
    Block band{std::min(matrices.height(), (std::min(wanted, blockBytes / 4) / width / 6 + 1) * 6), width};
    for (std::int64_t top = 0; top < matrices.height(); top += band.height) {
        const std::int64_t count = std::min(band.height, matrices.height() - top) * width;
        matrices.read(top * width, count, band.a.data(), band.b.data());
        if (!check.passes(std::span(band.a).first(count), std::span(band.b).first(count)))
            return false;
    }
    return true;
}

/// The rank that the block shows, or 0 where it speaks against a low one.
std::int64_t rankOfBlock(const Block &block, const Roundings &roundings, bool needsErrors,
                         const Context &context)
{
    ChangeSample plain(block.height, block.width, roundings);
    plain.add(block.a, block.b);
    ChangeSample sample(block.height, block.width, plain.evened());
    sample.add(block.a, block.b);
    if (!plain.isFinite() || !sample.isFinite())
        return 0;
    const std::vector<double> gram = sample.gram();
    if (!endsInDependentRow(gram, block.height, block.width))
        return 0;
    const ChangeSample::Reading reading =
        sample.readingOf(eigensystemOf(gram, block.height, Parts::Values, context));
    // A block that is hardly larger than the rank blurs its gap, but shows the directions about equally
    // strong.
    const bool isEven = reading.decay < (2 * reading.rank > block.height ? 8 : 4);
    const bool mayHaveGap =
        reading.gap > (reading.rank <= 4 ? 1.25 : 1.5) || (reading.explained > 0.97 && isEven);
    return mayHaveGap && reading.rest < (2 * reading.rank > block.height ? 2.5 : 1.5) &&
                   (!needsErrors || reading.rest > 0.1)
               ? reading.rank
               : 0;
}

} // namespace

std::optional<std::int64_t> findRankOfChange(const TensorPtr &a, const TensorPtr &b, Corner corner,
                                             const Context &context)
{
    const std::int64_t highest = highestRankFor(a->shape());
    if (highest < 2)
        return std::nullopt;
    const Matrices matrices{a, b, context};
    const std::int64_t height =
        std::min({matrices.height(), matrices.width() - 1, highest + std::max<std::int64_t>(highest / 2, 8)});
    Block block{height, matrices.width() <= 2 * height + 32 ? matrices.width() : height + 16};
    block.read(matrices, corner);
    if (block.a == block.b)
        block.read(matrices, {matrices.height(), matrices.width()});

    // Values that would fit a narrower dtype may have been rounded to it, but only if the errors are there.
    const DType finest = finerOf(bitsOf(a->dtype()) > 32 ? DType::Float32 : a->dtype(),
                                 bitsOf(b->dtype()) > 32 ? DType::Float32 : b->dtype());
    const DType ofA = precisionOf(block.a, a->dtype());
    const DType ofB = precisionOf(block.b, b->dtype());
    Roundings roundings{Rounding(finest), Rounding(finest), Rounding(finest)};
    std::int64_t expected = rankOfBlock(block, roundings, false, context);
    if (expected == 0 && (ofA != finest || ofB != finest)) {
        roundings = {Rounding(ofA), Rounding(ofB), Rounding(finerOf(ofA, ofB))};
        expected = rankOfBlock(block, roundings, true, context);
    }
    if (expected == 0 || expected > highest)
        return std::nullopt;
    roundings = sampleOfRows(matrices, std::min(rowsForScales, mostRowsOf(matrices)), roundings).evened();
    const std::int64_t most = std::min({12 * expected + 96, 3 * highest + 64, mostRowsOf(matrices)});
    for (const std::int64_t rows : {std::min(5 * expected / 2 + 32, most), most}) {
        auto [reading, space] = findRowSpace(matrices, rows, roundings);
        // Below a direction that barely stands clear there may be weaker ones, which more rows lift.
        if (space && (rows == most || reading.gap >= 4) &&
            holdsEveryRow(matrices, std::move(*space), roundings))
            return reading.rank;
        if (rows == most || reading.explained < 0.65 || reading.rest > 1.3)
            break;
    }
    return std::nullopt;
}

} // namespace tensorgraft
