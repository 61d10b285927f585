#include "core/ops/twin_check.h"

#include <cstring>

namespace tensorgraft {
namespace {

class CheckedTensor final : public Tensor {
public:
    CheckedTensor(TensorPtr tensor, TensorPtr a, TensorPtr b, Diagnostic problem)
        : Tensor(tensor->dtype(), tensor->shape()), m_tensor(std::move(tensor)), m_a(std::move(a)),
          m_b(std::move(b)), m_problem(std::move(problem))
    {
    }

    std::int64_t efficientReadCount() const override
    {
        return std::max(m_tensor->efficientReadCount(), m_b->efficientReadCount());
    }

private:
    void readElements(std::int64_t first, std::int64_t count, std::byte *out,
                      const Context &context) const override
    {
        m_tensor->read(first, count, out, context);
        if (m_a == m_tensor) {
            const Buffer b = m_b->read(first, count, context);
            if (std::memcmp(out, b.data(), b.size()) != 0)
                context.tell(m_problem);
            return;
        }
        constexpr std::int64_t step = 1 << 20;
        const std::int64_t end = twinPosition(first + count);
        for (std::int64_t at = twinPosition(first); at < end; at += step) {
            const Buffer a = m_a->read(at, std::min(step, end - at), context);
            const Buffer b = m_b->read(at, std::min(step, end - at), context);
            if (std::memcmp(a.data(), b.data(), b.size()) != 0)
                context.tell(m_problem);
        }
    }

    /// The twins may be longer, as decoded values are than packed ones.
    std::int64_t twinPosition(std::int64_t position) const
    {
        const long double share = static_cast<long double>(position) / static_cast<long double>(count());
        return m_a->count() == count()
                   ? position
                   : static_cast<std::int64_t>(share * static_cast<long double>(m_a->count()));
    }

    TensorPtr m_tensor;
    TensorPtr m_a;
    TensorPtr m_b;
    Diagnostic m_problem;
};

} // namespace

bool areComparable(const Tensor &a, const Tensor &b)
{
    return a.dtype() == b.dtype() && a.shape() == b.shape() && a.hasData() && b.hasData();
}

TensorPtr checkingTwins(TensorPtr tensor, TensorPtr a, TensorPtr b, Diagnostic problem)
{
    if (a == b)
        return tensor;
    return std::make_shared<CheckedTensor>(std::move(tensor), std::move(a), std::move(b), std::move(problem));
}

} // namespace tensorgraft
