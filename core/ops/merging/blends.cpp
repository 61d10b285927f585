#include "core/ops/merging/blends.h"

#include "core/ops/element_wise.h"
#include "core/ops/merging/merged.h"

#include <algorithm>
#include <cmath>

namespace tensorgraft::merging {
namespace {

class WeightedSum : public Merged {
public:
    WeightedSum(const Tensors &models, std::vector<double> weights, std::int64_t tilesHeld = 1)
        : Merged(models, 1, tilesHeld), m_weights(std::move(weights))
    {
    }

protected:
    /// For measure().
    void setWeights(std::vector<double> weights) const { m_weights = std::move(weights); }

private:
    void mergeTile(std::int64_t first, Floats out, const Context &context) const final
    {
        Scratch next(1, out.size());
        readModel(0, first, out, context);
        for (std::size_t model = 1; model < modelCount(); ++model) {
            readModel(model, first, next[0], context);
            blend(out, model == 1 ? static_cast<float>(m_weights[0]) : 1, next[0],
                  static_cast<float>(m_weights[model]));
        }
    }

    mutable std::vector<double> m_weights;
};

class Slerp final : public WeightedSum {
public:
    Slerp(const Tensors &ends, double t) : WeightedSum(ends, {1 - t, t}, 2), m_t(t) {}

private:
    void measure(const Context &context) const override
    {
        const std::vector<double> dots = sumOverTiles(
            3,
            [&](Range range, double *sums) {
                Scratch ends(2, range.count);
                readModel(0, range.first, ends[0], context);
                readModel(1, range.first, ends[1], context);
                sums[0] += dotProduct(ends[0], ends[0]);
                sums[1] += dotProduct(ends[1], ends[1]);
                sums[2] += dotProduct(ends[0], ends[1]);
            },
            context);
        // The limits are mergekit's: a shorter vector has no direction, and a flatter arc is a line.
        const auto length = [](double square) { return std::sqrt(square) > 1e-8 ? std::sqrt(square) : 1; };
        const double cosine = dots[2] / (length(dots[0]) * length(dots[1]));
        if (std::abs(cosine) > 0.9995)
            return;
        const double angle = std::acos(cosine);
        setWeights({std::sin((1 - m_t) * angle) / std::sin(angle), std::sin(m_t * angle) / std::sin(angle)});
    }

    double m_t;
};

/// Reads the base into tile 0, and what each other model adds to it into the next.
Scratch readChanges(const Merged &merged, std::size_t models, Range range, const Context &context)
{
    Scratch tiles(models, range.count);
    merged.readModel(0, range.first, tiles[0], context);
    for (std::size_t model = 1; model < models; ++model)
        merged.readChange(model, range.first, tiles[0], tiles[model], context);
    return tiles;
}

/// Adds to the upper triangle of the `tuned` by `tuned` products of the changes.
void addProducts(Scratch &tiles, std::size_t tuned, std::size_t start, std::size_t length, double *products)
{
    for (std::size_t a = 0; a < tuned; ++a) {
        for (std::size_t b = a; b < tuned; ++b)
            products[a * tuned + b] +=
                dotProduct(tiles[a + 1].subspan(start, length), tiles[b + 1].subspan(start, length));
    }
}

/// How far to go from the base to the mean of the others. The guards against zero are mergekit's.
double stockRatio(const std::vector<double> &products, std::size_t tuned)
{
    double cosines = 0;
    for (std::size_t a = 0; a < tuned; ++a) {
        for (std::size_t b = a + 1; b < tuned; ++b) {
            const double lengths = std::sqrt(products[a * tuned + a] * products[b * tuned + b]);
            cosines += std::clamp(products[a * tuned + b] / std::max(lengths, 1e-6), -1.0, 1.0);
        }
    }
    const auto count = static_cast<double>(tuned);
    const double cosine = cosines / (count * (count - 1) / 2);
    const double divisor = 1 + (count - 1) * cosine;
    return std::abs(divisor) < 1e-6 ? 0 : count * cosine / divisor;
}

/// In changes, which stay small where opposed models make the ratio large.
class Stock final : public Merged {
public:
    Stock(const Tensors &models, bool byRow)
        : Merged(models,
                 byRow && models[0]->rank() > 0 ? std::max<std::int64_t>(models[0]->shape().back(), 1) : 1,
                 std::ssize(models)),
          m_tuned(models.size() - 1), m_byRow(byRow)
    {
    }

private:
    void measure(const Context &context) const override
    {
        if (m_byRow)
            return;
        m_ratio = stockRatio(sumOverTiles(
                                 m_tuned * m_tuned,
                                 [&](Range range, double *sums) {
                                     Scratch tiles = readChanges(*this, modelCount(), range, context);
                                     addProducts(tiles, m_tuned, 0, range.count, sums);
                                 },
                                 context),
                             m_tuned);
    }

    void mergeTile(std::int64_t first, Floats out, const Context &context) const override
    {
        Scratch tiles = readChanges(*this, modelCount(), {first, std::ssize(out)}, context);
        std::ranges::copy(tiles[0], out.begin());
        const std::size_t length = m_byRow ? rowLength() : out.size();
        for (std::size_t start = 0; start < out.size(); start += length) {
            std::vector<double> products(m_byRow ? m_tuned * m_tuned : 0);
            if (m_byRow)
                addProducts(tiles, m_tuned, start, length, products.data());
            const double ratio = m_byRow ? stockRatio(products, m_tuned) : m_ratio;
            for (std::size_t model = 1; model <= m_tuned; ++model)
                blend(out.subspan(start, length), 1, tiles[model].subspan(start, length),
                      static_cast<float>(ratio / static_cast<double>(m_tuned)));
        }
    }

    std::size_t m_tuned;
    bool m_byRow;
    mutable double m_ratio = 0;
};

} // namespace

TensorPtr weightedSum(const Tensors &models, const std::vector<double> &weights)
{
    if (models.size() == 1)
        return elementWise(Function::Multiply, models[0], weights[0]);
    return std::make_shared<WeightedSum>(models, weights);
}

TensorPtr slerp(const TensorPtr &from, const TensorPtr &to, double t)
{
    return std::make_shared<Slerp>(Tensors{from, to}, t);
}

TensorPtr modelStock(const Tensors &models, bool byRow)
{
    return std::make_shared<Stock>(models, byRow);
}

} // namespace tensorgraft::merging
