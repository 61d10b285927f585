#pragma once

#include "core/base/value.h"

// The names of fields and tensors, from resources/configs. docs/configs.md explains their patterns.
namespace tensorgraft::config {

const Value &known(std::string_view name);

/// An entry's list; empty when it has none.
const Value::List &listIn(const Value &entry, std::string_view name);

/// Whether a shell pattern matches the whole text.
bool matches(const std::string &pattern, const std::string &text);
bool matchesOneOf(const Value::List &patterns, const std::string &text);

/// The key with `#` for each segment that is a number.
std::string formOf(std::string_view key);
/// The key without a last `.weight` or `.bias`.
std::string_view moduleOf(std::string_view key);
/// Whether a pattern matches the last segments of the key's form, or after a `^` all of them.
bool endsWithOneOf(const Value::List &patterns, std::string_view key);

} // namespace tensorgraft::config
