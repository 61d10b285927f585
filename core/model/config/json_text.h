#pragma once

#include "core/base/value.h"

// Edits valid JSON where it stands, so that every other byte stays: order, layout, escapes, and numbers that
// no double holds. A path is dotted, and a number in it may be a position in a list.
namespace tensorgraft::config {

/// Null when it is absent.
const Value *findAt(const Value &document, std::string_view path);

/// Makes the maps on the way. Throws Error where something else stands in it.
void setAt(std::string &text, std::string_view path, const Value &value);
void removeAt(std::string &text, std::string_view path);
/// Adds a list's items, or a map's fields, to the one that is there. An empty path is the whole document.
void appendAt(std::string &text, std::string_view path, const Value &more);

} // namespace tensorgraft::config
