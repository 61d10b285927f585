#pragma once

#include <span>

// The inner loops of small dense matrices, with the best vector instructions that the processor has.
namespace tensorgraft {

double dot(const double *a, const double *b, std::size_t count);

/// `sums += factor * values`
void addScaled(double *sums, const double *values, double factor, std::size_t count);

/// Turns each pair of elements of `a` and `b` by an angle.
void rotate(double *a, double *b, double cosine, double sine, std::size_t count);

/// Adds the product of every two of `size` rows to the lower triangle of `gram`, which is [size, size].
void addGram(std::span<double> gram, std::size_t size, std::span<const double> rows);

} // namespace tensorgraft
