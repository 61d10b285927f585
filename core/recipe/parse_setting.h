#pragma once

#include "core/base/value.h"

namespace tensorgraft {

/// NAME=VALUE, as `--set` takes it; the value is YAML. Throws Error.
Field parseSetting(const std::string &text);

} // namespace tensorgraft
