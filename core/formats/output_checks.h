#pragma once

#include "core/checkpoint/checkpoint.h"
#include "core/formats/loss_list.h"

// What the `check` of several formats has in common. `format` is the format's name in a sentence.
namespace tensorgraft {

void addUnsupportedDType(LossList &losses, const std::string &key, DType dtype, std::string_view format);
/// Tells of a quantised or sparse tensor, which is written as its values.
void addIfDecoded(LossList &losses, const std::string &key, const Tensor &tensor);

/// For a format of nothing but dense tensors: what is left out, untied or decoded. It keeps the Opaque
/// tensors for which `keepsOpaque` says so.
LossList lossesOfTensorsOnly(const Checkpoint &output, std::string_view format,
                             bool (*keepsOpaque)(const Node &node) = nullptr);

} // namespace tensorgraft
