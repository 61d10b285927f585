#include "core/ops/low_rank.h"

#include "core/ops/arithmetic.h"
#include "core/ops/parts.h"
#include "core/ops/plus_product.h"
#include "core/ops/rounded.h"
#include "core/ops/weight_norm.h"
#include "core/tensor/cast.h"
#include "core/tensor/views.h"

#include <fmt/core.h>

#include <cmath>

namespace tensorgraft {

double rankDivisor(std::int64_t rank, bool isRankStabilised)
{
    return isRankStabilised ? std::sqrt(static_cast<double>(rank)) : static_cast<double>(rank);
}

std::int64_t rankOfHalves(const Tensor &down, const Tensor &up)
{
    const Shape &a = down.shape();
    const Shape &b = up.shape();
    if (a.size() < 2 || b.size() < 2 || a[0] != b[1] || a[0] == 0 || elementCount(b, 2, b.size()) != 1)
        throw Error(fmt::format("A is [rank, in] and B is [out, rank], but they are {} and {}",
                                formatShape(a), formatShape(b)));
    return a[0];
}

TensorPtr LowRankChange::values() const
{
    return reshaped(matrixProduct(left, right), shape);
}

LowRankChange lowRankChange(const TensorPtr &down, const TensorPtr &up, const TensorPtr &scale,
                            bool isTransposed)
{
    const std::int64_t rank = rankOfHalves(*down, *up);
    const std::int64_t inputs = elementCount(down->shape(), 1, down->rank());
    const std::int64_t outputs = up->shape()[0];
    const TensorPtr a = reshaped(widened(down), {rank, inputs});
    const TensorPtr b = reshaped(widened(up), {outputs, rank});
    const Tensors halves = widenedAlike({a, b});
    const TensorPtr scaled = elementWise(Function::Multiply, {halves[1], cast(scale, halves[1]->dtype())});
    if (isTransposed)
        return {permuted(halves[0], {1, 0}), permutedEarly(scaled, {1, 0}), {inputs, outputs}};
    return {scaled, halves[0], withSizes(down->shape(), 0, 1, {outputs})};
}

TensorPtr withChanges(const TensorPtr &base, const std::vector<LowRankChange> &changes)
{
    // A sum of products is one product of a higher rank.
    Tensors lefts;
    Tensors rights;
    for (const LowRankChange &change : changes) {
        lefts.push_back(change.left);
        rights.push_back(change.right);
    }
    return plusProduct(base, concatenated(widenedAlike(lefts), 1), concatenated(widenedAlike(rights), 0));
}

TensorPtr normsAlong(const TensorPtr &weight, std::size_t axis)
{
    Shape shape(weight->rank(), 1);
    const std::size_t kept = resolveAxis(static_cast<std::int64_t>(axis), shape.size());
    shape[kept] = weight->shape()[kept];
    return normsOf(weight, shape);
}

TensorPtr magnitudeFactors(const TensorPtr &weight, const TensorPtr &magnitude, std::size_t axis)
{
    const TensorPtr norms = normsAlong(weight, axis);
    if (magnitude->count() != norms->count()) {
        throw Error(fmt::format("{} does not hold a magnitude for each position along axis {} of {}",
                                formatShape(magnitude->shape()), axis, formatShape(weight->shape())));
    }
    return elementWise(Function::Divide, {reshaped(widened(magnitude), norms->shape()), norms});
}

} // namespace tensorgraft
