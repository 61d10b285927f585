#pragma once

#include "core/base/value.h"

#include <optional>

// The operators and functions of expressions that need no checkpoint. They throw Error.
namespace tensorgraft {

/// No list or text that an expression makes is longer.
constexpr std::int64_t maxValueLength = 1'000'000;

/// Arithmetic and comparisons, with Python's rounding of `//` and `%`.
Value applyOperator(std::string_view op, const Value &left, const Value &right);

/// Empty when no pure function has that name.
std::optional<Value> callPureFunction(std::string_view name, const Value::List &arguments);
std::vector<std::string> pureFunctionNames();

void requireArgumentCount(std::string_view function, const Value::List &arguments, std::size_t least,
                          std::size_t most);

/// Roughly the memory that a value takes, in elements and characters.
std::int64_t weightOf(const Value &value);

} // namespace tensorgraft
