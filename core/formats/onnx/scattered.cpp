#include "core/formats/onnx/scattered.h"

#include "core/tensor/stored.h"

#include <fmt/core.h>

#include <cstring>

namespace tensorgraft::onnx {
namespace {

class ScatteredTensor final : public Tensor {
public:
    ScatteredTensor(TensorPtr values, TensorPtr indices, Shape shape)
        : Tensor(values->dtype(), std::move(shape)), m_values(std::move(values)),
          m_indices(std::move(indices)), m_limits(m_indices->rank() == 1 ? Shape{count()} : this->shape())
    {
    }

    std::string storedAs() const override { return "sparse"; }

private:
    std::int64_t positionOf(const std::int64_t *index) const
    {
        std::int64_t position = 0;
        for (const std::int64_t limit : m_limits) {
            if (*index < 0 || *index >= limit)
                throw Error(fmt::format("the index {} lies outside the sparse {}", *index, describe(*this)));
            position = position * limit + *index++;
        }
        return position;
    }

    /// Passes over all the indices, so that their order does not matter.
    void readElements(std::int64_t first, std::int64_t wanted, std::byte *out,
                      const Context &context) const override
    {
        constexpr std::int64_t step = 1 << 14;
        const std::int64_t width = elementBytes(dtype());
        const std::int64_t axes = std::ssize(m_limits);
        std::memset(out, 0, wanted * width);
        for (std::int64_t start = 0; start < m_values->count(); start += step) {
            const std::int64_t entries = std::min(step, m_values->count() - start);
            const Buffer indices = m_indices->read(start * axes, entries * axes, context);
            const Buffer values = m_values->read(start, entries, context);
            for (std::int64_t i = 0; i < entries; ++i) {
                const std::int64_t at = positionOf(indices.as<std::int64_t>().data() + i * axes) - first;
                if (at >= 0 && at < wanted)
                    std::memcpy(out + at * width, values.data() + i * width, width);
            }
        }
    }

    TensorPtr m_values;
    TensorPtr m_indices;
    Shape m_limits;
};

} // namespace

TensorPtr scattered(TensorPtr values, TensorPtr indices, Shape shape)
{
    if (values->dtype() == DType::Opaque)
        return shapeOnlyTensor(DType::Opaque, std::move(shape), "its values are not numbers", "sparse");
    const std::int64_t count = values->count();
    if (indices->dtype() != DType::Int64 ||
        (indices->shape() != Shape{count} && indices->shape() != Shape{count, std::ssize(shape)})) {
        throw Error(fmt::format("a sparse tensor of shape {} has {} values, but its indices are {}",
                                formatShape(shape), count, describe(*indices)));
    }
    return std::make_shared<ScatteredTensor>(std::move(values), std::move(indices), std::move(shape));
}

} // namespace tensorgraft::onnx
