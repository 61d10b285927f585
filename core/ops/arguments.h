#pragma once

#include "core/ops/op.h"

// Reading the arguments that many ops have in common. Each throws Error, naming the argument.
namespace tensorgraft {

/// `roles` says what `from` must list: "[weight, scale]".
void expectInputs(const OpCall &call, std::size_t fewest, std::size_t most, std::string_view roles);

std::int64_t integerAtLeast(const OpCall &call, std::string_view name, std::int64_t least);

/// A number to compute with. One that is not finite is told as a problem.
double operandNumber(const OpCall &call, std::string_view name);

/// The size along `axis` that would make the input fit the target, when there is a target that says.
std::optional<std::int64_t> targetSize(const OpCall &call, std::size_t axis);
/// The argument, or else targetSize().
std::int64_t sizeOrTargets(const OpCall &call, std::string_view name, std::size_t axis);

/// The positive sizes of a grid; a bare number is the size of each of `axes` axes. Empty when left out.
Shape gridArgument(const OpCall &call, std::string_view name, std::size_t axes);

/// A position along an axis; a negative one counts from the end.
std::int64_t resolveIndex(std::int64_t index, const Shape &shape, std::size_t axis);

/// The order that undoes `order`, when that names each of 0, 1, … once.
std::optional<std::vector<std::int64_t>> inverseOrder(const std::vector<std::int64_t> &order);

/// The one axis that `larger` has and `smaller` lacks, when only one can be.
std::optional<std::size_t> addedAxis(const Shape &smaller, const Shape &larger);

/// A number or a boolean everywhere. Unlike a double, it keeps every digit of a 64-bit integer.
TensorPtr filledWith(const Value &value, DType dtype, const Shape &shape);

} // namespace tensorgraft
