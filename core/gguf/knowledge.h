#pragma once

#include "core/base/value.h"

namespace tensorgraft::gguf {

/// A field at the top of one of the files in resources/gguf.
const Value &known(std::string_view name);
/// Whether a name fits one of a list of shell patterns.
bool fitsOneOf(const Value &patterns, const std::string &name);

} // namespace tensorgraft::gguf
