#pragma once

#include "core/base/diagnostic.h"
#include "core/checkpoint/checkpoint.h"

// What the `check` of several formats has in common. `format` is the format's name in a sentence.
namespace tensorgraft {

/// Adds one warning about all of `keys`, if there are any: "<what>: a, b, c and 7 more".
void warnAbout(Diagnostics &diagnostics, std::string kind, std::string_view what,
               const std::vector<std::string> &keys);

Diagnostic unsupportedDType(const std::string &key, DType dtype, std::string_view format);

/// For a format of nothing but dense tensors: what is left out, untied or decoded. It keeps the Opaque
/// tensors for which `keepsOpaque` says so.
Diagnostics checkTensorsOnly(const Checkpoint &output, std::string_view format,
                             bool (*keepsOpaque)(const Node &node) = nullptr);

/// Tells of the quantised and sparse tensors among `keys`, which are written as their values.
void warnAboutDecoded(Diagnostics &diagnostics, const std::vector<std::string> &keys);

} // namespace tensorgraft
