#pragma once

#include "core/base/value.h"

#include <functional>

namespace tensorgraft {

/// Throws Error, with the line and column, for text that is not JSON or nests more than 200 deep.
/// Python's NaN, Infinity and -Infinity are accepted, because config files hold them.
Value parseJson(std::string_view text);

enum class JsonLayout {
    OneLine,
    /// A container that holds no map stays on one line, and so does each map in a list.
    Indented,
};

enum class NonFinite {
    /// "nan", "inf" and "-inf", which every JSON parser accepts.
    AsText,
    /// NaN, Infinity and -Infinity, which Python reads back as numbers.
    AsPython,
};

/// Bytes that are not UTF-8 become U+FFFD.
std::string toJson(const Value &value, JsonLayout layout = JsonLayout::OneLine,
                   NonFinite nonFinite = NonFinite::AsText);
/// The same text in pieces, so that a long one is never held whole.
void writeJson(const Value &value, JsonLayout layout, const std::function<void(std::string_view)> &put);

} // namespace tensorgraft
