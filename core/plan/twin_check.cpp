#include "core/plan/twin_check.h"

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
        const Buffer a = m_a == m_tensor ? Buffer() : m_a->read(first, count, context);
        const Buffer b = m_b->read(first, count, context);
        if (std::memcmp(m_a == m_tensor ? out : a.data(), b.data(), b.size()) != 0)
            context.tell(m_problem);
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
