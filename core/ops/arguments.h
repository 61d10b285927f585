#pragma once

#include "core/ops/op.h"

// Reading the arguments that many ops have in common. Each throws Error, naming the argument.
namespace tensorgraft {

std::int64_t integerAtLeast(const OpCall &call, std::string_view name, std::int64_t least);

/// The size along `axis` that would make the input fit the target, when there is a target that says.
std::optional<std::int64_t> targetSize(const OpCall &call, std::size_t axis);
/// The argument, or else targetSize().
std::int64_t sizeOrTargets(const OpCall &call, std::string_view name, std::size_t axis);

/// The positive sizes of a grid; a bare number is the size of each of `axes` axes. Empty when left out.
Shape gridArgument(const OpCall &call, std::string_view name, std::size_t axes);

/// A position along an axis; a negative one counts from the end.
std::int64_t resolveIndex(std::int64_t index, const Shape &shape, std::size_t axis);

/// The one axis that `larger` has and `smaller` lacks, when only one can be.
std::optional<std::size_t> addedAxis(const Shape &smaller, const Shape &larger);

/// A number or a boolean everywhere. Unlike a double, it keeps every digit of a 64-bit integer.
TensorPtr filledWith(const Value &value, DType dtype, const Shape &shape);

} // namespace tensorgraft
