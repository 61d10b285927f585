#include "core/ops/checked_compute.h"

#include "core/compute/compute.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace tensorgraft {
namespace {

using compute::Function;

/// From the best to the worst.
enum class Health : std::uint8_t { Finite, Infinite, NotANumber };

template <typename Number>
bool areAllFinite(const Number *values, std::int64_t count)
{
    using Lanes [[gnu::vector_size(16)]] = Number;
    constexpr std::int64_t lanes = sizeof(Lanes) / sizeof(Number);
    // Zero times a value is zero, unless the value is not finite.
    auto failed = Lanes{} != Lanes{};
    std::int64_t at = 0;
    for (Lanes group{}; at + lanes <= count; at += lanes) {
        std::memcpy(&group, values + at, sizeof group);
        failed |= group * 0 != 0;
    }
    for (std::int64_t lane = 0; lane < lanes; ++lane) {
        if (failed[lane] != 0)
            return false;
    }
    return std::all_of(values + at, values + count, [](Number value) { return std::isfinite(value); });
}

/// Of each line along the middle axis of [outer, size, inner], the worst.
template <typename Number>
std::vector<Health> healthOfLines(const std::byte *bytes, std::int64_t outer, std::int64_t size,
                                  std::int64_t inner)
{
    const auto *values = reinterpret_cast<const Number *>(bytes);
    std::vector<Health> worst(outer * inner, Health::Finite);
    for (std::int64_t i = 0; i < outer * size * inner; ++i) {
        if (!std::isfinite(values[i])) {
            Health &line = worst[i / (size * inner) * inner + i % inner];
            line = std::max(line, std::isnan(values[i]) ? Health::NotANumber : Health::Infinite);
        }
    }
    return worst;
}

/// Whether an element of the result is worse than every element that it is made of.
template <typename Number>
bool worsens(const compute::Task &task, const std::byte *out)
{
    const std::int64_t count = elementCount(task.shape);
    if (areAllFinite(reinterpret_cast<const Number *>(out), count))
        return false;
    const std::vector<Health> made = healthOfLines<Number>(out, count, 1, 1);
    const auto anyIsWorse = [&](const auto &sourceOf) {
        for (std::int64_t i = 0; i < count; ++i) {
            if (made[i] > sourceOf(i))
                return true;
        }
        return false;
    };
    const compute::Array &a = task.inputs.front();
    const compute::Array &b = task.inputs.back();
    switch (task.function) {
    case Function::SumMiddleAxis: {
        const auto terms = healthOfLines<Number>(a.data, a.shape[0], a.shape[1], a.shape[2]);
        return anyIsWorse([&](std::int64_t i) { return terms[i]; });
    }
    case Function::MatrixProduct: {
        const auto rows = healthOfLines<Number>(a.data, a.shape[0], a.shape[1], 1);
        const auto columns = healthOfLines<Number>(b.data, 1, b.shape[0], b.shape[1]);
        return anyIsWorse(
            [&](std::int64_t i) { return std::max(rows[i / b.shape[1]], columns[i % b.shape[1]]); });
    }
    case Function::PseudoInverse:
    case Function::Interpolate: {
        const std::int64_t planes = task.function == Function::Interpolate ? a.shape[0] : 1;
        const auto sources = healthOfLines<Number>(a.data, planes, elementCount(a.shape) / planes, 1);
        return anyIsWorse([&](std::int64_t i) { return sources[i / (count / planes)]; });
    }
    default: {
        const auto as = healthOfLines<Number>(a.data, count, 1, 1);
        const auto bs = healthOfLines<Number>(b.data, elementCount(b.shape), 1, 1);
        return anyIsWorse([&](std::int64_t i) { return std::max(as[i], bs[b.shape.empty() ? 0 : i]); });
    }
    }
}

} // namespace

void computeChecked(const compute::Task &task, std::byte *out, const Context &context)
{
    compute::run(task, out, context);
    if (context.onDiagnostic &&
        (task.inputs.front().dtype == DType::Float64 ? worsens<double> : worsens<float>)(task, out))
        reportNotFinite(context);
}

bool isFinite(const compute::Array &array)
{
    const std::int64_t count = elementCount(array.shape);
    return array.dtype == DType::Float64 ? areAllFinite(reinterpret_cast<const double *>(array.data), count)
                                         : areAllFinite(reinterpret_cast<const float *>(array.data), count);
}

void reportNotFinite(const Context &context)
{
    context.problem("values",
                    "the arithmetic turns some values into infinity or NaN; check the op's arguments, "
                    "and that its input is the tensor meant");
}

} // namespace tensorgraft
