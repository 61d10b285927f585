#include "core/ops/truncated_svd.h"

#include "core/ops/alias.h"
#include "core/ops/element_wise.h"
#include "core/ops/kept_result.h"
#include "core/ops/subspace_iteration.h"
#include "core/tensor/cast.h"

#include <cstring>

namespace tensorgraft {
namespace {

/// What both factors share.
class Decomposition {
public:
    Decomposition(TensorPtr matrix, std::int64_t rank, std::uint64_t seed)
        : m_matrix(std::move(matrix)), m_rank(rank), m_seed(seed)
    {
    }

    std::shared_ptr<const Approximation> made(const Context &context) const
    {
        return m_kept.get(context, [this](const Context &listening) {
            Approximation approximation = approximate(*m_matrix, m_rank, m_seed, listening);
            const std::scoped_lock lock(m_mutex);
            m_truncation = approximation.truncation;
            return approximation;
        });
    }

    std::optional<Truncation> truncation() const
    {
        const std::scoped_lock lock(m_mutex);
        return m_truncation;
    }

private:
    TensorPtr m_matrix;
    std::int64_t m_rank;
    std::uint64_t m_seed;
    KeptResult<Approximation> m_kept;
    mutable std::mutex m_mutex;
    mutable std::optional<Truncation> m_truncation;
};

class SvdFactor final : public Tensor {
public:
    using Side = std::vector<float> Approximation::*;

    SvdFactor(Shape shape, std::shared_ptr<const Decomposition> decomposition, Side side, bool hasData)
        : Tensor(DType::Float32, std::move(shape)), m_decomposition(std::move(decomposition)), m_side(side),
          m_hasData(hasData)
    {
    }

    bool hasData() const override { return m_hasData; }
    const std::shared_ptr<const Decomposition> &decomposition() const { return m_decomposition; }

private:
    void readElements(std::int64_t first, std::int64_t count, std::byte *out,
                      const Context &context) const override
    {
        const std::shared_ptr<const Approximation> made = m_decomposition->made(context);
        std::memcpy(out, ((*made).*m_side).data() + first, bytesOf(dtype(), count));
    }

    std::shared_ptr<const Decomposition> m_decomposition;
    Side m_side;
    bool m_hasData;
};

class MarkedFactor final : public Alias {
public:
    MarkedFactor(const TensorPtr &view, std::shared_ptr<const Decomposition> decomposition)
        : Alias(view), m_decomposition(std::move(decomposition))
    {
    }

    std::optional<Truncation> truncation() const { return m_decomposition->truncation(); }

private:
    std::shared_ptr<const Decomposition> m_decomposition;
};

} // namespace

SvdFactors truncatedSvd(const TensorPtr &matrix, std::int64_t rank, std::uint64_t seed)
{
    leaveRoomForLibTorch();
    const auto shared =
        std::make_shared<const Decomposition>(cast(widened(matrix), DType::Float32), rank, seed);
    const auto factor = [&](Shape shape, SvdFactor::Side side) {
        return std::make_shared<SvdFactor>(std::move(shape), shared, side, matrix->hasData());
    };
    return {factor({matrix->shape().at(0), rank}, &Approximation::left),
            factor({rank, matrix->shape().at(1)}, &Approximation::right)};
}

TensorPtr markedAsFactor(const TensorPtr &view, const SvdFactors &factors)
{
    return std::make_shared<MarkedFactor>(view,
                                          dynamic_cast<const SvdFactor &>(*factors.left).decomposition());
}

std::optional<Truncation> truncationOf(const Tensor &factor)
{
    const auto *marked = dynamic_cast<const MarkedFactor *>(&factor);
    return marked ? marked->truncation() : std::nullopt;
}

} // namespace tensorgraft
