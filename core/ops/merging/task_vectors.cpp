#include "core/ops/merging/task_vectors.h"

#include "core/ops/merging/magnitudes.h"
#include "core/tensor/views.h"

#include <xxhash.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace tensorgraft::merging {
namespace {

std::int64_t rowLengthFor(const Tensor &tensor, Pruning pruning)
{
    return pruning == Pruning::ByRank && tensor.rank() > 0 ? std::max<std::int64_t>(tensor.shape().back(), 1)
                                                           : 1;
}

class TaskVectors final : public Merged {
public:
    TaskVectors(const Tensors &models, TaskMerge how)
        : Merged(models, rowLengthFor(*models[0], how.pruning), 8), m_how(std::move(how)),
          m_factors(m_how.vectors.size(), 1)
    {
    }

private:
    void measure(const Context &context) const override
    {
        if (m_how.pruning == Pruning::Smallest) {
            std::vector<std::int64_t> kept;
            for (const TaskVector &vector : m_how.vectors) {
                const auto share = static_cast<std::int64_t>(vector.density * static_cast<double>(count()));
                kept.push_back(vector.density > 0 ? std::max<std::int64_t>(share, 1) : count());
            }
            m_thresholds = findThresholds(*this, kept, context);
        }
        const auto isPruned = [](const TaskVector &vector) { return vector.density < 1; };
        if (m_how.rescale && m_how.pruning != Pruning::None && std::ranges::any_of(m_how.vectors, isPruned))
            measureFactors(context);
    }

    void measureFactors(const Context &context) const
    {
        const std::vector<double> norms = sumOverTiles(
            2 * m_factors.size(),
            [&](Range range, double *sums) {
                Scratch tiles(2, range.count);
                readModel(0, range.first, tiles[0], context);
                for (std::size_t at = 0; at < m_factors.size(); ++at) {
                    readChange(at + 1, range.first, tiles[0], tiles[1], context);
                    sums[2 * at] += sumOfMagnitudes(tiles[1]);
                    prune(at, range.first, tiles[1]);
                    sums[2 * at + 1] += sumOfMagnitudes(tiles[1]);
                }
            },
            context);
        // mergekit's limit, below which nothing is left to scale.
        constexpr double leastNorm = 1e-7;
        for (std::size_t at = 0; at < m_factors.size(); ++at)
            m_factors[at] =
                norms[2 * at + 1] < leastNorm ? 1 : static_cast<float>(norms[2 * at] / norms[2 * at + 1]);
    }

    void prune(std::size_t at, std::int64_t first, Floats changes) const
    {
        const TaskVector &vector = m_how.vectors[at];
        if (vector.density >= 1 || m_how.pruning == Pruning::None)
            return;
        const std::uint64_t place = at;
        const std::uint64_t stream = XXH64(&place, sizeof place, m_how.stream);
        if (vector.density <= 0) {
            std::ranges::fill(changes, 0);
        } else if (m_how.pruning == Pruning::Smallest) {
            m_thresholds[at].apply(changes, first);
        } else if (rowLength() == 1) {
            zeroAtRandom(changes, stream, first, static_cast<float>(vector.density), 0, nullptr);
        } else {
            Scratch ranks(1, changes.size());
            rankMagnitudes(changes, rowLength(), ranks[0]);
            zeroAtRandom(changes, stream, first, static_cast<float>(vector.density - vector.epsilon),
                         static_cast<float>(2 * vector.epsilon / static_cast<double>(rowLength() - 1)),
                         ranks[0].data());
        }
    }

    void mergeTile(std::int64_t first, Floats out, const Context &context) const override
    {
        const std::size_t sums = m_how.electsSigns ? 4 : 1;
        Scratch tiles(sums + 1, out.size());
        const Floats changes = tiles[sums];
        std::fill_n(tiles[0].data(), sums * out.size(), 0.0F);
        const Votes votes = m_how.electsSigns
                                ? Votes{tiles[0].data(), tiles[1].data(), tiles[2].data(), tiles[3].data()}
                                : Votes{};
        readModel(0, first, out, context);
        double weights = 0;
        for (std::size_t at = 0; at < m_how.vectors.size(); ++at) {
            const auto weight = static_cast<float>(m_how.vectors[at].weight);
            weights += m_how.vectors[at].weight;
            readChange(at + 1, first, out, changes, context);
            prune(at, first, changes);
            if (m_how.electsSigns)
                vote(votes, changes, m_factors[at], weight);
            else
                blend(tiles[0], 1, changes, m_factors[at] * weight);
        }
        const double divisor = m_how.normalize && std::abs(weights) >= 1e-8 ? weights : 1;
        if (m_how.electsSigns)
            addElected(out, votes, m_how.normalize, static_cast<float>(m_how.lambda));
        else
            blend(out, 1, tiles[0], static_cast<float>(m_how.lambda / divisor));
    }

    TaskMerge m_how;
    mutable std::vector<Threshold> m_thresholds;
    mutable std::vector<float> m_factors;
};

} // namespace

TensorPtr withTaskVectors(const Tensors &models, TaskMerge how)
{
    const std::size_t rank = models[0]->rank();
    if (how.pruning != Pruning::ByRank || rank <= 2)
        return std::make_shared<TaskVectors>(models, std::move(how));
    // mergekit ranks along the second axis.
    std::vector<std::size_t> order(rank);
    std::iota(order.begin(), order.end(), 0);
    std::swap(order[1], order.back());
    Tensors turned;
    for (const TensorPtr &model : models)
        turned.push_back(permuted(model, order));
    return permuted(std::make_shared<TaskVectors>(turned, std::move(how)), order);
}

} // namespace tensorgraft::merging
