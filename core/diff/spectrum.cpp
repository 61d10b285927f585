#include "core/diff/spectrum.h"

#include "core/base/parallel.h"
#include "core/ops/low_rank_kernel.h"
#include "core/stats/eigen.h"
#include "core/stats/matrix_kernels.h"
#include "core/tensor/cast.h"
#include "core/tensor/views.h"

#include <algorithm>
#include <cmath>
#include <random>

// The eigenvalues of a tall matrix's Gram matrix. A large one is first projected on a block Krylov space.
namespace tensorgraft {
namespace {

constexpr std::int64_t mostExactSize = 1024;
constexpr std::int64_t blockSize = 64;
constexpr int krylovPasses = 6;
constexpr std::size_t leadingValues = 96;

using Floats = std::vector<float>;
using Vectors = std::vector<std::vector<double>>;

template <typename Number>
std::vector<Number> transposed(const Floats &matrix, std::int64_t rows)
{
    const std::int64_t columns = std::ssize(matrix) / rows;
    std::vector<Number> turned(matrix.size());
    for (std::int64_t column = 0; column < columns; ++column) {
        for (std::int64_t row = 0; row < rows; ++row)
            turned[column * rows + row] = matrix[row * columns + column];
    }
    return turned;
}

/// The sum over bands of rows of what `add(sum, band, rows)` adds, on all cores.
template <typename Number, typename Add>
std::vector<Number> sumOverBands(const Tensor &tall, std::size_t size, const Context &context, const Add &add)
{
    const std::int64_t width = tall.shape()[1];
    const std::int64_t height = std::max<std::int64_t>(96, (1 << 17) / width);
    std::vector<std::vector<Number>> sums(workerCount());
    parallelFor((tall.shape()[0] + height - 1) / height, [&](std::size_t index, std::size_t worker) {
        context.throwIfStopped();
        const std::int64_t first = static_cast<std::int64_t>(index) * height;
        const std::int64_t rows = std::min(height, tall.shape()[0] - first);
        Floats band(rows * width);
        tall.read(first * width, rows * width, reinterpret_cast<std::byte *>(band.data()), context);
        sums[worker].resize(size);
        add(sums[worker], band, rows);
    });
    std::vector<Number> total(size);
    for (const std::vector<Number> &sum : sums)
        std::ranges::transform(sum, total, total.begin(), std::plus());
    if (!std::ranges::all_of(total, [](Number value) { return std::isfinite(value); }))
        throw Error("NaN, infinite or huge values have no spectrum");
    return total;
}

/// The vectors are its columns.
PackedFactor packed(std::span<const std::vector<double>> vectors)
{
    PackedFactor factor(std::ssize(vectors.front()), std::ssize(vectors));
    Floats row(vectors.size());
    for (std::int64_t at = 0; at < factor.rank(); ++at) {
        std::ranges::transform(vectors, row.begin(),
                               [&](const auto &vector) { return static_cast<float>(vector[at]); });
        factor.setRow(at, row);
    }
    return factor;
}

void addTo(Floats &sum, const Floats &left, const PackedFactor &right)
{
    const std::int64_t rows = std::ssize(left) / right.rank();
    addProduct({reinterpret_cast<std::byte *>(sum.data()), DType::Float32, rows, 0, std::ssize(sum) / rows},
               left.data(), right);
}

Floats product(const Floats &left, const PackedFactor &right, std::int64_t columns)
{
    Floats result(std::ssize(left) / right.rank() * columns);
    addTo(result, left, right);
    return result;
}

/// Adds what is new in the vector, if anything, to an orthonormal basis.
void extend(Vectors &basis, std::vector<double> vector)
{
    const auto norm = [&] { return std::sqrt(dot(vector.data(), vector.data(), vector.size())); };
    const double whole = norm();
    // The second round removes what cancellation left of the first.
    for (int round = 0; round < 2; ++round) {
        for (const std::vector<double> &known : basis)
            addScaled(vector.data(), known.data(), -dot(vector.data(), known.data(), vector.size()),
                      vector.size());
    }
    const double rest = norm();
    if (rest <= 1e-6 * whole)
        return;
    for (double &value : vector)
        value /= rest;
    basis.push_back(std::move(vector));
}

Vectors krylovBasis(const Tensor &tall, const Context &context)
{
    const std::int64_t width = tall.shape()[1];
    Vectors basis;
    std::mt19937_64 random(width);
    const auto fillBlock = [&] {
        while (basis.empty() || basis.size() % blockSize != 0) {
            std::vector<double> vector(width);
            std::ranges::generate(vector, [&] { return static_cast<double>(random() >> 40U) * 0x1p-23 - 1; });
            extend(basis, std::move(vector));
        }
    };
    fillBlock();
    for (int pass = 0; pass < krylovPasses; ++pass) {
        const PackedFactor block = packed(std::span(basis).last(blockSize));
        const Floats images = sumOverBands<float>(
            tall, blockSize * width, context, [&](Floats &sum, const Floats &band, std::int64_t rows) {
                PackedFactor right(rows, width);
                for (std::int64_t row = 0; row < rows; ++row)
                    right.setRow(row, std::span(band).subspan(row * width, width));
                addTo(sum, transposed<float>(product(band, block, blockSize), rows), right);
            });
        for (auto image = images.begin(); image != images.end(); image += width) {
            context.throwIfStopped();
            extend(basis, {image, image + width});
        }
        fillBlock();
    }
    return basis;
}

} // namespace

std::vector<double> singularValuesOf(const TensorPtr &matrix, const Context &context)
{
    if (matrix->count() == 0)
        return {};
    const bool isWide = matrix->shape()[0] < matrix->shape()[1];
    const TensorPtr tall = cast(isWide ? permuted(matrix, {1, 0}) : matrix, DType::Float32);
    std::int64_t size = tall->shape()[1];
    std::optional<PackedFactor> basis;
    if (size > mostExactSize) {
        const Vectors vectors = krylovBasis(*tall, context);
        basis = packed(vectors);
        size = std::ssize(vectors);
    }
    std::vector<double> gram = sumOverBands<double>(
        *tall, size * size, context, [&](std::vector<double> &sum, const Floats &band, std::int64_t rows) {
            addGram(sum, size, transposed<double>(basis ? product(band, *basis, size) : band, rows));
        });
    std::vector<double> values =
        eigensystemOf(std::move(gram), size, Eigensystem::Parts::Values, context).values;
    if (basis)
        values.resize(std::min(values.size(), leadingValues));
    for (double &value : values)
        value = std::sqrt(std::max(value, 0.0));
    return values;
}

} // namespace tensorgraft
