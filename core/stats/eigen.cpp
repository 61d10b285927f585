#include "core/stats/eigen.h"

#include "core/stats/matrix_kernels.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

// Householder's reduction, and then implicit QR steps with Wilkinson's shift.
namespace tensorgraft {
namespace {

/// `basis * matrix * transpose(basis)`
struct Tridiagonal {
    std::vector<double> diagonal;
    /// Between each position and the next.
    std::vector<double> beside;
    /// Empty when no vectors are wanted.
    std::vector<double> basis;
};

void reflectRows(std::vector<double> &rows, std::size_t size, const std::vector<double> &normal)
{
    const std::size_t first = size - normal.size();
    std::vector<double> along(size);
    for (std::size_t i = 0; i < normal.size(); ++i)
        addScaled(along.data(), &rows[(first + i) * size], normal[i], size);
    for (std::size_t i = 0; i < normal.size(); ++i)
        addScaled(&rows[(first + i) * size], along.data(), -2 * normal[i], size);
}

/// Reflects the last rows and columns, as many as `normal` has elements, in the lower triangle.
void reflectCorner(std::vector<double> &matrix, std::size_t size, const std::vector<double> &normal)
{
    const std::size_t length = normal.size();
    const auto rowAt = [&](std::size_t i) { return &matrix[(size - length + i) * size + size - length]; };
    std::vector<double> image(length);
    for (std::size_t i = 0; i < length; ++i) {
        image[i] += dot(rowAt(i), normal.data(), i + 1);
        addScaled(image.data(), rowAt(i), normal[i], i);
    }
    addScaled(image.data(), normal.data(), -dot(image.data(), normal.data(), length), length);
    for (std::size_t i = 0; i < length; ++i) {
        addScaled(rowAt(i), image.data(), -2 * normal[i], i + 1);
        addScaled(rowAt(i), normal.data(), -2 * image[i], i + 1);
    }
}

Tridiagonal reduced(std::vector<double> matrix, std::size_t size, bool keepsBasis, const Context &context)
{
    Tridiagonal form{std::vector<double>(size), std::vector<double>(size),
                     std::vector<double>(keepsBasis ? size * size : 0)};
    for (std::size_t i = 0; keepsBasis && i < size; ++i)
        form.basis[i * size + i] = 1;
    for (std::size_t k = 0; k < size; ++k) {
        context.throwIfStopped();
        form.diagonal[k] = matrix[k * size + k];
        std::vector<double> normal(size - k - 1);
        for (std::size_t i = 0; i < normal.size(); ++i)
            normal[i] = matrix[(k + 1 + i) * size + k];
        const double norm = std::sqrt(dot(normal.data(), normal.data(), normal.size()));
        // What is left of a matrix of low rank shrinks until its squares lose their digits.
        if (norm < 1e-100)
            continue;
        form.beside[k] = -std::copysign(norm, normal[0]);
        normal[0] -= form.beside[k];
        const double length = std::sqrt(dot(normal.data(), normal.data(), normal.size()));
        for (double &value : normal)
            value /= length;
        reflectCorner(matrix, size, normal);
        if (keepsBasis)
            reflectRows(form.basis, size, normal);
    }
    return form;
}

/// One step on the positions from `first` to `last`, which nothing joins to the others.
void chaseBulge(Tridiagonal &form, std::size_t first, std::size_t last)
{
    auto &[diagonal, beside, basis] = form;
    const std::size_t size = basis.empty() ? 0 : diagonal.size();
    const double half = (diagonal[last - 1] - diagonal[last]) / 2;
    const double coupling = beside[last - 1];
    const double shift =
        diagonal[last] - coupling * coupling / (half + std::copysign(std::hypot(half, coupling), half));
    double kept = diagonal[first] - shift;
    double bulge = beside[first];
    for (std::size_t k = first; k < last; ++k) {
        const double norm = std::sqrt(kept * kept + bulge * bulge);
        const double cosine = norm > 0 ? kept / norm : 1;
        const double sine = norm > 0 ? bulge / norm : 0;
        if (k > first)
            beside[k - 1] = norm;
        const double turn = sine * (diagonal[k + 1] - diagonal[k]) + 2 * cosine * beside[k];
        diagonal[k] += sine * turn;
        diagonal[k + 1] -= sine * turn;
        kept = beside[k] = cosine * turn - beside[k];
        if (k + 1 < last) {
            bulge = sine * beside[k + 1];
            beside[k + 1] *= cosine;
        }
        if (size > 0)
            rotate(&basis[k * size], &basis[(k + 1) * size], cosine, sine, size);
    }
}

void diagonalise(Tridiagonal &form)
{
    const auto isJoined = [&](std::size_t k) {
        return std::abs(form.beside[k]) > std::numeric_limits<double>::epsilon();
    };
    for (std::size_t last = form.diagonal.size(); last-- > 1;) {
        while (isJoined(last - 1)) {
            std::size_t first = last - 1;
            while (first > 0 && isJoined(first - 1))
                --first;
            chaseBulge(form, first, last);
        }
    }
}

} // namespace

Eigensystem eigensystemOf(std::vector<double> matrix, std::size_t size, Eigensystem::Parts parts,
                          const Context &context)
{
    // With elements up to one, what is negligible is the same for every matrix.
    double scale = std::numeric_limits<double>::min();
    for (const double value : matrix)
        scale = std::max(scale, std::abs(value));
    for (double &value : matrix)
        value /= scale;
    Tridiagonal form =
        reduced(std::move(matrix), size, parts == Eigensystem::Parts::ValuesAndVectors, context);
    diagonalise(form);

    std::vector<std::size_t> order(size);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, std::greater(), [&](std::size_t k) { return form.diagonal[k]; });
    Eigensystem system;
    for (const std::size_t k : order) {
        system.values.push_back(form.diagonal[k] * scale);
        if (!form.basis.empty())
            std::copy_n(&form.basis[k * size], size, std::back_inserter(system.vectors));
    }
    return system;
}

} // namespace tensorgraft
