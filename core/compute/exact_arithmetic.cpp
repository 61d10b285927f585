#include "core/compute/exact_arithmetic.h"

#include <cstring>
#include <functional>

namespace tensorgraft::compute {
namespace {

template <typename Number, typename Operation>
void applyToAll(const Task &task, std::byte *out, Operation operation)
{
    using Lanes [[gnu::vector_size(16)]] = Number;
    const Array &a = task.inputs.front();
    const Array &b = task.inputs.back();
    const auto applyFrom = [&]<typename Group>(std::int64_t at, std::int64_t end, Group right) {
        constexpr std::int64_t width = sizeof(Group);
        const std::byte *as = a.data;
        const std::byte *bs = b.shape.empty() ? nullptr : b.data;
        for (Group left{}; at + width <= end; at += width) {
            std::memcpy(&left, as + at, width);
            if (bs)
                std::memcpy(&right, bs + at, width);
            const Group result = operation(left, right);
            std::memcpy(out + at, &result, width);
        }
        return at;
    };
    const Number number = *reinterpret_cast<const Number *>(b.data);
    Lanes numbers = {};
    for (std::size_t lane = 0; lane < sizeof(Lanes) / sizeof(Number); ++lane)
        numbers[lane] = number;
    const std::int64_t length = bytesOf(a.dtype, elementCount(task.shape));
    applyFrom(applyFrom(0, length, numbers), length, number);
}

template <typename Number>
void runAs(const Task &task, std::byte *out)
{
    switch (task.function) {
    case Function::Add: return applyToAll<Number>(task, out, std::plus());
    case Function::Subtract: return applyToAll<Number>(task, out, std::minus());
    case Function::Multiply: return applyToAll<Number>(task, out, std::multiplies());
    case Function::Divide: return applyToAll<Number>(task, out, std::divides());
    default: return applyToAll<Number>(task, out, [](auto a, auto /*b*/) { return -a; });
    }
}

} // namespace

bool isExact(Function function)
{
    using enum Function;
    return function == Add || function == Subtract || function == Multiply || function == Divide ||
           function == Negate;
}

void runExactly(const Task &task, std::byte *out)
{
    (task.inputs.front().dtype == DType::Float64 ? runAs<double> : runAs<float>)(task, out);
}

} // namespace tensorgraft::compute
