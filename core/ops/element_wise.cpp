#include "core/ops/element_wise.h"

#include "core/compute/exact_arithmetic.h"
#include "core/ops/checked_compute.h"
#include "core/ops/generated.h"
#include "core/ops/parts.h"
#include "core/ops/rounded.h"
#include "core/tensor/cast.h"
#include "core/tensor/derived.h"
#include "core/tensor/views.h"
#include "core/tensor/zeros.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>

namespace tensorgraft {
namespace {

/// Whether the exact result of some element is not zero.
template <typename Number>
bool hasExactValue(const compute::Task &task)
{
    const auto *as = reinterpret_cast<const Number *>(task.inputs.front().data);
    const auto *bs = reinterpret_cast<const Number *>(task.inputs.back().data);
    for (std::int64_t i = 0; i < task.shape[0]; ++i) {
        const Number b = bs[task.inputs.back().shape.empty() ? 0 : i];
        if (std::isfinite(b) && (task.function == Function::Exp || (as[i] != 0 && b != 0)))
            return true;
    }
    return false;
}

/// The operands with the result's shape, apart from single numbers after the first.
Tensors spreadOver(Tensors operands, const Shape &shape)
{
    for (std::size_t i = 0; i < operands.size(); ++i) {
        if (i == 0 || operands[i]->count() != 1)
            operands[i] = broadcast(operands[i], shape);
    }
    return operands;
}

Derived::Effort effortOf(Function function, const Tensors &operands)
{
    if (!compute::isExact(function)) {
        leaveRoomForLibTorch();
        return {.cost = 4, .grainBytes = 16 << 10};
    }
    const bool holdsPiece = operands.size() > 1 && operands.back()->count() != 1;
    return {.cost = static_cast<double>(std::max<std::size_t>(operands.size() - 1, 1)),
            .heldBytes = holdsPiece ? pieceBytes : 0};
}

class ElementWise final : public Derived {
public:
    ElementWise(Function function, Tensors operands, const Shape &shape)
        : Derived(operands[0]->dtype(), shape, spreadOver(operands, shape), effortOf(function, operands)),
          m_function(function), m_operands(std::move(operands))
    {
        // The first is read straight into the result.
        for (const TensorPtr &operand : inputs())
            m_readsAtOnce.push_back(
                passLargeReads(*operand, m_readsAtOnce.empty() ? 0 : elementBytes(dtype())));
    }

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
    void evaluate(std::int64_t first, std::int64_t count, std::byte *out,
                  const Context &context) const override
    {
        // A whole chain then runs on each piece while that is in the cache.
        const bool isPiecewise = compute::isExact(m_function) && std::ranges::count(m_readsAtOnce, true) == 0;
        const std::int64_t step = isPiecewise ? pieceBytes / elementBytes(dtype()) : count;
        for (std::int64_t done = 0; done < count; done += step)
            evaluatePiece(first + done, std::min(step, count - done), out + bytesOf(dtype(), done), context);
    }

    void evaluatePiece(std::int64_t first, std::int64_t count, std::byte *out, const Context &context) const
    {
        input()->read(first, count, out, context);
        bool underflows = inputs().size() == 1 && update(out, count, {}, context);
        for (std::size_t i = 1; i < inputs().size(); ++i) {
            const Tensor &operand = *inputs()[i];
            if (operand.count() == 1) {
                underflows |= update(out, count, {dtype(), {}, operand.readAll(context).data()}, context);
                continue;
            }
            const std::int64_t step = m_readsAtOnce[i] ? count : pieceBytes / elementBytes(dtype());
            for (std::int64_t done = 0; done < count; done += step) {
                const std::int64_t length = std::min(step, count - done);
                const Buffer next = operand.read(first + done, length, context);
                underflows |=
                    update(out + bytesOf(dtype(), done), length, {dtype(), {length}, next.data()}, context);
            }
        }
        if (underflows && m_zeros.isSuspect(out, dtype(), count) &&
            m_zeros.isZeroEverywhere(*this, std::bind_front(&ElementWise::evaluate, this), context)) {
            context.problem("values",
                            fmt::format("the arithmetic turns every value to zero, since they get too small "
                                        "for {}; check the op's arguments",
                                        dtypeName(dtype())));
        }
    }

    /// `second` has no data for a function of one operand. Returns whether a piece underflowed as a whole.
    bool update(std::byte *values, std::int64_t count, const compute::Array &second,
                const Context &context) const
    {
        const bool mayUnderflow =
            context.onDiagnostic && (m_function == Function::Multiply || m_function == Function::Divide ||
                                     m_function == Function::Exp);
        const std::int64_t step = compute::isExact(m_function) ? cachedElements : pieceElements;
        Buffer result(bytesOf(dtype(), std::min(step, count)));
        bool underflows = false;
        for (std::int64_t done = 0; done < count; done += step) {
            const std::int64_t length = std::min(step, count - done);
            std::byte *piece = values + bytesOf(dtype(), done);
            compute::Task task{m_function, {{dtype(), {length}, piece}}, {length}};
            if (second.data) {
                task.inputs.push_back(
                    second.shape.empty()
                        ? second
                        : compute::Array{dtype(), {length}, second.data + bytesOf(dtype(), done)});
            }
            computeChecked(task, result.data(), context);
            if (mayUnderflow && !underflows && areAllZero(result.data(), dtype(), length) &&
                (m_function == Function::Exp || !areAllZero(piece, dtype(), length)))
                underflows = (dtype() == DType::Float64 ? hasExactValue<double> : hasExactValue<float>)(task);
            std::memcpy(piece, result.data(), bytesOf(dtype(), length));
        }
        return underflows;
    }

    /// So few stay in the cache while they are computed, checked and copied.
    static constexpr std::int64_t cachedElements = 1 << 14;

    Function m_function;
    Tensors m_operands;
    std::vector<bool> m_readsAtOnce;
    ZeroWatch m_zeros;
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
    const DType dtype = widened(tensor)->dtype();
    // A factor that the dtype rounds to zero would pass for one that is meant to be zero.
    if (function == Function::Multiply && number != 0 && dtype == DType::Float32 &&
        static_cast<float>(number) == 0)
        throw Error(fmt::format("{} cannot hold {}", dtypeName(dtype), number));
    return elementWise(function, {tensor, constantTensor(dtype, {}, number)});
}

} // namespace tensorgraft
