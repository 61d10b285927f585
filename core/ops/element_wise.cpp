#include "core/ops/element_wise.h"

#include "core/compute/compute.h"
#include "core/ops/generated.h"
#include "core/ops/parts.h"
#include "core/ops/permutable.h"
#include "core/ops/rounded.h"
#include "core/tensor/cast.h"
#include "core/tensor/views.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>

namespace tensorgraft {
namespace {

template <typename Number>
bool losesFiniteness(const compute::Task &task, const Buffer &result)
{
    const auto *values = reinterpret_cast<const Number *>(result.data());
    for (std::int64_t i = 0, count = task.shape[0]; i < count; ++i) {
        const auto isFinite = [i](const compute::Array &operand) {
            return std::isfinite(
                reinterpret_cast<const Number *>(operand.data)[operand.shape.empty() ? 0 : i]);
        };
        if (!std::isfinite(values[i]) && std::ranges::all_of(task.inputs, isFinite))
            return true;
    }
    return false;
}

class ElementWise final : public Permutable {
public:
    ElementWise(Function function, Tensors operands, const Shape &shape)
        : Permutable(operands[0]->dtype(), shape), m_function(function), m_operands(std::move(operands)),
          m_spread(m_operands)
    {
        for (std::size_t i = 0; i < m_spread.size(); ++i) {
            if (i == 0 || m_spread[i]->count() != 1)
                m_spread[i] = broadcast(m_spread[i], shape);
        }
    }

    bool hasData() const override { return std::ranges::all_of(m_operands, &Tensor::hasData); }

    TensorPtr withAxesIn(const std::vector<std::size_t> &order) const override
    {
        Tensors operands = m_operands;
        for (TensorPtr &operand : operands) {
            const Shape aligned = withSizes(operand->shape(), 0, 0, Shape(rank() - operand->rank(), 1));
            operand = permutedEarly(reshaped(operand, aligned), order);
        }
        return elementWise(m_function, operands);
    }

private:
    void readElements(std::int64_t first, std::int64_t count, std::byte *out,
                      const Context &context) const override
    {
        // In one read, which is what a transposed operand needs, and costs no memory here.
        m_spread[0]->read(first, count, out, context);
        for (std::int64_t done = 0; done < count; done += pieceElements) {
            const std::int64_t length = std::min(pieceElements, count - done);
            std::byte *piece = out + bytesOf(dtype(), done);
            if (m_spread.size() == 1)
                update(piece, length, {}, context);
            for (std::size_t i = 1; i < m_spread.size(); ++i) {
                const bool isNumber = m_spread[i]->count() == 1;
                const Buffer next = isNumber ? m_spread[i]->readAll(context)
                                             : m_spread[i]->read(first + done, length, context);
                update(piece, length, {{dtype(), isNumber ? Shape() : Shape{length}, next.data()}}, context);
            }
        }
    }

    void update(std::byte *piece, std::int64_t length, std::vector<compute::Array> operands,
                const Context &context) const
    {
        operands.insert(operands.begin(), {dtype(), {length}, piece});
        const compute::Task task{m_function, std::move(operands), {length}};
        Buffer result(bytesOf(dtype(), length));
        compute::run(task, result.data(), context);
        if (dtype() == DType::Float64 ? losesFiniteness<double>(task, result)
                                      : losesFiniteness<float>(task, result))
            context.problem("values", "the arithmetic turns some finite values into infinity or NaN");
        std::memcpy(piece, result.data(), result.size());
    }

    Function m_function;
    Tensors m_operands;
    /// The same with the result's shape, apart from single numbers after the first.
    Tensors m_spread;
};

} // namespace

TensorPtr widened(const TensorPtr &tensor)
{
    if (!isFloating(tensor->dtype())) {
        throw Error(fmt::format("arithmetic needs real floating values, and these are {}{}",
                                dtypeName(tensor->dtype()),
                                isReal(tensor->dtype()) ? "; cast them first" : ""));
    }
    return cast(unrounded(tensor), tensor->dtype() == DType::Float64 ? DType::Float64 : DType::Float32);
}

Tensors widenedAlike(const Tensors &tensors)
{
    Tensors wide;
    for (const TensorPtr &tensor : tensors)
        wide.push_back(widened(tensor));
    if (std::ranges::count(wide, DType::Float64, &Tensor::dtype) > 0) {
        for (TensorPtr &tensor : wide)
            tensor = cast(tensor, DType::Float64);
    }
    return wide;
}

TensorPtr elementWise(Function function, const Tensors &operands)
{
    Shape shape;
    for (const TensorPtr &operand : operands)
        shape = broadcastShape(shape, operand->shape());
    return std::make_shared<ElementWise>(function, widenedAlike(operands), shape);
}

TensorPtr elementWise(Function function, const TensorPtr &tensor, double number)
{
    return elementWise(function, {tensor, constantTensor(widened(tensor)->dtype(), {}, number)});
}

} // namespace tensorgraft
