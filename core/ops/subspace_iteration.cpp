#include "core/ops/subspace_iteration.h"

#include "core/compute/compute.h"
#include "core/ops/low_rank_kernel.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <utility>

// Randomised subspace iteration, as in Halko, Martinsson and Tropp, "Finding structure with randomness". A
// basis of a few more columns than the rank is multiplied by the matrix's Gram matrix until it has settled on
// the leading right singular vectors. The SVD of the matrix times that basis then gives the factors.
namespace tensorgraft {
namespace {

using compute::Function;

constexpr std::int64_t leastSpareColumns = 16;
/// Up to this size the basis is complete, and the result exact.
constexpr std::int64_t mostExactSize = 128;
constexpr int mostPasses = 16;
/// It has settled when a pass gains this share of both the energy that the rank keeps, and of the rest.
constexpr double leastGain = 5e-3;
/// Sums of float32 products are noise below this share of the energy.
constexpr double noiseShare = 1e-6;

constexpr std::int64_t bandElements = 1 << 20;
constexpr std::int64_t fewestBandRows = 128;
constexpr std::int64_t mostHeldElements = 4 << 20;

template <typename Number>
struct Matrix {
    std::int64_t rows = 0;
    std::int64_t columns = 0;
    std::vector<Number> values = std::vector<Number>(rows * columns);

    Number at(std::int64_t row, std::int64_t column) const { return values[row * columns + column]; }
    std::byte *bytes(std::int64_t row = 0) { return reinterpret_cast<std::byte *>(&values[row * columns]); }
    compute::Array array() const
    {
        return {std::is_same_v<Number, float> ? DType::Float32 : DType::Float64,
                {rows, columns},
                reinterpret_cast<const std::byte *>(values.data())};
    }
    template <typename Other>
    Matrix<Other> rowsAs(std::int64_t first, std::int64_t count) const
    {
        return {
            count, columns, {values.begin() + first * columns, values.begin() + (first + count) * columns}};
    }
};

template <typename Number>
Matrix<Number> computed(Function function, std::vector<compute::Array> inputs, std::int64_t rows,
                        std::int64_t columns, const Context &context)
{
    Matrix<Number> result{rows, columns};
    compute::run({function, std::move(inputs), {rows, columns}}, result.bytes(), context);
    return result;
}

struct ThinSvd {
    Matrix<float> u;
    std::vector<double> values;
    Matrix<float> v;

    ThinSvd(const Matrix<double> &tall, const Context &context)
    {
        // It is small, and not worth the way to a GPU.
        const Context onCpu{.stop = context.stop, .device = "cpu"};
        const auto all = computed<double>(Function::SingularValues, {tall.array()},
                                          tall.rows + 1 + tall.columns, tall.columns, onCpu);
        u = all.rowsAs<float>(0, tall.rows);
        values = all.rowsAs<double>(tall.rows, 1).values;
        v = all.rowsAs<float>(tall.rows + 1, tall.columns);
    }
};

double energyOf(const std::vector<float> &values)
{
    return std::transform_reduce(values.begin(), values.end(), 0.0, std::plus(),
                                 [](double value) { return value * value; });
}

/// A matrix, some rows at a time. A small one is read only once.
class Bands {
public:
    Bands(const Tensor &matrix, const Context &context)
        : m_matrix(matrix), m_context(context),
          m_height(matrix.count() <= mostHeldElements ? rows()
                                                      : std::max(bandElements / columns(), fewestBandRows))
    {
    }

    std::int64_t rows() const { return m_matrix.shape()[0]; }
    std::int64_t columns() const { return m_matrix.shape()[1]; }

    /// `action` gets the index of a band's first row, and the band.
    template <typename Action>
    void visit(const Action &action)
    {
        for (std::int64_t row = 0; row < rows(); row += m_height) {
            if (m_band.rows != rows()) {
                m_band.rows = std::min(m_height, rows() - row);
                m_band.columns = columns();
                m_band.values.resize(m_band.rows * columns());
                m_matrix.read(row * columns(), m_band.rows * columns(), m_band.bytes(), m_context);
            }
            action(row, m_band);
        }
    }

private:
    const Tensor &m_matrix;
    const Context &m_context;
    std::int64_t m_height;
    Matrix<float> m_band;
};

Matrix<float> randomBasis(std::int64_t rows, std::int64_t columns, std::uint64_t seed)
{
    // The standard fixes this generator's bits, and no distribution's.
    std::mt19937_64 random(seed);
    Matrix<float> basis{rows, columns};
    std::ranges::generate(basis.values, [&] { return static_cast<float>(random() >> 40U) * 0x1p-23F - 1; });
    return basis;
}

struct Subspace {
    /// Orthonormal columns. Empty for a matrix that is not finite.
    Matrix<float> basis;
    /// Of the whole matrix.
    double energy = 0;
};

Subspace leadingSubspace(Bands &bands, std::int64_t rank, std::uint64_t seed, const Context &context)
{
    const std::int64_t size = std::min(bands.rows(), bands.columns());
    const std::int64_t width =
        size <= mostExactSize ? size : std::min(rank + std::max(rank / 2, leastSpareColumns), size);
    Subspace found{randomBasis(bands.columns(), width, seed)};
    double kept = 0;
    for (int pass = 0; pass < mostPasses; ++pass) {
        Matrix<double> image{bands.columns(), width};
        bands.visit([&](std::int64_t /*row*/, const Matrix<float> &band) {
            found.energy += pass == 0 ? energyOf(band.values) : 0;
            const auto term = computed<float>(Function::GramProduct, {band.array(), found.basis.array()},
                                              image.rows, width, context);
            std::ranges::transform(image.values, term.values, image.values.begin(), std::plus());
        });
        if (!std::ranges::all_of(image.values, [](double value) { return std::isfinite(value); }))
            return {};
        ThinSvd svd(image, context);
        found.basis = std::move(svd.u);
        // From an orthonormal basis, these approach the squares of the matrix's singular values from below.
        const double before =
            std::exchange(kept, pass == 0 ? 0 : std::reduce(svd.values.begin(), svd.values.begin() + rank));
        const double enough = leastGain * std::min(kept, found.energy - kept) + noiseShare * found.energy;
        if (pass > 0 && (width == size || std::min(kept - before, found.energy - kept) <= enough))
            break;
    }
    return found;
}

double energyOfRest(Bands &bands, const Approximation &made, std::int64_t rank)
{
    PackedFactor negated(rank, bands.columns());
    std::vector<float> values(bands.columns());
    for (std::int64_t row = 0; row < rank; ++row) {
        std::ranges::transform(std::span(made.right).subspan(row * bands.columns(), bands.columns()),
                               values.begin(), std::negate());
        negated.setRow(row, values);
    }
    double energy = 0;
    bands.visit([&](std::int64_t row, Matrix<float> rest) {
        addProduct({rest.bytes(), DType::Float32, rest.rows, 0, rest.columns}, &made.left[row * rank],
                   negated);
        energy += energyOf(rest.values);
    });
    return energy;
}

} // namespace

Approximation approximate(const Tensor &matrix, std::int64_t rank, std::uint64_t seed, const Context &context)
{
    const std::int64_t rows = matrix.shape()[0];
    const std::int64_t columns = matrix.shape()[1];
    Approximation made{std::vector<float>(rows * rank), std::vector<float>(rank * columns)};
    if (matrix.count() == 0)
        return made;
    const std::int64_t filled = std::min({rank, rows, columns});
    Bands bands(matrix, context);
    const Subspace subspace = leadingSubspace(bands, filled, seed, context);
    const Matrix<float> &basis = subspace.basis;
    if (basis.values.empty()) {
        context.problem("values", "a matrix with infinities, NaNs or huge values has no SVD; check that the "
                                  "weights are sound");
        return made;
    }

    Matrix<double> projected{rows, basis.columns};
    bands.visit([&](std::int64_t row, const Matrix<float> &band) {
        const auto part = computed<float>(Function::MatrixProduct, {band.array(), basis.array()}, band.rows,
                                          basis.columns, context);
        std::ranges::copy(part.values, projected.values.begin() + row * basis.columns);
    });
    const ThinSvd svd(projected, context);
    const auto v = computed<float>(Function::MatrixProduct, {basis.array(), svd.v.array()}, columns,
                                   basis.columns, context);
    double rest = subspace.energy;
    for (std::int64_t k = 0; k < filled; ++k) {
        const auto root = static_cast<float>(std::sqrt(svd.values[k]));
        for (std::int64_t row = 0; row < rows; ++row)
            made.left[row * rank + k] = root * svd.u.at(row, k);
        for (std::int64_t column = 0; column < columns; ++column)
            made.right[k * columns + column] = root * v.at(column, k);
        rest -= svd.values[k] * svd.values[k];
    }
    // A small difference of large sums has too few digits.
    if (rest < 1e4 * noiseShare * subspace.energy)
        rest = energyOfRest(bands, made, rank);
    made.truncation = {std::sqrt(subspace.energy), std::sqrt(rest)};
    return made;
}

} // namespace tensorgraft
