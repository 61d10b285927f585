#include "core/model/encodings/finders.h"
#include "core/ops/element_wise.h"
#include "core/ops/rounded.h"
#include "core/ops/weight_norm.h"
#include "core/tensor/views.h"

#include <fmt/core.h>

#include <cmath>
#include <numeric>

namespace tensorgraft::encodings {
namespace {

using Vector = std::vector<double>;

/// The weight as a matrix whose rows lie along one axis.
struct Reading {
    double sigma;
    /// How far `u` and `v` are from singular vectors of it: one less a cosine.
    double miss;
};

double dot(const Vector &a, const Vector &b)
{
    return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

Reading readingAlong(const Tensor &weight, std::size_t axis, const Vector &u, const Vector &v,
                     const Context &context)
{
    Vector fromV(u.size());
    Vector fromU(v.size());
    forEachAlong(weight, axis, 0, weight.count(), context,
                 [&](std::int64_t row, std::int64_t column, double value) {
                     fromV[row] += value * v[column];
                     fromU[column] += value * u[row];
                 });
    const double sigma = dot(u, fromV);
    const double cosine =
        sigma / std::sqrt(std::min(dot(u, u) * dot(fromV, fromV), dot(v, v) * dot(fromU, fromU)));
    return {sigma, std::max(1 - cosine, 1e-6)};
}

/// A transposed convolution takes its rows along the second axis, and no key says what kind a layer is. Where
/// both have the length of `u`, power iteration has left `u` and `v` fitting only the right one.
double sigmaOf(const Tensor &weight, const std::vector<std::size_t> &axes, const Vector &u, const Vector &v,
               const Context &context)
{
    const Reading usual = readingAlong(weight, axes[0], u, v, context);
    if (axes.size() == 1)
        return usual.sigma;
    const Reading other = readingAlong(weight, axes[1], u, v, context);
    const auto beats = [](const Reading &a, const Reading &b) {
        return a.miss < 0.02 && 10 * a.miss < b.miss;
    };
    if (beats(other, usual))
        return other.sigma;
    if (weight.rank() > 2 && !beats(usual, other) &&
        std::abs(usual.sigma - other.sigma) > 1e-6 * std::abs(usual.sigma)) {
        context.problem("part", "the vectors of its spectral norm do not tell whether it is a transposed "
                                "convolution, and it is taken for an ordinary one; run the model once in "
                                "training mode before saving it");
    }
    return usual.sigma;
}

} // namespace

TensorPtr foldedSpectralNorm(const TensorPtr &weight, const TensorPtr &u, const TensorPtr &v)
{
    std::vector<std::size_t> axes;
    for (std::size_t axis = 0; axis < weight->rank() && (axis < 2 || axes.empty()); ++axis) {
        if (weight->shape()[axis] == u->count())
            axes.push_back(axis);
    }
    if (axes.empty() || u->rank() != 1 || weight->count() == 0 ||
        v->shape() != Shape{weight->count() / u->count()}) {
        throw Error(fmt::format("{} and {} are not the singular vectors of {}", formatShape(u->shape()),
                                formatShape(v->shape()), formatShape(weight->shape())));
    }
    const TensorPtr wide = widened(weight);
    const Tensors sources = {wide, widened(u), widened(v)};
    const auto make = [=](const Tile & /*tile*/, const Context &context) {
        const double sigma = sigmaOf(*wide, axes, readDoubles(*u, 0, u->count(), context),
                                     readDoubles(*v, 0, v->count(), context), context);
        Buffer result(elementBytes(wide->dtype()));
        castElements(reinterpret_cast<const std::byte *>(&sigma), DType::Float64, result.data(),
                     wide->dtype(), 1);
        return result;
    };
    const TensorPtr sigma = reshaped(tiledMatrix(wide->dtype(), {1, 1}, 1, 1, sources, make), {});
    return rounded(elementWise(Function::Divide, {wide, sigma}), weight->dtype());
}

} // namespace tensorgraft::encodings
