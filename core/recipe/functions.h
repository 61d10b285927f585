#pragma once

#include "core/base/value.h"

// The operators and functions of expressions that need no checkpoint. They throw Error.
namespace tensorgraft {

/// No list or text that an expression makes is longer.
constexpr std::int64_t maxValueLength = 1'000'000;

/// Arithmetic and comparisons, with Python's rounding of `//` and `%`.
Value applyOperator(std::string_view op, const Value &left, const Value &right);

bool isPureFunction(std::string_view name);
/// `name` must be that of one.
Value callPureFunction(std::string_view name, const Value::List &arguments);
/// Theirs, and those of the lookups.
std::vector<std::string> pureFunctionNames();

void requireArgumentCount(std::string_view function, std::size_t count, std::size_t least, std::size_t most);

/// Roughly the memory that a value takes, in elements and characters.
std::int64_t weightOf(const Value &value);

} // namespace tensorgraft
