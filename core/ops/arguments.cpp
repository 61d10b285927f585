#include "core/ops/arguments.h"

#include "core/base/text.h"
#include "core/ops/parts.h"
#include "core/tensor/cast.h"
#include "core/tensor/stored.h"
#include "core/tensor/views.h"
#include "core/tensor/zeros.h"

#include <fmt/core.h>

#include <cmath>

namespace tensorgraft {

void expectInputs(const OpCall &call, std::size_t fewest, std::size_t most, std::string_view roles)
{
    if (call.inputs.size() < fewest || call.inputs.size() > most)
        throw Error(fmt::format("'from' must be {}, and holds {}", roles,
                                counted(std::ssize(call.inputs), "tensor")));
}

std::int64_t integerAtLeast(const OpCall &call, std::string_view name, std::int64_t least)
{
    const std::int64_t value = call.integer(name);
    if (value < least)
        throw Error(fmt::format("'{}' must be at least {}, and is {}", name, least, value));
    return value;
}

double operandNumber(const OpCall &call, std::string_view name)
{
    const double number = call.number(name);
    if (!std::isfinite(number)) {
        call.tell({Diagnostic::Severity::Problem, "values",
                   fmt::format("'{}' is {}, so no result is finite; give a finite number", name, number)});
    }
    return number;
}

std::optional<std::int64_t> targetSize(const OpCall &call, std::size_t axis)
{
    const TensorPtr target = call.target();
    if (!target)
        return std::nullopt;
    if (target->rank() == call.input()->rank())
        return target->shape()[axis];
    // A later op may add or merge axes, but keeps the number of elements.
    const std::int64_t perPosition = elementCount(withSizes(call.input()->shape(), axis, 1, {}));
    if (perPosition == 0 || target->count() % perPosition != 0)
        return std::nullopt;
    return target->count() / perPosition;
}

std::int64_t sizeOrTargets(const OpCall &call, std::string_view name, std::size_t axis)
{
    const std::optional<std::int64_t> size = call.has(name) ? std::nullopt : targetSize(call, axis);
    return size ? *size : integerAtLeast(call, name, 0);
}

Shape gridArgument(const OpCall &call, std::string_view name, std::size_t axes)
{
    if (!call.has(name))
        return {};
    const Value &given = call.argument(name);
    const Value::List sizes = given.isList() ? given.asList() : Value::List(axes, given);
    const auto isSize = [](const Value &size) { return size.isInteger() && size.asInteger() > 0; };
    if (sizes.size() != axes || !std::ranges::all_of(sizes, isSize)) {
        throw Error(fmt::format("'{}' must be a positive integer or a list of {}, and is {}", name, axes,
                                describe(given)));
    }
    Shape grid = Value(sizes).asIntegers();
    elementCount(grid);
    return grid;
}

std::int64_t resolveIndex(std::int64_t index, const Shape &shape, std::size_t axis)
{
    if (index < -shape[axis] || index >= shape[axis])
        throw Error(fmt::format("axis {} of {} has no position {}", axis, formatShape(shape), index));
    return index < 0 ? index + shape[axis] : index;
}

std::optional<std::vector<std::int64_t>> inverseOrder(const std::vector<std::int64_t> &order)
{
    std::vector<std::int64_t> inverse(order.size(), -1);
    for (std::int64_t i = 0; i < std::ssize(order); ++i) {
        if (order[i] < 0 || order[i] >= std::ssize(order) || inverse[order[i]] >= 0)
            return std::nullopt;
        inverse[order[i]] = i;
    }
    return inverse;
}

std::optional<std::size_t> addedAxis(const Shape &smaller, const Shape &larger)
{
    std::vector<std::size_t> axes;
    for (std::size_t axis = 0; axis < larger.size(); ++axis) {
        if (withSizes(larger, axis, 1, {}) == smaller)
            axes.push_back(axis);
    }
    return axes.size() == 1 ? std::optional(axes[0]) : std::nullopt;
}

TensorPtr filledWith(const Value &value, DType dtype, const Shape &shape)
{
    if (value.isInteger() && (dtype == DType::Int64 || (dtype == DType::UInt64 && value.asInteger() >= 0))) {
        const std::int64_t element = value.asInteger();
        return broadcast(tensorInMemory(dtype, {}, &element), shape);
    }
    const double number = value.isBool() ? static_cast<double>(value.asBool()) : value.asNumber();
    if (dtype == DType::Bool && number != 0 && number != 1)
        throw Error(fmt::format("bool cannot hold {}", describe(value)));
    const TensorPtr element = constantTensor(dtype, {}, number);
    if (number != 0 && areAllZero(element->readAll().data(), dtype, 1))
        throw Error(
            fmt::format("{} cannot hold {}, which would become zero", dtypeName(dtype), describe(value)));
    return broadcast(element, shape);
}

} // namespace tensorgraft
