#pragma once

#include "core/base/value.h"

#include <functional>

namespace tensorgraft {

/// A list of maps that is made as it is written, since as values it would take several times its text.
struct JsonRows {
    /// The field of the report that it stands in for.
    std::string_view name;
    std::size_t count = 0;
    std::function<Value(std::size_t)> rowAt;

    Value::List all() const;
};

/// As writeJson() in the indented layout.
void writeJson(const Value &report, const JsonRows &rows, const std::function<void(std::string_view)> &put);

} // namespace tensorgraft
