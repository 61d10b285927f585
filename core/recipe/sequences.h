#pragma once

#include "core/base/value.h"

// What expressions do to texts and lists. The functions take a call's arguments, and throw Error.
namespace tensorgraft {

void requireLength(std::int64_t length);

/// `whole[start:stop:step]`, where null stands for what is left out.
Value sliced(const Value &whole, const Value &start, const Value &stop, const Value &step);

/// Replaces each occurrence, from the left. Returns whether there was one.
bool replaceAll(std::string &text, std::string_view wanted, std::string_view replacement);

Value replaced(const Value::List &arguments);
Value withoutSegments(const Value::List &arguments);
Value splitAt(const Value::List &arguments);
Value joinedBy(const Value::List &arguments);
Value zipped(const Value::List &arguments);
Value enumerated(const Value::List &arguments);
Value pairsOf(const Value::List &arguments);

} // namespace tensorgraft
